//! What the runner and its children both ask of the system.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

/// A file of `/proc`; empty if its process has gone.
pub fn read_proc(path: impl AsRef<Path>) -> String {
    let mut bytes = Vec::with_capacity(2048);
    // `take` spares the calls that ask for a size, which these files do not have.
    let _ = File::open(path).and_then(|file| file.take(u64::MAX).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The fields of a `stat` file that follow the process's name: state, parent, and so on.
pub fn stat_fields(stat: &str) -> impl Iterator<Item = &str> {
    stat.rsplit_once(')').map_or("", |(_, fields)| fields).split_ascii_whitespace()
}

/// The clock ticks of CPU time in a `stat` file, with those of the children that its process has reaped.
pub fn cpu_ticks(stat: &str) -> u64 {
    stat_fields(stat).skip(11).take(4).filter_map(|field| field.parse::<u64>().ok()).sum()
}

/// The processes or threads that a folder of `/proc` lists.
pub fn pids_in(dir: impl AsRef<Path>) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
}

/// The CPU time of the calling thread.
pub fn thread_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}
