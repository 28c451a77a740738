//! The running attempt: its orders, its budgets, and all that it will report.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use mrexec_shared::beacon::Beacon;
use mrexec_shared::task::{JobContext, Phase, Progress, SpillKey, TaskReport, TaskSpec, Work};
use mrexec_shared::{AttemptId, ByteString, Cause, Stats, TaskKind};

use super::selection::Selection;
use super::{Assignment, DEFAULT_MAX_RECORD, Host, max_record};
use crate::fault;

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);
const MOST_COUNTERS: usize = 10_000;
const LONGEST_COUNTER_NAME: usize = 4 << 10;

/// The attempt that this code runs in.
pub struct Attempt<'a> {
    assignment: &'a Assignment,
    host: Host<'a>,
    selection: Selection<'a>,
    report: RefCell<TaskReport>,
    counters: Cell<usize>,
    phase: Cell<Phase>,
    expected_bytes: Cell<u64>,
    last_progress: Cell<Instant>,
    /// Whether the last status has yet to be sent.
    status_is_new: Cell<bool>,
    files: Cell<u32>,
    fault: RefCell<Option<Cause>>,
}

impl<'a> Attempt<'a> {
    pub(super) fn new(assignment: &'a Assignment, host: Host<'a>) -> Self {
        Self {
            assignment,
            host,
            selection: Selection::of(&assignment.task),
            report: RefCell::default(),
            counters: Cell::new(0),
            phase: Cell::new(Phase::Map),
            expected_bytes: Cell::new(0),
            last_progress: Cell::new(Instant::now()),
            status_is_new: Cell::new(false),
            files: Cell::new(0),
            fault: RefCell::new(None),
        }
    }

    /// The attempt's name.
    pub fn id(&self) -> AttemptId {
        self.assignment.task.attempt
    }

    /// Its job.
    pub fn job(&self) -> &'a JobContext {
        &self.assignment.job
    }

    /// Its orders.
    pub fn task(&self) -> &'a TaskSpec {
        &self.assignment.task
    }

    /// A private folder that is removed when the attempt ends.
    pub fn temp_dir(&self) -> &'a Path {
        &self.assignment.temp_dir
    }

    /// The folder in which commands run.
    pub fn work_dir(&self) -> &'a Path {
        &self.assignment.work_dir
    }

    /// Adds to a counter.
    pub fn count(&self, group: &str, name: &str, amount: i64) {
        if group.len().max(name.len()) > LONGEST_COUNTER_NAME {
            self.fail(fault::refused(format_args!(
                "a counter's name is longer than {LONGEST_COUNTER_NAME} bytes"
            )));
        } else if self.counters.get() > MOST_COUNTERS {
            self.fail(fault::refused(format_args!("the task has more than {MOST_COUNTERS} counters")));
        } else if self.report.borrow_mut().counters.add(group, name, amount.into()) {
            self.counters.set(self.counters.get() + 1);
        }
        self.host.beacon.tick();
    }

    /// Sets the status that displays show.
    pub fn set_status(&self, status: &str) {
        self.report.borrow_mut().status = fault::shortened(status.into());
        self.status_is_new.set(true);
        self.host.beacon.tick();
        self.send_status();
    }

    /// Adds to the attempt's log.
    pub fn log(&self, bytes: &[u8]) {
        (self.host.log)(bytes);
    }

    /// Shows that the attempt is alive. Fails if it is to end.
    pub fn tick(&self) -> Result<()> {
        self.host.beacon.tick();
        self.send_progress_when_due();
        self.check()
    }

    /// Fails if the attempt is to end.
    pub(crate) fn check(&self) -> Result<()> {
        match &*self.fault.borrow() {
            Some(cause) => Err(cause.clone().into()),
            None if self.host.beacon.stop_requested() => Err(Cause::System("stopped".into()).into()),
            None => Ok(()),
        }
    }

    /// Dooms the attempt, so that code which ignores the error cannot lose data by that.
    #[cold]
    pub(crate) fn fail(&self, error: anyhow::Error) -> anyhow::Error {
        self.fault.borrow_mut().get_or_insert_with(|| fault::cause_of(&error));
        error
    }

    pub(crate) fn send_status(&self) {
        if self.status_is_new.get() {
            self.send_progress_when_due();
        }
    }

    fn send_progress_when_due(&self) {
        if self.last_progress.get().elapsed() < PROGRESS_PERIOD {
            return;
        }
        self.last_progress.set(Instant::now());
        self.status_is_new.set(false);
        let report = self.report.borrow();
        let done = (report.stats.bytes_in as f32 / self.expected_bytes.get().max(1) as f32).min(1.0);
        (self.host.progress)(Progress { phase: self.phase.get(), done, status: report.status.clone() });
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        self.send_progress_when_due();
    }

    pub(crate) fn expect_bytes(&self, total: u64) {
        self.expected_bytes.set(total);
    }

    pub(crate) fn expected_bytes(&self) -> u64 {
        self.expected_bytes.get()
    }

    /// Notes how many bytes of its input the attempt has read.
    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.update_stats(|stats| stats.bytes_in = bytes);
        self.tick()
    }

    pub(crate) fn beacon(&self) -> &'a Beacon {
        self.host.beacon
    }

    pub(crate) fn selection(&self) -> &Selection<'a> {
        &self.selection
    }

    pub(crate) fn stats(&self) -> Stats {
        self.report.borrow().stats
    }

    pub(crate) fn update_stats(&self, update: impl FnOnce(&mut Stats)) {
        update(&mut self.report.borrow_mut().stats);
    }

    pub(crate) fn update_report(&self, update: impl FnOnce(&mut TaskReport)) {
        update(&mut self.report.borrow_mut());
    }

    pub(super) fn finish(&self) -> Result<TaskReport> {
        if self.counters.get() > MOST_COUNTERS {
            self.count("", "", 0);
        }
        self.check().map(|()| self.report.take())
    }

    pub(crate) fn next_file_number(&self) -> u32 {
        self.files.replace(self.files.get() + 1)
    }

    pub(crate) fn spill_key(&self) -> Option<&SpillKey> {
        self.assignment.spill_key.as_ref()
    }

    pub(crate) fn has_own_process(&self) -> bool {
        self.host.own_process
    }

    pub(crate) fn tasks_in_process(&self) -> u64 {
        if self.host.own_process { 1 } else { self.slots().into() }
    }

    /// An input path in a form that the job's code can open.
    pub(crate) fn reachable(&self, path: &ByteString) -> PathBuf {
        let launch_dir = self.job().spec.launch_dir.as_path();
        if self.host.own_process && self.work_dir() == launch_dir {
            path.as_path().into()
        } else {
            launch_dir.join(path)
        }
    }

    /// The machine's slots.
    pub(crate) fn slots(&self) -> u32 {
        self.assignment.slots.max(1)
    }

    /// How many attempts of a kind can run here at once.
    fn peers(&self, kind: TaskKind) -> u32 {
        let job = self.job();
        let tasks = if kind == TaskKind::Reduce { job.reducers } else { job.maps };
        self.slots().min(tasks.max(1) * if job.spec.settings.speculate { 2 } else { 1 })
    }

    /// The cores that this attempt can use without taking them from others.
    pub(crate) fn threads(&self) -> usize {
        (self.slots() / self.peers(self.id().task.kind)) as usize
    }

    pub(crate) fn memory_of(&self, kind: TaskKind) -> usize {
        let share = self.assignment.memory / u64::from(self.peers(kind));
        let room = self.job().spec.settings.task_memory.map_or(u64::MAX, |limit| limit / 3);
        share.min(room).max(4 << 10) as usize
    }

    /// The budget for this attempt's buffers.
    pub(crate) fn memory(&self) -> usize {
        self.memory_of(self.id().task.kind)
    }

    /// The part of that budget for writing one file past the page cache.
    pub(crate) fn write_memory(&self) -> usize {
        self.memory() / 16
    }

    /// The size of spill blocks, of which a merge holds one for each run.
    pub(crate) fn block_len(&self) -> usize {
        (self.assignment.memory as usize / 2048).clamp(256, 64 << 10)
    }

    /// A record may be in the input buffer, the sort buffer and a spill block at once.
    pub(crate) fn max_record(&self) -> usize {
        let holdable = self.memory_of(TaskKind::Map).min(self.memory_of(TaskKind::Reduce)) / 4;
        let default = holdable.clamp(1 << 20, DEFAULT_MAX_RECORD);
        max_record(&self.job().spec.settings, default)
    }

    /// The variables that the job's code gets besides those of the runner.
    pub(crate) fn variables(&self) -> Vec<(OsString, OsString)> {
        let (job, id) = (self.job(), self.id());
        let mut variables: Vec<(OsString, OsString)> = [
            ("MREXEC_JOB", job.id.to_string()),
            ("MREXEC_TASK", id.task.to_string()),
            ("MREXEC_ATTEMPT", id.number.to_string()),
            ("MREXEC_PARTITION", id.task.index.to_string()),
            ("MREXEC_REDUCERS", job.reducers.to_string()),
        ]
        .map(|(name, value)| (name.into(), value.into()))
        .into();
        variables.push(("TMPDIR".into(), self.temp_dir().into()));
        if let Work::Map { split, .. } = &self.task().work
            && let [piece] = &split.pieces[..]
            && job.spec.splitting.per_file
        {
            variables.push((INPUT_FILE.into(), piece.file.path.as_os_str().into()));
        }
        variables.extend(
            job.spec.env.iter().map(|(name, value)| (name.as_os_str().into(), value.as_os_str().into())),
        );
        variables
    }
}

/// Set only where it cannot depend on the sizes of files.
pub(crate) const INPUT_FILE: &str = "MREXEC_INPUT_FILE";
