//! A file of the job's output, as an attempt writes it.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::Result;
use mrexec_shared::spec::Framing;
use mrexec_shared::task::{Mode, OutputFile};
use mrexec_shared::{TaskKind, fail_point};
use nix::fcntl::{FallocateFlags, fallocate};

use crate::codec::Encoder;
use crate::command::Emit;
use crate::disk::{self, Appender, WRITE_UNIT};
use crate::framing::RecordCounter;
use crate::task::Attempt;
use crate::{fault, sys};

const WRITE_BACK_UNIT: u64 = 4 << 20;
/// A larger part would push the input and the spills out of the page cache, so only its end is kept there.
const CACHED: u64 = 64 << 20;

/// An output file. It counts only if [`Part::finish`] is called; a probe's is thrown away.
pub struct Part<'a> {
    attempt: &'a Attempt<'a>,
    buffer: Vec<u8>,
    encoder: Option<Encoder>,
    /// `None` if nothing is kept.
    stored: Option<Stored>,
    name: String,
    has_data: bool,
}

struct Stored {
    number: u32,
    path: PathBuf,
    file: Option<File>,
    checksum: crc32fast::Hasher,
    appender: Appender,
    written_back: u64,
}

impl<'a> Part<'a> {
    /// The attempt's part of the main output.
    pub fn main(attempt: &'a Attempt<'a>) -> Result<Self> {
        Self::new(attempt, "part-", attempt.write_memory())
    }

    /// A file whose name is `prefix` and the task's number.
    pub(crate) fn named(attempt: &'a Attempt<'a>, prefix: &str) -> Result<Self> {
        Self::new(attempt, prefix, 0)
    }

    /// `memory` is for writing past the page cache.
    fn new(attempt: &'a Attempt<'a>, prefix: &str, memory: usize) -> Result<Self> {
        let (job, task) = (attempt.job(), attempt.id().task);
        let tasks = if task.kind == TaskKind::Reduce { job.reducers } else { job.maps };
        // Names of one width sort in the order of their numbers.
        let width = tasks.saturating_sub(1).to_string().len().max(5);
        let mut name = format!("{prefix}{:0width$}", task.index);
        let is_kept = attempt.task().mode == Mode::Run && task.kind != TaskKind::Sample;
        let codec = job.spec.output.codec.filter(|_| is_kept);
        if let Some(codec) = codec {
            name = format!("{name}.{}", codec.extension());
        }
        let stored = is_kept.then(|| {
            let number = attempt.next_file_number();
            let path = job.paths.attempt_output(attempt.id(), number);
            Stored {
                number,
                path,
                file: None,
                checksum: crc32fast::Hasher::new(),
                appender: Appender::new(attempt.expected_bytes(), memory),
                written_back: 0,
            }
        });
        let encoder = codec.map(|codec| Encoder::new(codec, attempt.threads(), attempt.memory()));
        Ok(Self { attempt, buffer: Vec::new(), encoder, stored, name, has_data: false })
    }

    /// Readies the part for about so many bytes.
    pub(crate) fn expect(&mut self, len: u64) {
        sys::reserve_pages(&mut self.buffer, WRITE_UNIT.min(len as usize));
    }

    /// Adds bytes to the file.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        // A piece at a time, so that it is still in the cache when the kernel copies it.
        bytes.chunks(WRITE_UNIT).try_for_each(|piece| self.append(|buffer| buffer.extend_from_slice(piece)))
    }

    /// Adds to the file what `fill` appends to a buffer.
    #[inline(always)]
    pub fn append(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        fill(&mut self.buffer);
        if self.buffer.len() >= WRITE_UNIT { self.flush(false) } else { Ok(()) }
    }

    /// Adds what `produce` emits, and returns the number of records in it.
    pub(crate) fn copy_lines(
        &mut self,
        framing: &Framing,
        produce: impl FnOnce(Emit) -> Result<()>,
    ) -> Result<u64> {
        let mut records = RecordCounter::new(framing);
        produce(&mut |bytes| {
            records.push(bytes);
            self.write(bytes)
        })?;
        Ok(records.total())
    }

    #[cold]
    fn flush(&mut self, is_last: bool) -> Result<()> {
        self.has_data |= !self.buffer.is_empty();
        let Some(stored) = &mut self.stored else {
            self.buffer.clear();
            return self.attempt.tick();
        };
        let mut store = || {
            let ready = match &mut self.encoder {
                None => &mut self.buffer,
                Some(encoder) => {
                    encoder.write_all(&self.buffer)?;
                    self.buffer.clear();
                    if is_last {
                        encoder.end()?;
                    }
                    encoder.compressed()
                }
            };
            let len = if is_last { ready.len() } else { ready.len() / WRITE_UNIT * WRITE_UNIT };
            stored.write(&ready[..len], is_last)?;
            ready.drain(..len);
            Ok(())
        };
        store().map_err(|error| fault::writing(&stored.path, error))?;
        self.attempt.tick()
    }

    /// Ends the file and adds it to the attempt's report.
    pub fn finish(mut self) -> Result<()> {
        if self.attempt.job().spec.output.lazy && !self.has_data && self.buffer.is_empty() {
            return Ok(());
        }
        self.flush(true)?;
        let Some(Stored { number, path, file: Some(file), checksum, appender, .. }) = self.stored else {
            return Ok(());
        };
        let len = appender.len();
        // A network file system may report a failed write only now.
        nix::unistd::close(file).map_err(|error| fault::writing(&path, error.into()))?;
        self.attempt.update_report(|report| {
            report.stats.bytes_out += len;
            report.files.push(OutputFile { number, name: self.name, len, checksum: checksum.finalize() });
        });
        Ok(())
    }
}

impl Stored {
    fn write(&mut self, bytes: &[u8], is_last: bool) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(File::create(&self.path)?),
        };
        fail_point::pass("part.write")?;
        self.appender.write(file, bytes)?;
        if is_last {
            self.appender.flush(file)?;
        }
        self.checksum.update(bytes);
        let len = self.appender.len();
        let dirty = len - self.written_back;
        if dirty >= if is_last { 64 << 10 } else { WRITE_BACK_UNIT } {
            sys::start_write_back(file, self.written_back..len);
            if let Some(stale) = self.written_back.checked_sub(CACHED) {
                disk::drop_cached(file, stale..stale + dirty);
                // Space set aside in one call saves the file system its bookkeeping for each block.
                let _ =
                    fallocate(&*file, FallocateFlags::FALLOC_FL_KEEP_SIZE, len as _, WRITE_BACK_UNIT as _);
            }
            self.written_back = len;
        }
        if is_last && len > CACHED {
            // Gives back the space that was not needed.
            file.set_len(len)?;
        }
        Ok(())
    }
}
