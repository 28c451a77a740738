//! What an attempt is asked to do, and what it says over the umbilical.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use crate::layout::JobPaths;
use crate::spec::JobSpec;
use crate::{AttemptId, ByteString, Cause, Counters, JobId, Stats};

/// What all attempts of a job need to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobContext {
    /// The job.
    pub id: JobId,
    /// Its spec. Tasks do not need the sources' `paths`, which may be left out.
    pub spec: JobSpec,
    /// Its directories.
    pub paths: JobPaths,
    /// The number of map tasks.
    pub maps: u32,
    /// The number of reduce tasks.
    pub reducers: u32,
    /// The stored size of all input.
    pub input_bytes: u64,
    /// The first file's header record, without its line end, if the format has one.
    pub header: Option<ByteString>,
}

/// The key that encrypts a job's spill files. It travels over pipes and is never stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SpillKey(pub [u8; 32]);

impl std::fmt::Debug for SpillKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SpillKey(..)")
    }
}

/// An input file as it was at submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// The path as the user gave it; a relative one starts at the launch directory.
    pub path: ByteString,
    /// The copy to read instead, if `path` is a pipe or standard input.
    pub spool: Option<ByteString>,
    /// Its size.
    pub len: u64,
    /// Its modification time, in nanoseconds since 1970.
    pub modified: i64,
}

impl InputFile {
    /// A file's time in the form of [`Self::modified`].
    pub fn time_of(file: &Metadata) -> i64 {
        file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec())
    }
}

/// The records of a file that start within a range of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece {
    /// The file.
    pub file: InputFile,
    /// The range's start. Offsets in a compressed or UTF-16 file count decoded bytes.
    pub start: u64,
    /// The range's end; `None` is the end of the file.
    pub end: Option<u64>,
    /// Whether a record is known to start at `start`.
    pub aligned: bool,
}

impl Piece {
    /// The share of the stored file that this piece stands for.
    pub fn stored_len(&self) -> u64 {
        self.end.unwrap_or(u64::MAX).min(self.file.len).saturating_sub(self.start)
    }
}

/// The input of one map task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// The index of its source in the job's spec.
    pub source: u32,
    /// What to read, in order.
    pub pieces: Vec<Piece>,
}

/// A finished spill file, with what it takes to check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpillRef {
    /// The attempt that wrote it.
    pub attempt: AttemptId,
    /// Its size.
    pub len: u64,
    /// The checksum of its index. Each block has its own, which readers check.
    pub checksum: u32,
}

/// One attempt's orders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSpec {
    /// Its name.
    pub attempt: AttemptId,
    /// Its input.
    pub work: Work,
    /// Whether its output counts.
    pub mode: Mode,
    /// Units to leave out, ascending.
    pub skip: Vec<Unit>,
    /// Input files to leave out. Their records have no unit numbers.
    pub skip_files: Vec<ByteString>,
}

/// The number of a record in a map task's input, or of a key in a reduce task's, from 0.
/// Skipped units keep their numbers.
pub type Unit = u64;

/// A task's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    /// Map these splits and leave key ranges in a spill file.
    Sample(Vec<Split>),
    /// Map a split.
    Map {
        /// The split.
        split: Split,
        /// The sample task's result, in a job with a total order.
        ranges: Option<SpillRef>,
    },
    /// Reduce the partition that has the task's index.
    Reduce {
        /// Which `JobPaths::spill_list` names the maps' output.
        generation: u32,
    },
}

/// What an attempt is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Produce the task's output.
    Run,
    /// Run the job's code on these units only, and keep no output.
    Probe(Range<Unit>),
    /// Run none of the job's code: report a unit as a [`Culprit`] and save its records in
    /// `JobPaths::described`.
    Describe {
        /// The unit.
        unit: Unit,
        /// The cause to save with each record.
        cause: String,
    },
}

/// What an attempt is busy with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Reading and mapping input.
    #[default]
    Map,
    /// Sorting, combining and spilling the last of the map output.
    Sort,
    /// Fetching, sorting and merging a partition.
    Shuffle,
    /// Reducing.
    Reduce,
}

/// How far an attempt is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// What it is busy with.
    pub phase: Phase,
    /// The share of its input that it has read, from 0 to 1.
    pub done: f32,
    /// The last status that the job's code reported.
    pub status: String,
}

/// A file for the output directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputFile {
    /// Names the file before the commit: see `JobPaths::attempt_output`.
    pub number: u32,
    /// Its path inside the output directory, which may name folders.
    pub name: String,
    /// Its size.
    pub len: u64,
    /// The CRC-32 of its bytes.
    pub checksum: u32,
}

/// A record, or a reducer's key, that kills its task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Culprit {
    /// Where the record is; `None` for a key.
    pub position: Option<Position>,
    /// The first bytes of the record or key.
    pub preview: ByteString,
    /// How many records are lost if it is skipped.
    pub records: u64,
}

/// A place in an input file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The file.
    pub file: ByteString,
    /// The line, from 1.
    pub line: u64,
    /// The byte offset, from 0, after any decompression.
    pub offset: u64,
}

/// The key with the most records in a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HotKey {
    /// Its first bytes, as text.
    pub key: ByteString,
    /// Its records.
    pub records: u64,
}

/// The result of an attempt that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskReport {
    /// The engine's figures.
    pub stats: Stats,
    /// The user's counters.
    pub counters: Counters,
    /// The last status that the job's code reported.
    pub status: String,
    /// The spill file of a map or sample task in a job with reducers.
    pub spill: Option<SpillRef>,
    /// Files for the output directory.
    pub files: Vec<OutputFile>,
    /// A reducer's largest key.
    pub hot_key: Option<HotKey>,
    /// The answer to [`Mode::Describe`]; `None` if the task has no such unit.
    pub culprit: Option<Culprit>,
    /// Milliseconds of CPU time that the user's commands took.
    pub command_cpu_ms: u64,
}

/// What a child says over the umbilical.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChildMessage {
    /// Sent a few times a second at most.
    Progress(Progress),
    /// The attempt's last word.
    Done(Result<Box<TaskReport>, Cause>),
}
