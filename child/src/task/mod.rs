//! Runs one attempt, from its orders to its report.

mod attempt;
mod describe;
mod panics;
mod selection;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use mrexec_shared::Cause;
use mrexec_shared::beacon::Beacon;
use mrexec_shared::settings::Settings;
use mrexec_shared::task::{
    HotKey, JobContext, Mode, Phase, Progress, SpillKey, Split, TaskReport, TaskSpec, Work,
};
use serde::{Deserialize, Serialize};

pub use self::attempt::Attempt;
pub(crate) use self::attempt::INPUT_FILE;
use crate::fault;
use crate::input::MapInput;
use crate::program::{Jobs, Program};
use crate::shuffle::{Collector, ReduceInput};

pub(crate) const DEFAULT_MAX_RECORD: usize = 256 << 20;
/// Lengths in spill files have 32 bits, and a record may be there twice: as a key and as a value.
pub(crate) const LARGEST_MAX_RECORD: usize = 1 << 30;

pub(crate) fn max_record(settings: &Settings, default: usize) -> usize {
    settings.max_record.map_or(default, |limit| (limit as usize).min(LARGEST_MAX_RECORD))
}

/// Everything that an attempt is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    /// Its job.
    pub job: Arc<JobContext>,
    /// Its orders.
    pub task: TaskSpec,
    /// The machine's slots.
    pub slots: u32,
    /// Bytes for the engine's buffers in all those slots together.
    pub memory: u64,
    /// A private folder on this machine, which the caller makes and removes.
    pub temp_dir: PathBuf,
    /// The folder in which the job's code runs.
    pub work_dir: PathBuf,
    /// The key of encrypted spill files.
    pub spill_key: Option<SpillKey>,
}

/// An attempt's ties to whoever runs it.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// Shows progress and position, even after a crash.
    pub beacon: &'a Beacon,
    /// Takes progress, a few times a second at most.
    pub progress: &'a (dyn Fn(Progress) + Sync),
    /// Takes the attempt's log.
    pub log: &'a (dyn Fn(&[u8]) + Sync),
    /// Whether the attempt may change the process: its folder, variables and hooks.
    pub own_process: bool,
}

/// Runs an attempt. It writes only files that carry the attempt's id, and syncs none.
pub fn run_task(jobs: &Jobs, assignment: &Assignment, host: Host) -> Result<TaskReport, Cause> {
    panics::catching(host.own_process, || {
        let attempt = Attempt::new(assignment, host);
        run(jobs, &attempt).and_then(|()| attempt.finish()).map_err(|error| fault::cause_of(&error))
    })
}

fn run(jobs: &Jobs, attempt: &Attempt) -> Result<()> {
    let program = jobs.program(attempt)?;
    match (&attempt.task().work, &attempt.task().mode) {
        (_, Mode::Describe { cause, .. }) => describe::run(&*program, attempt, cause),
        (Work::Map { split, .. }, _) => map(&*program, attempt, std::slice::from_ref(split)),
        (Work::Sample(splits), _) => {
            map(&*program, attempt, splits)?;
            attempt.update_report(|report| report.counters = Default::default());
            Ok(())
        }
        (Work::Reduce { generation }, _) => reduce(&*program, attempt, *generation),
    }
}

fn map<'t>(program: &dyn Program, attempt: &'t Attempt<'t>, splits: &[Split]) -> Result<()> {
    attempt.expect_bytes(splits.iter().flat_map(|split| &split.pieces).map(|piece| piece.stored_len()).sum());
    let mut collector =
        (attempt.job().reducers > 0).then(|| Collector::new(attempt, program.order())).transpose()?;
    let mut next_unit = 0;
    for split in splits {
        let mut input = MapInput::new(attempt, split, next_unit);
        program.map(attempt, &mut input, &mut collector)?;
        next_unit = input.next_unit();
    }
    if let Some(collector) = collector {
        attempt.enter(Phase::Sort);
        let spill = collector.finish()?;
        attempt.update_report(|report| {
            report.spill = spill;
            report.stats.bytes_out += spill.map_or(0, |spill| spill.len);
        });
    }
    Ok(())
}

fn reduce(program: &dyn Program, attempt: &Attempt, generation: u32) -> Result<()> {
    let mut input = ReduceInput::open(attempt, generation, program.order())?;
    program.reduce(attempt, &mut input)?;
    if let Some((record, records)) = input.finish() {
        let key = describe::preview(&program.show_key(record));
        attempt.update_report(|report| report.hot_key = Some(HotKey { key, records }));
    }
    Ok(())
}
