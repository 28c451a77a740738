//! Trees of processes, as `/proc` shows them: walking, measuring, signalling and ending them.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use mrexec_shared::sys::{cpu_ticks, pids_in, read_proc, stat_fields};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::machine::figure;

/// Every process on the machine.
pub fn all() -> impl Iterator<Item = Pid> {
    pids_in("/proc")
}

fn children(parent: Pid) -> Vec<Pid> {
    static KERNEL_LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if *KERNEL_LISTS_CHILDREN { listed_children(parent) } else { scanned_children(parent) }
}

fn listed_children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    for thread in pids_in(format!("/proc/{parent}/task")) {
        let list = read_proc(format!("/proc/{parent}/task/{thread}/children"));
        children.extend(list.split_ascii_whitespace().filter_map(|pid| pid.parse().ok().map(Pid::from_raw)));
    }
    children
}

fn scanned_children(parent: Pid) -> Vec<Pid> {
    let parent = parent.to_string();
    all().filter(|pid| stat_fields(&read_proc(format!("/proc/{pid}/stat"))).nth(1) == Some(&parent)).collect()
}

/// Visits each process before its children, which get what the visit returned.
fn walk<T: Copy>(root: Pid, first: T, mut visit: impl FnMut(Pid, T) -> T) {
    let mut pending = vec![(root, first)];
    while let Some((pid, from_parent)) = pending.pop() {
        let passed_on = visit(pid, from_parent);
        pending.extend(children(pid).into_iter().map(|child| (child, passed_on)));
    }
}

/// Signals a whole tree, and lists it. With SIGSTOP, no process can fork its way out.
pub fn signal(root: Pid, signal: Signal) -> Vec<Pid> {
    let mut members = Vec::new();
    walk(root, (), |pid, ()| {
        let _ = kill(pid, signal);
        members.push(pid);
    });
    members
}

/// Kills a tree's root last, so that it can still clean up if the caller is killed halfway.
pub fn kill_from_leaves(root: Pid) {
    for pid in signal(root, Signal::SIGSTOP).into_iter().rev() {
        let _ = kill(pid, Signal::SIGKILL);
    }
}

/// Whether a signal has stopped this process.
pub fn is_stopped(pid: Pid) -> bool {
    stat_fields(&read_proc(format!("/proc/{pid}/task/{pid}/stat"))).next() == Some("T")
}

/// The CPU time of a tree, with that of the children it has reaped.
pub fn cpu_time(root: Pid) -> Duration {
    let mut ticks = 0;
    walk(root, (), |pid, ()| ticks += cpu_ticks(&read_proc(format!("/proc/{pid}/stat"))));
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// Bytes of memory that a tree holds and no file backs. Quick, but shared pages count many times.
pub fn memory_at_most(root: Pid) -> u64 {
    sum_memory(root, |_, upper_bound| upper_bound)
}

/// The same with shared pages counted once, which takes tens of milliseconds for each GiB.
pub fn memory(root: Pid) -> u64 {
    sum_memory(root, |pid, upper_bound| {
        let rollup = read_proc(format!("/proc/{pid}/smaps_rollup"));
        let shares = ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"].map(|name| figure(&rollup, name));
        shares.into_iter().sum::<Option<u64>>().map_or(upper_bound, |kib| kib << 10)
    })
}

fn sum_memory(root: Pid, refine: impl Fn(Pid, u64) -> u64) -> u64 {
    let mut total = 0;
    walk(root, None, |pid, parent_layout| {
        let status = read_proc(format!("/proc/{pid}/status"));
        let kib = |name| figure(&status, name).unwrap_or(0);
        // Until it execs, a child of `vfork` shows its parent's memory as its own.
        let layout = Some((kib("VmSize:"), kib("RssAnon:"), kib("RssFile:")));
        if layout != parent_layout {
            total += refine(pid, (kib("RssAnon:") + kib("RssShmem:") + kib("VmSwap:")) << 10);
        }
        layout
    });
    total
}

/// What reaped processes used.
#[derive(Default)]
pub struct Used {
    pub cpu: Duration,
    /// Bytes of the largest one at its peak.
    pub largest: u64,
}

impl Used {
    /// Reaps `pid`, or any child for -1. Returns its wait status, or `None` if `flags` say not to wait.
    pub fn reap(&mut self, pid: Pid, flags: libc::c_int) -> nix::Result<Option<libc::c_int>> {
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        loop {
            // SAFETY: both pointers are to live local values.
            let reaped = unsafe { libc::wait4(pid.as_raw(), &mut status, flags | libc::__WALL, &mut usage) };
            match Errno::result(reaped) {
                Ok(0) => return Ok(None),
                Ok(_) => break,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error),
            }
        }
        for time in [usage.ru_utime, usage.ru_stime] {
            self.cpu += Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        }
        self.largest = self.largest.max((usage.ru_maxrss as u64) << 10);
        Ok(Some(status))
    }

    /// Kills and reaps every descendant of this process, which must be a subreaper.
    ///
    /// An unreaped child keeps its pid, so no stranger is hit; its own children become ours in turn.
    pub fn sweep(&mut self) {
        while let Ok(reaped) = self.reap(Pid::from_raw(-1), libc::WNOHANG) {
            if reaped.is_some() {
                continue;
            }
            let mut orphans = children(Pid::this());
            let found = orphans.len();
            orphans.retain(|&pid| kill(pid, Signal::SIGKILL).is_ok());
            if found > 0 && orphans.is_empty() {
                return; // They have become another user's, and waiting for them could take for ever.
            }
            for pid in orphans {
                let _ = self.reap(pid, 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_scan_finds_the_children_that_the_kernel_lists() {
        let mut shell = Command::new("sh")
            .args(["-c", "exec 3<&0; cat <&3 & echo $!; wait"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (parent, child) = (Pid::from_raw(shell.id() as i32), Pid::from_raw(line.parse().unwrap()));

        assert_eq!(children(parent), [child]);
        assert_eq!(scanned_children(parent), [child]);
        shell.wait().unwrap();
    }
}
