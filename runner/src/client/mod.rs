//! The JobClient: checks a job, gives it a record and tasks, and sees it through.
//!
//! A job has one thread of its own ([`run`]), and the jobs that share slots have one between them
//! ([`pool`]). Both end with the last job.

mod builder;
mod changes;
mod error;
mod fingerprint;
mod folders;
mod glob;
mod inputs;
mod manifest;
mod plan;
mod pool;
mod replay;
mod resume;
mod run;
mod running;
mod submit;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, io};

use mrexec_child::{Jobs, api::JobFn};
use mrexec_shared::Cause;
use mrexec_shared::spec::{CommandSpec, JobSpec, ProgramSpec};
use mrexec_shared::task::TaskReport;

pub use self::builder::JobBuilder;
pub(crate) use self::error::Context;
pub use self::error::{Error, FailedTask, Result};
use self::manifest::Manifest;
pub use self::plan::{MAX_MAPS, MAX_REDUCERS, MAX_SLOTS, Plan};
use self::pool::Pool;
pub use self::replay::Replay;
pub use self::running::{Events, JobHandle, RunningJob};
use crate::history::{History, JobRecord};
use crate::{keeper, machine};

/// Call this first in `main`, with all the jobs that the program runs.
///
/// Tasks run in children of this same program. In such a child this function runs the task and never
/// returns. In the host it installs no signal handler and starts nothing.
///
/// Threads that only wait, as those of an async runtime do at first, may already be there:
///
/// ```
/// # fn job() -> impl mrexec::Job {
/// #     mrexec::lines().map(|line, out| {
/// #         let runtime = tokio::runtime::Builder::new_current_thread().build()?;
/// #         out.write(runtime.block_on(async { line.len() }))
/// #     })
/// # }
/// #[tokio::main]
/// async fn main() -> mrexec::Result<()> {
///     let client = mrexec::init(mrexec::jobs![job]);
/// # let dir = tempfile::tempdir()?;
/// # std::env::set_current_dir(&dir)?;
/// # let client = client.with_history(mrexec::history::History::at(&dir));
/// # std::fs::write("in", "four")?;
///     let job = client.job(job, ()).input("in").output("out");
///     tokio::task::spawn_blocking(|| job.run()).await??;
/// # assert_eq!(std::fs::read_to_string("out/part-00000")?, "4\n");
///     Ok(())
/// }
/// ```
pub fn init(jobs: Jobs) -> Client {
    let has_threads = || std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1);
    if std::env::var_os(keeper::Entry::VARIABLE).is_some() && has_threads() {
        // This thread may be inside a runtime that will not survive the fork, so tasks get a fresh one.
        keeper::enter_from_test(jobs.clone());
    }
    keeper::enter_if_child(&jobs);
    Client { jobs, history: None, pools: Arc::default() }
}

/// Starts jobs. Those that run at the same time share its slots, first in, first out; so do its clones'.
#[derive(Clone)]
pub struct Client {
    jobs: Jobs,
    history: Option<History>,
    /// This machine's pools that have jobs, by their number of slots.
    pools: Arc<Mutex<HashMap<u32, Weak<Pool>>>>,
}

impl Client {
    /// Keeps job records in this history instead of the default one.
    #[must_use]
    pub fn with_history(self, history: History) -> Self {
        Self { history: Some(history), ..self }
    }

    /// Where its jobs' records are.
    pub fn history(&self) -> Result<History> {
        self.history.clone().map_or_else(History::open, Ok)
    }

    /// A Rust job, which must be among those given to [`init`], with its parameters: `()` if it has none.
    pub fn job<S, F: JobFn<S>>(&self, job: F, params: F::Params) -> JobBuilder {
        match self.jobs.spec(job, params) {
            Ok((spec, shape)) => self.spec(spec).shaped(shape),
            Err(error) => self.spec(JobSpec::default()).mistaken(format!("{error:#}")),
        }
    }

    /// A job of commands that read and write lines, as `mrexec submit` runs.
    pub fn commands(&self, commands: CommandSpec) -> JobBuilder {
        self.spec(JobSpec { program: ProgramSpec::Commands(commands), ..JobSpec::default() })
    }

    /// A job from its whole description.
    pub fn spec(&self, spec: JobSpec) -> JobBuilder {
        JobBuilder::new(self, spec, None)
    }

    /// An earlier job, to be carried on with. Its settings may be changed first.
    pub fn resume(&self, job: &JobRecord) -> Result<JobBuilder> {
        Ok(JobBuilder::new(self, Manifest::load(job)?.job.spec, Some(job.clone())))
    }

    /// Runs one attempt of a job again, in the foreground, and says how it ended. The job is not changed.
    pub fn replay(&self, job: &JobRecord, replay: Replay) -> Result<Result<TaskReport, Cause>> {
        replay::replay(job, &replay)
    }

    /// A job with fewer slots than the machine has cores uses the first few of the common pool.
    fn local_pool(&self, slots: Option<u32>) -> io::Result<Arc<Pool>> {
        let mut machine = machine::local(None);
        machine.slots = machine.slots.max(slots.unwrap_or(0));
        let mut pools = crate::keeper::lock(&self.pools);
        let known = pools.entry(machine.slots).or_default();
        if let Some(pool) = known.upgrade() {
            return Ok(pool);
        }
        let pool = Arc::new(Pool::local(machine, self.jobs.clone())?);
        *known = Arc::downgrade(&pool);
        Ok(pool)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("history", &self.history).finish_non_exhaustive()
    }
}
