//! Writes runs of records as checksummed blocks.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use mrexec_shared::fail_point;
use mrexec_shared::task::SpillRef;

use super::seal::Seal;
use super::sort::Sorter;
use super::spill_file::{self, BlockHeader, RunInfo};
use super::spill_reader::{Run, SpillSource};
use crate::disk::{Appender, WRITE_UNIT};
use crate::fault;
use crate::task::Attempt;

pub(crate) struct SpillWriter<'a> {
    attempt: &'a Attempt<'a>,
    path: PathBuf,
    file: Arc<File>,
    seal: Seal,
    /// Blocks not yet written; from `block_start` on, the one being filled.
    pending: Vec<u8>,
    block_start: Option<usize>,
    written: Appender,
    run: RunInfo,
    checksums: crc32fast::Hasher,
}

impl<'a> SpillWriter<'a> {
    /// The attempt's own spill file.
    pub fn create(attempt: &'a Attempt<'a>) -> Result<Self> {
        let path = attempt.job().paths.spill(attempt.id());
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        Ok(Self::new(attempt, file.map_err(|error| fault::writing(&path, error))?, path))
    }

    /// A nameless file on this machine, gone when its last run is dropped.
    pub fn temporary(attempt: &'a Attempt<'a>) -> Result<Self> {
        let folder = attempt.temp_dir();
        let file = tempfile::tempfile_in(folder).map_err(|error| fault::writing(folder, error))?;
        Ok(Self::new(attempt, file, folder.into()))
    }

    fn new(attempt: &'a Attempt<'a>, file: File, path: PathBuf) -> Self {
        Self {
            attempt,
            path,
            file: Arc::new(file),
            seal: seal_of(attempt),
            pending: Vec::new(),
            block_start: None,
            written: Appender::new(attempt.expected_bytes(), attempt.write_memory()),
            run: RunInfo::default(),
            checksums: crc32fast::Hasher::new(),
        }
    }

    fn open_block(&mut self) -> usize {
        *self.block_start.get_or_insert_with(|| {
            self.pending.extend_from_slice(&[0; BlockHeader::LEN]);
            self.pending.len()
        })
    }

    /// Adds whole records to the current run.
    pub fn append(&mut self, records: &[u8]) -> Result<()> {
        let start = self.open_block();
        self.pending.extend_from_slice(records);
        if self.pending.len() - start >= self.attempt.block_len() { self.close_block() } else { Ok(()) }
    }

    /// Writes what `sorter` has sorted as a run.
    pub fn sorted_run(&mut self, sorter: &mut Sorter, buffer: &[u8]) -> Result<RunInfo> {
        loop {
            let end = self.open_block() + self.attempt.block_len();
            if !sorter.next_records(buffer, &mut self.pending, end) {
                return self.end_run(sorter.len() as u64, Some(sorter.common_key_len(buffer) as u64));
            }
            self.close_block()?;
        }
    }

    /// Ends the current run; see [`RunInfo`].
    pub fn end_run(&mut self, records: u64, sorted: Option<u64>) -> Result<RunInfo> {
        self.close_block()?;
        let end = self.written.len() + self.pending.len() as u64;
        let run = std::mem::replace(&mut self.run, RunInfo { start: end, ..RunInfo::default() });
        Ok(RunInfo { end, records, sorted, ..run })
    }

    fn close_block(&mut self) -> Result<()> {
        let Some(start) = self.block_start.take() else { return Ok(()) };
        let raw_len = self.pending.len() - start;
        if raw_len == 0 {
            self.pending.truncate(start - BlockHeader::LEN);
            return Ok(());
        }
        if !self.seal.is_plain() {
            let mut block = self.pending.split_off(start);
            self.seal.close(&mut block, self.written.len() + start as u64)?;
            self.pending.extend_from_slice(&block);
        }
        let header = BlockHeader::describing(&self.pending[start..], raw_len);
        self.pending[start - BlockHeader::LEN..start].copy_from_slice(&header.to_bytes());
        self.checksums.update(&header.checksum.to_le_bytes());
        self.run.raw_len += raw_len as u64;
        self.run.largest_block = self.run.largest_block.max(raw_len as u64);
        self.write(self.pending.len() / WRITE_UNIT * WRITE_UNIT)
    }

    fn write(&mut self, len: usize) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        fail_point::pass("spill.write")
            .and_then(|()| self.written.write(&self.file, &self.pending[..len]))
            .map_err(|error| fault::writing(&self.path, error))?;
        self.pending.drain(..len);
        self.attempt.tick()
    }

    fn flush(&mut self) -> Result<()> {
        self.write(self.pending.len())?;
        self.written.flush(&self.file).map_err(|error| fault::writing(&self.path, error))
    }

    /// Ends the attempt's spill file with the index of each partition's runs.
    pub fn finish(mut self, partitions: &[Vec<RunInfo>]) -> Result<SpillRef> {
        fail_point::pass("spill.index").map_err(|error| fault::writing(&self.path, error))?;
        let start = self.written.len() + self.pending.len() as u64;
        let index = spill_file::index(partitions, start, self.checksums.clone().finalize());
        self.pending.extend_from_slice(&index);
        self.flush()?;
        let file = Arc::into_inner(self.file).expect("only a temporary file has readers");
        // A network file system may report a failed write only now.
        nix::unistd::close(file).map_err(|error| fault::writing(&self.path, error.into()))?;
        Ok(SpillRef {
            attempt: self.attempt.id(),
            len: self.written.len(),
            checksum: crc32fast::hash(&index),
        })
    }

    /// Makes a run of a temporary file readable.
    pub fn readable(&mut self, info: RunInfo) -> Result<Run> {
        self.flush()?;
        self.attempt.update_stats(|stats| stats.respilled += info.raw_len);
        let source = SpillSource::temporary(self.path.clone(), Arc::clone(&self.file), self.seal.clone());
        Ok(Run { source, info })
    }
}

pub(super) fn seal_of(attempt: &Attempt) -> Seal {
    Seal::new(attempt.job().spec.settings.compress_spills, attempt.spill_key())
}
