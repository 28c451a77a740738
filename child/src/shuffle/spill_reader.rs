//! Reads runs back, checking every block.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use mrexec_shared::ByteString;
use mrexec_shared::task::SpillRef;

use super::seal::Seal;
use super::spill_file::{self, BlockHeader, RunInfo, invalid};
use super::spill_writer::seal_of;
use crate::blocks::Blocks;
use crate::disk::{ColdRange, Fetcher};
use crate::task::Attempt;
use crate::{fault, sys};

/// A file that holds runs.
pub(crate) struct SpillSource {
    path: PathBuf,
    /// `None` once descriptors have run short: the file is then opened for each read.
    file: Option<Arc<File>>,
    /// `None` for a temporary file.
    committed: Option<SpillRef>,
    seal: Seal,
    fetcher: Arc<Fetcher>,
}

impl SpillSource {
    pub fn temporary(folder: PathBuf, file: Arc<File>, seal: Seal) -> Arc<Self> {
        Arc::new(Self { path: folder, file: Some(file), committed: None, seal, fetcher: Arc::default() })
    }

    fn read(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        match &self.file {
            Some(file) => file.read_exact_at(out, offset),
            None => File::open(&self.path)?.read_exact_at(out, offset),
        }
    }

    fn blame(&self, error: io::Error) -> anyhow::Error {
        match &self.committed {
            Some(spill) => spill_file::damaged(&self.path, spill, error).into(),
            None => fault::system(format_args!("read a spill in {}", ByteString::from(&*self.path)), error),
        }
    }
}

/// A run and the file that holds it.
#[derive(Clone)]
pub(crate) struct Run {
    pub source: Arc<SpillSource>,
    pub info: RunInfo,
}

impl Run {
    /// One partition's runs in these files, in order.
    pub fn list(
        attempt: &Attempt,
        spills: &[SpillRef],
        partition: usize,
        partitions: usize,
    ) -> Result<Vec<Self>> {
        use nix::sys::resource::{Resource, getrlimit};

        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(64, |(soft, _)| soft);
        // Threads of one process share its limit, and the job's own code needs descriptors too.
        let mut descriptors = (limit / 4 / attempt.tasks_in_process()).min(1024);
        let (seal, fetcher) = (seal_of(attempt), Arc::default());
        let mut runs = Vec::new();
        for spill in spills {
            let path = attempt.job().paths.spill(spill.attempt);
            let (file, infos) = spill_file::open(&path, spill)
                .and_then(|file| {
                    spill_file::runs(&file, spill, partition, partitions).map(|infos| (file, infos))
                })
                .map_err(|error| spill_file::damaged(&path, spill, error))?;
            let keep_open = descriptors > 0 && !infos.is_empty();
            descriptors -= u64::from(keep_open);
            let file = keep_open.then(|| Arc::new(file));
            let (seal, fetcher) = (seal.clone(), Arc::clone(&fetcher));
            let source = Arc::new(SpillSource { path, file, committed: Some(*spill), seal, fetcher });
            runs.extend(infos.into_iter().map(|info| Self { source: Arc::clone(&source), info }));
            attempt.tick()?;
        }
        Ok(runs)
    }
}

/// The blocks of a run.
pub(crate) struct RunReader {
    run: Run,
    /// The offset of the next block's header, and that header if it has been read.
    at: u64,
    header: Option<BlockHeader>,
    cold: Option<ColdRange>,
    spare: Vec<u8>,
}

impl RunReader {
    /// Starts to fetch the run if it is not in the page cache.
    pub fn new(run: Run) -> Self {
        let RunInfo { start, end, .. } = run.info;
        let cold = run.source.file.as_ref().and_then(|file| ColdRange::fetch(file, start..end));
        Self { at: start, run, header: None, cold, spare: Vec::new() }
    }

    fn read_block(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        let Run { source, info } = &self.run;
        let header = match self.header {
            Some(header) => header,
            None => {
                let mut bytes = [0; BlockHeader::LEN];
                source.read(&mut bytes, self.at)?;
                BlockHeader::from_bytes(bytes)
            }
        };
        let start = self.at + BlockHeader::LEN as u64;
        let (len, end) = (header.stored_len as usize, start + u64::from(header.stored_len));
        let wrong = || invalid(format!("the block at byte {start} has a wrong checksum"));
        if end > info.end || u64::from(header.stored_len) > 2 * info.largest_block + 64 {
            return Err(wrong());
        }
        // The next header comes along, to save a system call.
        let next_header = if end < info.end { BlockHeader::LEN } else { 0 };
        sys::resize_for_reading(block, len + next_header);
        source.read(block, start)?;
        self.header = block[len..].try_into().ok().map(BlockHeader::from_bytes);
        block.truncate(len);
        let raw_len = header.raw_len as usize;
        if BlockHeader::describing(block, raw_len).checksum != header.checksum || raw_len == 0 {
            return Err(wrong());
        }
        self.at = end;
        if let Some(cold) = &mut self.cold {
            cold.reach(end, &source.fetcher);
        }
        source.seal.open(block, start, raw_len, &mut self.spare).ok_or_else(wrong)
    }
}

impl Blocks for RunReader {
    fn next(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        if self.at == self.run.info.end {
            return Ok(false);
        }
        self.read_block(block).map_err(|error| self.run.source.blame(error))?;
        Ok(true)
    }
}
