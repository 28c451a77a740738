//! The fresh process in which one attempt runs.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use mrexec_child::{Assignment, Host, run_task};
use mrexec_shared::Cause;
use mrexec_shared::task::{ChildMessage, JobContext, TaskReport};
use nix::sys::prctl;
use nix::unistd::{close, setsid};

use super::protocol::{Console, Notice, Setup, Start};
use super::serve::Keeper;
use super::temp_dir::{self, TempDir};
use super::wrapper;
use crate::cache;

/// Runs the attempt in a fork of `keeper`.
pub(super) fn run(keeper: &Keeper, start: &Start) -> ! {
    // Whatever happens, a worker must not unwind into its copy of the keeper's loop.
    let reported = catch_unwind(AssertUnwindSafe(|| {
        detach(keeper);
        let result = work(keeper, start);
        let _ = io::stdout().flush();
        // SAFETY: null asks for every stream of the C library, through which bindings may have printed.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        keeper.umbilical.send(&Notice::Child(ChildMessage::Done(result.map(Box::new))))
    }));
    // SAFETY: it only ends the process, without the exit handlers that belong to the host.
    unsafe { libc::_exit(if matches!(reported, Ok(Ok(()))) { 0 } else { 1 }) }
}

fn detach(keeper: &Keeper) {
    let wrapped = keeper.setup.console.is_wrapped();
    // Orphans stay below the worker, where it can find them if the keeper dies.
    let _ = prctl::set_child_subreaper(true);
    keeper.fallback.arm(wrapped);
    for fd in keeper.runner.fds().chain(keeper.printed.as_ref().map(AsFd::as_fd)) {
        let _ = close(fd.as_raw_fd());
    }
    if !wrapped {
        // `kill 0` then misses the keeper, and reading the terminal fails rather than hangs.
        let _ = setsid();
    }
    let _ = prctl::set_name(c"mr-task");
}

fn work(keeper: &Keeper, start: &Start) -> Result<TaskReport, Cause> {
    let assignment = assignment(&keeper.setup, keeper.context.clone(), start)?;
    match &keeper.setup.console {
        Console::WrappedTask(wrapper) => return wrapper::run_under(wrapper, &assignment),
        Console::WrappedCommand => wrapper::pass_streams_on(),
        Console::Log | Console::Inherited => {}
    }
    let umbilical = &keeper.umbilical;
    let progress = |progress| drop(umbilical.send(&Notice::Child(ChildMessage::Progress(progress))));
    let host = Host { beacon: keeper.beacon, progress: &progress, log: &print, own_process: true };
    run_task(keeper.jobs, &assignment, host)
}

/// A worker's standard error is its log.
pub(super) fn print(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}

/// The job as one slot's attempts see it. The job's own variables come later, and so win.
pub fn context(setup: &Setup, temp_dir: &TempDir) -> Arc<JobContext> {
    let mut job = setup.job.context.clone();
    job.spec.env.insert(0, temp_dir.variable());
    Arc::new(job)
}

/// Readies the attempt's working directory, and gathers what the task is told.
pub fn assignment(setup: &Setup, job: Arc<JobContext>, start: &Start) -> Result<Assignment, Cause> {
    let temp_dir = temp_dir::inside(setup.temp_folder.as_path());
    let work_dir = cache::work_dir(&job, &temp_dir)
        .map_err(|error| Cause::System(format!("cannot link the shipped files: {error}")))?;
    Ok(Assignment {
        job,
        task: start.task.clone(),
        slots: setup.slots,
        memory: setup.memory,
        temp_dir,
        work_dir,
        spill_key: setup.job.spill_key.clone(),
    })
}
