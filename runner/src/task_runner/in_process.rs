//! Runs an attempt on the TaskRunner's own thread, for debuggers and profilers. No limit applies.

use std::sync::Mutex;
use std::time::Instant;

use mrexec_child::{Host, Jobs, run_task};
use mrexec_shared::heartbeat::{Outcome, Usage};
use mrexec_shared::sys::thread_cpu_time;

use super::{Remote, Update};
use crate::keeper::log::Log;
use crate::keeper::protocol::{Setup, Start};
use crate::keeper::temp_dir::TempDir;
use crate::keeper::{lock, worker};

pub fn run(
    jobs: &Jobs,
    setup: &Setup,
    start: &Start,
    remote: &Remote,
    on_update: &(dyn Fn(Update) + Sync),
) -> (Outcome, Usage) {
    let (started, cpu_before) = (Instant::now(), thread_cpu_time());
    let mut temp_dir = TempDir::new(setup.temp_folder.as_path().into());
    let job = worker::context(setup, &temp_dir);
    let log = Mutex::new(Log::new(job.paths.log(start.task.attempt), job.spec.settings.max_log));
    let host = Host {
        beacon: &remote.beacon,
        progress: &|progress| on_update(Update::Progress(progress)),
        log: &|bytes| lock(&log).write(bytes),
        own_process: false,
    };
    let result = temp_dir
        .prepare()
        .and_then(|()| worker::assignment(setup, job, start))
        .and_then(|assignment| run_task(jobs, &assignment, host));
    let outcome = match result {
        _ if remote.stopped_for().is_some() => Outcome::Killed,
        Ok(report) => Outcome::Succeeded(Box::new(report)),
        Err(cause) => Outcome::Failed { cause, reached: remote.beacon.reached() },
    };
    let usage = Usage {
        wall_ms: started.elapsed().as_millis() as u64,
        cpu_ms: thread_cpu_time().saturating_sub(cpu_before).as_millis() as u64,
        peak_memory: 0,
    };
    (outcome, usage)
}
