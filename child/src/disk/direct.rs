//! Writes past the page cache, on a thread, so that the task works on while the disk does.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::STRETCH;
use crate::sys::{self, Pages};

/// What the disk may lose before it counts as slow, so that one hiccup is forgiven.
const PATIENCE: Duration = Duration::from_millis(40);

/// A buffer and its place in the file.
struct Stretch {
    bytes: Pages<u8>,
    at: u64,
}

/// Dropping it waits for the thread, so that nothing is written after an attempt has ended.
pub(super) struct Direct {
    filling: Stretch,
    filled: usize,
    unmade_buffers: usize,
    to_write: Option<Sender<Stretch>>,
    /// Each stretch comes back with the time that it took, or `None` if it was not written.
    written: Receiver<(Stretch, Option<Duration>)>,
    thread: Option<JoinHandle<()>>,
    /// How many stretches the disk has taken, and in what time.
    done: (u32, Duration),
    was_refused: bool,
}

impl Direct {
    /// Goes on at `at`, a multiple of the disk's block size. Fails if the file system has no direct writes.
    pub fn start(file: &File, at: u64, buffers: usize) -> io::Result<Self> {
        let file = sys::reopen(file, File::options().write(true).custom_flags(libc::O_DIRECT))?;
        let (to_write, stretches) = channel::<Stretch>();
        let (give_back, written) = channel();
        let thread = thread::Builder::new().spawn(move || {
            for stretch in stretches {
                let start = Instant::now();
                let took = file.write_all_at(&stretch.bytes, stretch.at).ok().map(|()| start.elapsed());
                let _ = give_back.send((stretch, took));
            }
        })?;
        Ok(Self {
            filling: Stretch { bytes: Pages::new(STRETCH, 0), at },
            filled: 0,
            unmade_buffers: buffers - 1,
            to_write: Some(to_write),
            written,
            thread: Some(thread),
            done: (0, Duration::ZERO),
            was_refused: false,
        })
    }

    /// Whether the disk takes longer than this for a stretch, or does not take them.
    pub fn is_slower_than(&self, time: Duration) -> bool {
        self.was_refused || self.done.1 > time * self.done.0 + PATIENCE
    }

    /// `file` is the same file, opened in the usual way.
    pub fn write(&mut self, file: &File, mut bytes: &[u8]) -> io::Result<()> {
        while self.filled + bytes.len() >= STRETCH {
            let (fitting, rest) = bytes.split_at(STRETCH - self.filled);
            self.filling.bytes[self.filled..].copy_from_slice(fitting);
            let next = Stretch { bytes: self.free_buffer(file)?, at: self.filling.at + STRETCH as u64 };
            let full = std::mem::replace(&mut self.filling, next);
            self.to_write.as_ref().and_then(|thread| thread.send(full).ok()).ok_or_else(died)?;
            (self.filled, bytes) = (0, rest);
        }
        self.filling.bytes[self.filled..][..bytes.len()].copy_from_slice(bytes);
        self.filled += bytes.len();
        Ok(())
    }

    fn free_buffer(&mut self, file: &File) -> io::Result<Pages<u8>> {
        let returned = match self.written.try_recv() {
            Ok(returned) => returned,
            Err(_) if self.unmade_buffers > 0 => {
                self.unmade_buffers -= 1;
                return Ok(Pages::new(STRETCH, 0));
            }
            Err(_) => self.written.recv().map_err(|_| died())?,
        };
        self.settle(file, returned)
    }

    /// A file system may refuse a direct write that it takes in the usual way. If not, this gives the error.
    fn settle(&mut self, file: &File, (stretch, took): (Stretch, Option<Duration>)) -> io::Result<Pages<u8>> {
        match took {
            Some(took) => self.done = (self.done.0 + 1, self.done.1 + took),
            None => {
                self.was_refused = true;
                file.write_all_at(&stretch.bytes, stretch.at)?;
            }
        }
        Ok(stretch.bytes)
    }

    pub fn finish(mut self, file: &File) -> io::Result<()> {
        self.join()?;
        while let Ok(returned) = self.written.try_recv() {
            self.settle(file, returned)?;
        }
        file.write_all_at(&self.filling.bytes[..self.filled], self.filling.at)
    }

    fn join(&mut self) -> io::Result<()> {
        self.to_write = None;
        self.thread.take().map_or(Ok(()), JoinHandle::join).map_err(|_| died())
    }
}

impl Drop for Direct {
    fn drop(&mut self) {
        let _ = self.join();
    }
}

fn died() -> io::Error {
    io::Error::other("a writing thread died")
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_write_that_the_disk_refuses_goes_through_the_cache() {
        let mut file = tempfile::tempfile().unwrap();
        let bytes: Vec<u8> = (0..4 * STRETCH + 5).map(|at| (at % 251) as u8).collect();
        // No disk takes a direct write at an odd offset.
        let Ok(mut direct) = Direct::start(&file, 1, 2) else {
            return eprintln!("skipped: no direct writes");
        };
        direct.write(&file, &bytes[1..]).unwrap();
        direct.finish(&file).unwrap();
        let mut read = Vec::new();
        file.read_to_end(&mut read).unwrap();
        assert!(read == bytes);
    }
}
