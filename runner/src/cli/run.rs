//! Running a job in the foreground: watch it, stop it on a signal, and say how it ended.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio, Termination};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, raise};

use super::detach::{self, Caller};
use super::options::WatchOptions;
use super::progress::Display;
use super::signals::{Caught, STOPS};
use super::terminal::{self, FAILED, REFUSED, Stream, say};
use super::{CommonOptions, dry_run, report, status};
use crate::history::JobRecord;
use crate::journal::event::{Entry, Millis};
use crate::settings::Placement;
use crate::view::{self, JobState, JobStatus, JobWatcher};
use crate::{ByteString, JobBuilder, RunningJob, web};

/// How often a display is redrawn and signals are looked at. The job's end is seen at once.
pub const TICK: Duration = Duration::from_millis(100);

/// How [`run_with_progress`] ended. `main` can return it.
#[derive(Debug)]
#[must_use]
pub struct Outcome {
    /// 0 for success, 1 if the job failed, 2 if it was refused, 128+N if signal N stopped it.
    pub exit_code: ExitCode,
    /// The job's last status, unless it was refused, detached or only planned.
    pub status: Option<JobStatus>,
}

impl Outcome {
    /// Whether the job ran here and its output is committed.
    pub fn succeeded(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.state == JobState::Succeeded)
    }
}

impl From<ExitCode> for Outcome {
    fn from(exit_code: ExitCode) -> Self {
        Self { exit_code, status: None }
    }
}

impl Termination for Outcome {
    fn report(self) -> ExitCode {
        self.exit_code
    }
}

/// Applies `options` to a job and runs it as `mrexec submit` does, with progress bars, a summary or
/// a failure report on standard error.
///
/// While the job runs, SIGINT, SIGTERM, SIGHUP and SIGUSR1 stop it so that it can be resumed; the
/// program's own handlers are put back afterwards. `--detach` starts the program anew, with the same
/// arguments, so whatever it does before this call happens twice.
pub fn run_with_progress(job: JobBuilder, options: &CommonOptions) -> Outcome {
    run(options.apply(job), &options.run.watch)
}

pub(super) fn run(job: JobBuilder, options: &WatchOptions) -> Outcome {
    try_run(job, options).unwrap_or_else(|error| refuse(&error, options).into())
}

/// Tells the user, and the command of `--notify`, why a job did not start.
pub(super) fn refuse(error: &anyhow::Error, options: &WatchOptions) -> ExitCode {
    let code = terminal::give_up(error);
    if let Some(command) = options.notify.as_ref().filter(|_| !options.dry_run) {
        notify(command, None, REFUSED, &format!("{error:#}"));
    }
    code
}

fn try_run(job: JobBuilder, options: &WatchOptions) -> Result<Outcome> {
    if options.dry_run {
        dry_run::print(&job.plan()?, options.json)?;
        return Ok(ExitCode::SUCCESS.into());
    }
    check_standard_output(*job.spec().output.path == *b"-", options)?;
    if let Some(code) = detach::hand_over(options)? {
        return Ok(code.into());
    }
    let on_slurm = matches!(job.spec().settings.placement, Placement::Slurm(_));
    let events = options.events.as_deref().map(EventStream::open).transpose()?;
    let server = options.ui.then(|| web::Server::bind(0)).transpose()?;
    let caller = options.detach.then(Caller::set_aside).transpose()?;

    let began = view::now();
    let display = (!options.quiet && !options.detach).then(Display::new);
    // Slurm's warning of the end must not kill a resume that is still checking its files.
    let mut signals = Caught::new(on_slurm.then_some(Signal::SIGUSR1));
    let running = job.submit()?;
    // Local tasks pause by themselves when they see their runner stopped.
    signals.add(STOPS.into_iter().chain(on_slurm.then_some(Signal::SIGTSTP)));
    let url = server.as_ref().map(|server| server.job_url(running.id()));
    let _serving = server.map(web::Server::serve_in_background);
    match (caller, url) {
        (Some(caller), url) => caller.release(running.id(), url.as_deref()),
        (None, Some(url)) => say(format_args!("tracking URL: {url}")),
        (None, None) => {}
    }

    let record = running.record().clone();
    let watcher = watch(&running, &signals, display, events);
    let signal = signals.stop();
    // From here on a signal may end us, as it should while `--output -` prints to a pager.
    drop(signals);
    let (status, code, error) = match running.wait() {
        Ok(status) => (Some(status), 0, None),
        Err(error) => {
            let code = match signal {
                Some(signal) => 128 + signal as u8,
                None if error.is_refusal() => REFUSED,
                None => FAILED,
            };
            (last_status(watcher, &record), code, Some(error.to_string()))
        }
    };
    conclude(status.as_ref(), &record, error.as_deref(), began, options);
    if let Some(command) = &options.notify {
        notify(command, status.as_ref(), code, error.as_deref().unwrap_or_default());
    }
    if on_slurm && signal == Some(Signal::SIGUSR1) && error.is_some() {
        crate::slurm::requeue()
            .unwrap_or_else(|error| terminal::warn(format_args!("cannot requeue: {error}")));
    }
    Ok(Outcome { exit_code: code.into(), status })
}

fn check_standard_output(prints_result: bool, options: &WatchOptions) -> Result<()> {
    let users = [
        ("--output -", prints_result),
        ("--events -", options.events.as_deref() == Some(Path::new("-"))),
        ("--json", options.json),
        ("--detach", options.detach),
    ];
    let users: Vec<_> = users.into_iter().filter_map(|(name, given)| given.then_some(name)).collect();
    ensure!(users.len() < 2, "{} would share standard output", users.join(" and "));
    Ok(())
}

/// Returns when the job has ended. Trouble with watching it is no reason to stop it.
fn watch(
    job: &RunningJob,
    signals: &Caught,
    mut display: Option<Display>,
    mut events: Option<EventStream>,
) -> Option<JobWatcher> {
    let wanted = display.is_some() || events.is_some();
    let mut watcher = wanted.then(|| JobWatcher::unread(job.record().clone()).ok()).flatten();
    let mut killed = false;
    loop {
        let ended = job.wait_timeout(TICK);
        if signals.stop().is_some() && !std::mem::replace(&mut killed, true) {
            job.kill();
        }
        if signals.take_suspend() {
            job.handle().pause();
            let _ = raise(Signal::SIGSTOP);
            job.handle().unpause();
        }
        if let Some(watcher) = &mut watcher {
            let _ = watcher.refresh(|entry| {
                events.iter_mut().for_each(|events| events.write(entry));
                display.iter_mut().for_each(|display| display.notice(entry));
            });
            events.iter_mut().for_each(EventStream::flush);
            display.iter_mut().for_each(|display| display.show(watcher.status()));
        }
        if ended {
            return watcher;
        }
    }
}

fn last_status(watcher: Option<JobWatcher>, record: &JobRecord) -> Option<JobStatus> {
    let mut watcher = watcher.or_else(|| JobWatcher::unread(record.clone()).ok())?;
    watcher.refresh(|_| {}).ok()?;
    Some(watcher.into_status())
}

fn conclude(
    status: Option<&JobStatus>,
    record: &JobRecord,
    error: Option<&str>,
    began: Millis,
    options: &WatchOptions,
) {
    // The journal may lack the error: its disk may be full, or printing the result may have failed.
    let on_record = status.is_some_and(|status| matches!(status.state, JobState::Failed | JobState::Killed));
    if let Some(error) = error.filter(|_| !on_record) {
        terminal::complain(error);
    }
    let Some(status) = status else { return };
    if !options.quiet || status.state != JobState::Succeeded {
        match status.state == JobState::Succeeded && status.ended_before(began) {
            true => say(format_args!("job {} has already succeeded; nothing was run", status.id)),
            false => say(report::ending(status, record, Stream::Stderr).trim_end()),
        }
    }
    if options.json
        && let Err(error) = status::print_json(status, record)
    {
        terminal::give_up(&error.into());
    }
}

fn notify(command: &OsStr, status: Option<&JobStatus>, exit_code: u8, error: &str) {
    let mut shell = Command::new("bash");
    shell.arg("-c").arg(command).stdin(Stdio::null()).stdout(io::stderr());
    shell.env("MREXEC_STATE", status.map_or("refused".into(), |status| status.state.to_string()));
    shell.env("MREXEC_EXIT_STATUS", exit_code.to_string()).env("MREXEC_ERROR", error);
    if let Some(status) = status {
        shell.env("MREXEC_JOB", &status.id.0).env("MREXEC_NAME", &status.spec.name);
        shell.env("MREXEC_OUTPUT", status.spec.output.path.as_os_str());
    }
    match shell.status() {
        Ok(ended) if ended.success() => {}
        Ok(ended) => terminal::warn(format_args!("the --notify command failed: {ended}")),
        Err(error) => terminal::warn(format_args!("cannot run the --notify command: {error}")),
    }
}

/// The target of `--events`, until writing to it fails.
struct EventStream(Option<BufWriter<Box<dyn Write>>>);

impl EventStream {
    fn open(path: &Path) -> Result<Self> {
        let target: Box<dyn Write> = if path == Path::new("-") {
            Box::new(io::stdout())
        } else {
            // The later jobs of a chain add to the file that its first began.
            static BEGUN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
            let is_new = crate::keeper::lock(&BEGUN).insert(path.into());
            let file = if is_new {
                File::create(path)
            } else {
                File::options().create(true).append(true).open(path)
            };
            Box::new(file.with_context(|| format!("cannot write {}", ByteString::from(path)))?)
        };
        Ok(Self(Some(BufWriter::new(target))))
    }

    fn write(&mut self, entry: &Entry) {
        self.attempt(|out| terminal::write_json_line(out, entry));
    }

    fn flush(&mut self) {
        self.attempt(Write::flush);
    }

    fn attempt(&mut self, step: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> io::Result<()>) {
        if let Some(Err(error)) = self.0.as_mut().map(step) {
            self.0 = None;
            if error.kind() != io::ErrorKind::BrokenPipe {
                terminal::warn(format_args!("cannot write to the --events file: {error}"));
            }
        }
    }
}
