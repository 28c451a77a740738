//! Reads what is not in the page cache without leaving it there.

use std::fs::File;
use std::ops::Range;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::STRETCH;
use crate::sys;

/// A range of a file that is read once and is not in the cache. It is fetched ahead of its reader, and
/// dropped behind it.
pub(crate) struct ColdRange {
    /// What has been fetched and not dropped.
    held: Range<u64>,
    end: u64,
}

impl ColdRange {
    const STEP: u64 = 256 << 10;

    /// Starts to fetch the range; `None` if it is cached, or too early in its file to have been kept out.
    pub fn fetch(file: &File, range: Range<u64>) -> Option<Self> {
        let last_step = range.end.saturating_sub(Self::STEP).max(range.start)..range.end;
        (range.end > STRETCH as u64 && sys::is_mostly_uncached(file, last_step)).then(|| {
            let mut cold = Self { held: range.start..range.start, end: range.end };
            cold.reach(file, range.start);
            cold
        })
    }

    /// Notes that all before `at` has been read.
    pub fn reach(&mut self, file: &File, at: u64) {
        if at + Self::STEP < self.held.end && at < self.end {
            return;
        }
        let ahead = self.end.min(at + 2 * Self::STEP);
        advise(file, self.held.end..ahead, PosixFadviseAdvice::POSIX_FADV_WILLNEED);
        // Only whole pages are dropped, so the next range starts where one does.
        let behind = if at < self.end { (at >> 16 << 16).max(self.held.start) } else { at };
        drop_cached(file, self.held.start..behind);
        self.held = behind..ahead;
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
        assert!(ColdRange::fetch(&file, 7..len).is_none());

        let mut cold = ColdRange { held: 7..7, end: len };
        for at in (7..len).step_by(50_000) {
            cold.reach(&file, at);
            assert!(cold.held.contains(&at) && cold.held.end - cold.held.start < 3 * ColdRange::STEP);
        }
        cold.reach(&file, len);
        assert_eq!(cold.held, len..len);
    }
}
