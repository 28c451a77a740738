//! Reads what is not in the page cache without leaving it there.

use std::fs::File;
use std::ops::Range;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, OnceLock};
use std::thread;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::STRETCH;
use crate::sys;

/// A range is fetched in pieces of this size, two ahead of its reader.
const STEP: u64 = 256 << 10;
/// Only whole pages are dropped, so ranges to drop meet at multiples of the largest page size.
const PAGE: u64 = 64 << 10;

/// A range of a file that is read once and is not in the cache. It is fetched ahead of its reader, and
/// dropped behind it.
pub(crate) struct ColdRange {
    file: Arc<File>,
    /// What has been fetched and not dropped.
    held: Range<u64>,
    end: u64,
}

impl ColdRange {
    /// Starts to fetch the range; `None` if it is cached, or too early in its file to have been kept out.
    pub fn fetch(file: &Arc<File>, range: Range<u64>) -> Option<Self> {
        let last_step = range.end.saturating_sub(STEP).max(range.start)..range.end;
        let is_mostly_missing = |cached| cached < (last_step.end - last_step.start) / 2;
        (range.end > STRETCH as u64 && sys::cached_len(file, &last_step).is_some_and(is_mostly_missing)).then(
            || {
                let held = range.start..range.end.min(range.start + 2 * STEP);
                advise(file, held.clone(), PosixFadviseAdvice::POSIX_FADV_WILLNEED);
                Self { file: Arc::clone(file), held, end: range.end }
            },
        )
    }

    /// Notes that all before `at` has been read.
    pub fn reach(&mut self, at: u64, fetcher: &Fetcher) {
        if at == self.end {
            drop_cached(&self.file, self.held.start..at);
        } else if at + STEP >= self.held.end && self.held.end < self.end {
            let held = (at / PAGE * PAGE).max(self.held.start)..self.end.min(at + 2 * STEP);
            let (passed, wanted) = (self.held.start..held.start, self.held.end.max(at)..held.end);
            fetcher.order(Step { file: Arc::clone(&self.file), passed, wanted });
            self.held = held;
        }
    }
}

struct Step {
    file: Arc<File>,
    passed: Range<u64>,
    wanted: Range<u64>,
}

/// Moves long ranges on. That costs as much as merging their records, so it has a thread, which starts
/// with the first order and ends when this is dropped.
#[derive(Default)]
pub(crate) struct Fetcher(OnceLock<Sender<Step>>);

impl Fetcher {
    /// Without the thread, readers fetch for themselves.
    fn order(&self, step: Step) {
        let start = || {
            let (orders, steps) = channel::<Step>();
            let _ = thread::Builder::new().spawn(move || {
                for Step { file, passed, wanted } in steps {
                    advise(&file, wanted, PosixFadviseAdvice::POSIX_FADV_WILLNEED);
                    drop_cached(&file, passed);
                }
            });
            orders
        };
        let _ = self.0.get_or_init(start).send(step);
    }
}

/// Drops from the cache what the disk has of a range.
pub(crate) fn drop_cached(file: &File, range: Range<u64>) {
    advise(file, range, PosixFadviseAdvice::POSIX_FADV_DONTNEED);
}

fn advise(file: &File, range: Range<u64>, advice: PosixFadviseAdvice) {
    // A length of 0 would mean all the rest.
    if !range.is_empty() {
        let _ = posix_fadvise(file, range.start as _, (range.end - range.start) as _, advice);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_cached_range_is_left_alone_and_a_cold_one_is_held_a_little_at_a_time() {
        let (mut file, len) = (tempfile::tempfile().unwrap(), 2 * STRETCH as u64);
        file.write_all(&vec![1; len as usize]).unwrap();
        let (file, fetcher) = (Arc::new(file), Fetcher::default());
        assert!(ColdRange::fetch(&file, 7..len).is_none());

        let mut cold = ColdRange { file, held: 7..7, end: len };
        for at in (7..len).step_by(50_000) {
            cold.reach(at, &fetcher);
            assert!(cold.held.contains(&at) && cold.held.end - cold.held.start < 3 * STEP);
        }
        assert_eq!(cold.held.end, len);
    }
}
