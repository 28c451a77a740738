//! Where a job's files are. Every name that an attempt writes holds its id, so no two collide.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, ByteString};

/// The three absolute directories of a job. Every node sees all three.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobPaths {
    /// The job's record: journal, logs and shipped files. It outlives the job.
    pub record: ByteString,
    /// Spill files and spooled input. Removed once the job has succeeded.
    pub scratch: ByteString,
    /// Output files before the commit, on the file system of the output directory.
    pub staging: ByteString,
}

impl JobPaths {
    /// The folder of all logs.
    pub fn logs(&self) -> PathBuf {
        self.record.as_path().join("logs")
    }

    /// An attempt's log. There is none if the attempt printed nothing.
    pub fn log(&self, attempt: AttemptId) -> PathBuf {
        self.logs().join(format!("{attempt}.log"))
    }

    /// The folder of shipped files and unpacked archives.
    pub fn shipped(&self) -> PathBuf {
        self.record.as_path().join("shipped")
    }

    /// The records that a describing attempt saved, as lines of `_skipped`.
    pub fn described(&self, attempt: AttemptId) -> PathBuf {
        self.record.as_path().join(format!("{attempt}.skipped"))
    }

    /// The output of a map attempt, or the key ranges from a sample attempt.
    pub fn spill(&self, attempt: AttemptId) -> PathBuf {
        self.scratch.as_path().join(format!("{attempt}.spill"))
    }

    /// A list of the committed spill files: a `Vec<SpillRef>` in map order, encoded by `wire`.
    pub fn spill_list(&self, generation: u32) -> PathBuf {
        self.scratch.as_path().join(format!("spills.{generation}"))
    }

    /// The decoded copy of a compressed input. It is never synced, so a resume removes it, as it does
    /// all whose name starts with `tmp.`.
    pub fn decoded_copy(&self, identity: u128) -> PathBuf {
        self.scratch.as_path().join(format!("tmp.decoded-{identity:032x}"))
    }

    /// Where an attempt writes the output file with this `OutputFile::number`.
    pub fn attempt_output(&self, attempt: AttemptId, number: u32) -> PathBuf {
        self.staging.as_path().join(format!("{attempt}.{number}"))
    }
}
