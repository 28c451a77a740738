//! How long a slow command can be left alone with its pipes.
//!
//! Waking for each line or small buffer that it reads or writes would cost nearly as much as the command.

use std::time::Duration;

/// The longest nap, and so the most time that a command loses when it suddenly speeds up.
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// So many bytes are enough to judge by, however little time they took.
const PLENTY: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) enum Pipe {
    Input,
    Output,
    Errors,
}

#[derive(Default)]
pub(super) struct Pace {
    /// Since the nap was last set: the time spent waiting for the command, and the bytes in each [`Pipe`].
    waited: Duration,
    moved: [usize; 3],
    nap: Duration,
}

impl Pace {
    pub fn note_wait(&mut self, time: Duration) {
        self.waited += time;
    }

    pub fn note_bytes(&mut self, pipe: Pipe, len: usize) {
        self.moved[pipe as usize] += len;
    }

    /// The whole milliseconds in which the command should fill or empty a quarter of a pipe.
    pub fn nap(&mut self, capacities: impl FnOnce() -> [usize; 3]) -> Duration {
        if self.waited >= LONGEST_NAP || self.moved.iter().sum::<usize>() >= PLENTY {
            let micros = self.waited.as_micros() as usize;
            let pipes = capacities().into_iter().zip(self.moved);
            let shortest =
                pipes.filter_map(|(capacity, moved)| (micros * (capacity / 4)).checked_div(moved)).min();
            let nap = shortest.map_or(LONGEST_NAP, |micros| Duration::from_millis(micros as u64 / 1000));
            *self = Self { nap: nap.min(LONGEST_NAP), ..Self::default() };
        }
        self.nap
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slow_command_is_left_alone() {
        let mut pace = Pace::default();
        let mut nap_after = |millis, pipe, kib: usize| {
            pace.note_wait(Duration::from_millis(millis));
            pace.note_bytes(pipe, kib << 10);
            pace.nap(|| [256 << 10, 256 << 10, 64 << 10]).as_millis()
        };
        assert_eq!(nap_after(1, Pipe::Output, 8), 0);
        assert_eq!(nap_after(3, Pipe::Output, 8), 4);
        assert_eq!(nap_after(4, Pipe::Input, 128), 2);
        assert_eq!(nap_after(2, Pipe::Output, 256), 0);
        assert_eq!(nap_after(50, Pipe::Output, 0), 4);
        assert_eq!(nap_after(4, Pipe::Errors, 64), 1);
    }

    #[test]
    fn naps_end_if_small_pipes_hold_a_command_back() {
        let mut pace = Pace { nap: LONGEST_NAP, ..Pace::default() };
        for _ in 0..10 {
            let nap = pace.nap(|| [8 << 10; 3]);
            pace.note_wait(nap + Duration::from_micros(20));
            pace.note_bytes(Pipe::Output, 8 << 10);
        }
        assert_eq!(pace.nap(|| [8 << 10; 3]), Duration::ZERO);
    }
}
