//! The caller's side of a job that runs in the background.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use mrexec_shared::JobId;

use super::error::{Context, Result};
use super::pool::{Notice, Pool};
use super::run::Ended;
use crate::history::JobRecord;
use crate::journal::Reader;
use crate::journal::event::Entry;
use crate::keeper::lock;
use crate::view::JobStatus;

/// A job that has been submitted.
///
/// Dropping it without [`wait`](Self::wait) kills the job, waits for its processes to end, and removes
/// its scratch.
#[must_use = "dropping a running job kills it"]
pub struct RunningJob {
    record: JobRecord,
    watch: Arc<Watch>,
    thread: Option<JoinHandle<Ended>>,
}

impl RunningJob {
    pub(super) fn new(record: JobRecord, watch: Arc<Watch>, thread: JoinHandle<Ended>) -> Self {
        Self { record, watch, thread: Some(thread) }
    }

    /// A job that needs no more work.
    pub(super) fn succeeded(record: &JobRecord) -> Result<Self> {
        let watch = Arc::new(Watch::new(record, mpsc::channel().0)?);
        drop(watch.clone().end_on_drop());
        Ok(Self { record: record.clone(), watch, thread: None })
    }

    /// The job's id, which `mrexec status` and `mrexec logs` take.
    pub fn id(&self) -> &JobId {
        self.record.id()
    }

    /// The job's record in the history.
    pub fn record(&self) -> &JobRecord {
        &self.record
    }

    /// How far the job is.
    pub fn status(&self) -> JobStatus {
        self.watch.catch_up();
        lock(&self.watch.fold).1.clone()
    }

    /// All that has happened to the job and all that will, until it ends. A slow reader does not hold
    /// the job up.
    pub fn events(&self) -> Events {
        Events { reader: self.record.journal().ok(), watch: self.watch.clone() }
    }

    /// Something that other threads can steer the job with.
    pub fn handle(&self) -> JobHandle {
        JobHandle(self.watch.clone())
    }

    /// Asks for the job to be killed. After [`wait`](Self::wait) it can be resumed.
    pub fn kill(&self) {
        self.handle().kill();
    }

    /// Waits until the job has ended, but no longer than `timeout`, and says whether it has.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let waited =
            self.watch.ended.wait_timeout_while(lock(&self.watch.pulse), timeout, |pulse| !pulse.ended);
        waited.unwrap_or_else(PoisonError::into_inner).0.ended
    }

    /// Waits until the job has ended and its processes are gone. If its output is `-`, prints it.
    pub fn wait(mut self) -> Result<JobStatus> {
        if let Some(thread) = self.thread.take() {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).deliver()?;
        }
        self.watch.catch_up();
        Ok(std::mem::take(&mut lock(&self.watch.fold).1))
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.kill();
        if let Some(Ok(ended)) = self.thread.take().map(JoinHandle::join) {
            ended.discard();
        }
    }
}

impl fmt::Debug for RunningJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RunningJob").field(self.id()).finish()
    }
}

/// Steers a job from any thread. It does nothing once the job has ended.
#[derive(Clone)]
pub struct JobHandle(Arc<Watch>);

impl JobHandle {
    /// Asks for the job to be killed.
    pub fn kill(&self) {
        let _ = self.0.notices.send(Notice::Kill);
    }

    /// Stops all tasks and their clocks, also of jobs that share its slots, and returns once they stand.
    pub fn pause(&self) {
        self.0.pause(true);
    }

    /// Lets them go on.
    pub fn unpause(&self) {
        self.0.pause(false);
    }
}

/// A job's journal as it grows. `next` blocks until there is an entry or the job has ended.
pub struct Events {
    reader: Option<Reader>,
    watch: Arc<Watch>,
}

impl Iterator for Events {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let before = *lock(&self.watch.pulse);
            match self.reader.as_mut()?.next() {
                None if !before.ended => {
                    drop(self.watch.grew.wait_while(lock(&self.watch.pulse), |pulse| *pulse == before));
                }
                entry => return entry?.ok(),
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Pulse {
    writes: u64,
    ended: bool,
}

/// What a job's threads share with those who watch it. Watchers read the journal's file, so that the
/// scheduler never works for them.
pub(super) struct Watch {
    pulse: Mutex<Pulse>,
    grew: Condvar,
    ended: Condvar,
    fold: Mutex<(Reader, JobStatus)>,
    notices: Sender<Notice>,
    pool: Mutex<Weak<Pool>>,
    paused: AtomicBool,
}

impl Watch {
    pub fn new(record: &JobRecord, notices: Sender<Notice>) -> Result<Self> {
        let reader = record.journal().context("read", record.journal_path())?;
        Ok(Self {
            pulse: Mutex::default(),
            grew: Condvar::new(),
            ended: Condvar::new(),
            fold: Mutex::new((reader, JobStatus::default())),
            notices,
            pool: Mutex::default(),
            paused: AtomicBool::new(false),
        })
    }

    pub fn journal_grew(&self) {
        lock(&self.pulse).writes += 1;
        self.grew.notify_all();
    }

    pub fn catch_up(&self) {
        let (reader, status) = &mut *lock(&self.fold);
        reader.map_while(Result::ok).for_each(|entry| status.apply(&entry));
    }

    pub fn elapsed_ms(&self) -> u64 {
        self.catch_up();
        lock(&self.fold).1.elapsed_ms(crate::journal::now())
    }

    pub fn runs_on(&self, pool: &Arc<Pool>) {
        *lock(&self.pool) = Arc::downgrade(pool);
        if self.paused.load(Ordering::SeqCst) {
            pool.pause(true);
        }
    }

    pub fn pause(&self, paused: bool) {
        let pool = lock(&self.pool);
        if self.paused.swap(paused, Ordering::SeqCst) != paused {
            pool.upgrade().inspect(|pool| pool.pause(paused));
        }
    }

    /// Lets go of the pool, which other jobs may still be using.
    pub fn leaves_pool(&self) {
        self.pause(false);
        *lock(&self.pool) = Weak::new();
    }

    /// Wakes all who wait for the job, even if its thread panics.
    pub fn end_on_drop(self: Arc<Self>) -> impl Drop {
        struct Guard(Arc<Watch>);

        impl Drop for Guard {
            fn drop(&mut self) {
                lock(&self.0.pulse).ended = true;
                self.0.grew.notify_all();
                self.0.ended.notify_all();
            }
        }

        Guard(self)
    }
}
