//! The code of a job as the engine sees it, and the table in which a child finds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use mrexec_shared::spec::ProgramSpec;

use crate::input::MapInput;
use crate::line_job::{Commands, LineJob};
use crate::shuffle::{Collector, Order, Record, ReduceInput};
use crate::task::{Attempt, INPUT_FILE};
use crate::{fault, sys};

/// A job's code. An attempt makes one call of `map` or `reduce`; a sample task maps once per source.
/// An error fails the attempt.
pub trait Program {
    /// Maps a split into `shuffle`, or into a part file if the job has no reducers and so no
    /// `shuffle`. Code that takes the collector out puts it back.
    fn map<'t>(
        &self,
        attempt: &'t Attempt<'t>,
        input: &mut MapInput,
        shuffle: &mut Option<Collector<'t>>,
    ) -> Result<()>;

    /// Reduces a partition into a part file.
    fn reduce<'t>(&self, attempt: &'t Attempt<'t>, input: &mut ReduceInput<'t>) -> Result<()>;

    /// What a reducer's records are sorted by.
    fn order(&self) -> Order {
        Order::Keys
    }

    /// An input record of a source as people know it.
    fn show_input(&self, _source: u32, record: &[u8]) -> Vec<u8> {
        record.into()
    }

    /// The key of a shuffled record as people know it. The record may have been cut short.
    fn show_key(&self, record: Record) -> Vec<u8>;

    /// A shuffled record as people know it.
    fn show_record(&self, record: Record) -> Vec<u8>;
}

const ENTRIES: &str = "the first call of init or, in a test program, in its one test_entry!";

type Build = dyn Fn(&str) -> Result<Box<dyn Program>> + Send + Sync;

/// The jobs that a binary holds, by name. Make it with [`jobs!`](crate::jobs).
#[derive(Clone, Default)]
pub struct Jobs(BTreeMap<String, Arc<Build>>);

impl Jobs {
    /// Adds code that `build` makes from its JSON parameters.
    #[doc(hidden)]
    #[must_use]
    pub fn with_program(
        mut self,
        name: &str,
        build: impl Fn(&str) -> Result<Box<dyn Program>> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name.into(), Arc::new(build));
        self
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn program(&self, attempt: &Attempt) -> Result<Box<dyn Program>> {
        let job = attempt.job();
        match &job.spec.program {
            ProgramSpec::Commands(spec) => {
                Ok(Box::new(LineJob(Commands::new(&job.spec, spec, job.header.as_deref())?)))
            }
            ProgramSpec::Registered { name, params, .. } => {
                let build = self.0.get(name).ok_or_else(|| {
                    fault::refused(format!("the tasks have no job {name}: list it in {ENTRIES}"))
                })?;
                if attempt.has_own_process() {
                    prepare_process(attempt)?;
                }
                build(params)
            }
        }
    }
}

/// Gives Rust code the surroundings that a command gets.
fn prepare_process(attempt: &Attempt) -> Result<()> {
    std::env::set_current_dir(attempt.work_dir())
        .map_err(|error| fault::system("enter the task's folder", error))?;
    sys::set_variables(INPUT_FILE, &attempt.variables());
    Ok(())
}

/// Sends the `tracing` events of this process and its forks to standard error, which is a task's log.
pub fn log_events() {
    let events = tracing_subscriber::fmt().with_writer(std::io::stderr).finish();
    // A subscriber that the program set before `init` stays.
    let _ = tracing::subscriber::set_global_default(events);
}

impl std::fmt::Debug for Jobs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
