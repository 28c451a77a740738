//! How long a slow command can be left alone with its pipes.
//!
//! Waking for each line or small buffer that it reads or writes would cost nearly as much as the command.

use std::time::Duration;

/// The longest nap, and so the most time that a command loses when it suddenly speeds up.
const LONGEST_NAP: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(super) struct Pace {
    /// Since the nap was last set: the time spent waiting for the command, and the bytes that it moved.
    waited: Duration,
    moved: usize,
    nap: Duration,
}

impl Pace {
    pub fn note_wait(&mut self, time: Duration) {
        self.waited += time;
    }

    pub fn note_bytes(&mut self, len: usize) {
        self.moved += len;
    }

    /// The whole milliseconds in which the command should fill or empty a quarter of a pipe.
    pub fn nap(&mut self, pipe_len: usize) -> Duration {
        if self.waited >= LONGEST_NAP || self.moved >= pipe_len / 2 {
            let millis = self.waited.as_micros() as usize * (pipe_len / 4) / self.moved.max(1) / 1000;
            *self = Self { nap: Duration::from_millis(millis as u64).min(LONGEST_NAP), ..Self::default() };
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
        let mut nap_after = |millis, kib: usize| {
            pace.note_wait(Duration::from_millis(millis));
            pace.note_bytes(kib << 10);
            pace.nap(256 << 10).as_millis()
        };
        assert_eq!(nap_after(1, 8), 0);
        assert_eq!(nap_after(3, 8), 4);
        assert_eq!(nap_after(4, 128), 2);
        assert_eq!(nap_after(2, 256), 0);
        assert_eq!(nap_after(50, 0), 4);
    }
}
