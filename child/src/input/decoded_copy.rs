//! A decoded copy, in scratch, of a compressed file that many tasks read a piece of. Without it each
//! would decode all that precedes its piece.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use mrexec_shared::task::{InputFile, Mode};
use mrexec_shared::wire;

use super::piece::Reading;
use super::source::{BLOCK, Source};
use crate::fault;
use crate::task::Attempt;

/// Decoding this much costs about what starting a task does.
const LEAST_START: u64 = 256 << 10;

/// The copy, which the first task to ask for it makes. `None` while another task is at that, and for a
/// piece that starts too early to need it.
pub(super) fn for_piece(
    attempt: &Attempt,
    reading: Reading,
    file: &InputFile,
    start: u64,
) -> Result<Option<File>> {
    // A job that encrypts its spills wants none of its data readable in scratch, and a trial reads only a start.
    if start < LEAST_START || attempt.spill_key().is_some() || attempt.job().spec.sample.is_some() {
        return Ok(None);
    }
    let identity = wire::encode(&(file, &reading.format.framing));
    let path = attempt.job().paths.decoded_copy(xxhash_rust::xxh3::xxh3_128(&identity));
    let mark = path.with_added_extension("length");
    let whole_copy = || {
        let (len, copy) = (fs::read_to_string(&mark).ok()?, File::open(&path).ok()?);
        (copy.metadata().ok()?.len().to_string() == len).then_some(copy)
    };
    if let copy @ Some(_) = whole_copy() {
        return Ok(copy);
    }
    if attempt.task().mode != Mode::Run {
        return Ok(None);
    }
    // Where a lock holds for one node only, two tasks write the same bytes to the same places.
    let out = File::options().write(true).create(true).truncate(false).open(&path);
    let out = out.map_err(|error| fault::writing(&path, error))?;
    if out.try_lock().is_ok() && whole_copy().is_none() {
        let len =
            write(attempt, Source::open(reading.launch_dir, file, &reading.format.framing)?, &out, &path)?;
        fs::write(&mark, len.to_string()).map_err(|error| fault::writing(&mark, error))?;
    }
    Ok(whole_copy())
}

fn write(attempt: &Attempt, mut source: Source, mut out: &File, path: &Path) -> Result<u64> {
    let (mut block, mut written) = (vec![0; BLOCK], 0);
    while let len @ 1.. = source.read(&mut block)? {
        out.write_all(&block[..len]).map_err(|error| fault::writing(path, error))?;
        written += len as u64;
        attempt.tick()?;
    }
    source.check_unchanged()?;
    // Closing a copy of the descriptor makes a network file system send the bytes, and keeps the lock.
    let closed = out.try_clone().and_then(|copy| Ok(nix::unistd::close(copy)?));
    closed.map(|()| written).map_err(|error| fault::writing(path, error))
}
