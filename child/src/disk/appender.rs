//! Appends to a file through the page cache, or past it for as long as that proves faster.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use mrexec_shared::sys::thread_cpu_time;

use super::direct::Direct;
use super::{STRETCH, WRITE_UNIT};
use crate::sys;

/// Several times the CPU time that copying a stretch into the cache should take.
const SLOW: Duration = Duration::from_micros(2500);
const MOST_BUFFERS: usize = 4;
/// A smaller file gains less than the buffers cost.
const LARGE: u64 = 24 << 20;

pub(crate) struct Appender {
    len: u64,
    buffers: usize,
    seems_large: bool,
    way: Way,
}

enum Way {
    /// Through the cache, which has taken so much CPU time for so many bytes of a stretch.
    Timed(Duration, usize),
    /// Past the cache, which took so long for a stretch.
    Direct(Direct, Duration),
    Cached,
}

impl Appender {
    /// For an empty file that is made of `input_len` bytes. Its buffers take at most `memory`.
    pub fn new(input_len: u64, memory: usize) -> Self {
        let buffers = (memory / STRETCH).min(MOST_BUFFERS);
        Self {
            len: 0,
            buffers,
            seems_large: input_len >= LARGE,
            way: if buffers < 2 { Way::Cached } else { Way::Timed(Duration::ZERO, 0) },
        }
    }

    /// The bytes written so far.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The bytes, and an error in writing them, are sure to have arrived only after [`Self::flush`].
    pub fn write(&mut self, file: &File, bytes: &[u8]) -> io::Result<()> {
        let at = self.len;
        self.len += bytes.len() as u64;
        match &mut self.way {
            Way::Direct(direct, cached) => {
                direct.write(file, bytes)?;
                // What is not cached goes to the disk and comes back from it.
                if direct.is_slower_than(*cached / 2) { self.flush(file) } else { Ok(()) }
            }
            Way::Timed(took, len) if self.len.is_multiple_of(WRITE_UNIT as u64) && !bytes.is_empty() => {
                let start = thread_cpu_time();
                file.write_all_at(bytes, at)?;
                (*took, *len) = (*took + thread_cpu_time().saturating_sub(start), *len + bytes.len());
                if *len >= STRETCH {
                    let cached = took.mul_f64(STRETCH as f64 / *len as f64);
                    self.choose_way(file, cached);
                }
                Ok(())
            }
            _ => file.write_all_at(bytes, at),
        }
    }

    fn choose_way(&mut self, file: &File, cached: Duration) {
        if cached <= SLOW || !self.seems_large && self.len < LARGE {
            self.way = Way::Timed(Duration::ZERO, 0);
            return;
        }
        // A reader that cannot tell what is cached would fill the cache after all.
        let direct =
            sys::cached_len(file, &(0..1)).and_then(|_| Direct::start(file, self.len, self.buffers).ok());
        self.way = direct.map_or(Way::Cached, |direct| Way::Direct(direct, cached));
    }

    /// Waits until the file has all that was written. What follows goes through the cache.
    pub fn flush(&mut self, file: &File) -> io::Result<()> {
        match std::mem::replace(&mut self.way, Way::Cached) {
            Way::Direct(direct, _) => direct.finish(file),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_file_is_whole_wherever_the_way_changes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut all = vec![0; 7 * STRETCH];
        random.fill(&mut all);
        for round in 0..8 {
            let (start, rest) = all.split_at(random.usize(..9) * WRITE_UNIT);
            let rest = &rest[..if round == 0 { STRETCH } else { random.usize(..rest.len()) }];
            let mut file = tempfile::tempfile().unwrap();
            let mut appender = Appender::new(LARGE, random.usize(2..6) * STRETCH);
            appender.write(&file, start).unwrap();
            appender.flush(&file).unwrap();
            appender.choose_way(&file, 2 * SLOW);
            for piece in rest.chunks(random.usize(1..3 * STRETCH)) {
                appender.write(&file, piece).unwrap();
                if round == 1 {
                    appender.flush(&file).unwrap();
                }
            }
            appender.flush(&file).unwrap();

            let mut read = Vec::new();
            file.read_to_end(&mut read).unwrap();
            assert!(read == all[..start.len() + rest.len()], "round {round}");
            assert_eq!(appender.len(), read.len() as u64);
        }
    }

    #[test]
    fn a_fast_cache_is_kept_and_any_for_a_small_file() {
        for (input_len, cached) in [(LARGE, SLOW / 2), (LARGE / 2, 2 * SLOW)] {
            let mut appender = Appender::new(input_len, usize::MAX);
            appender.choose_way(&tempfile::tempfile().unwrap(), cached);
            assert!(matches!(appender.way, Way::Timed(..)));
        }
    }
}
