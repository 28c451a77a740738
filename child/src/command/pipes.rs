//! Feeds a running command and drains it from one thread, so that neither side can block the other.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use mrexec_shared::sys::{cpu_ticks, pids_in, read_proc, stat_fields};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

use super::pace::{Pace, Pipe};
use super::reporter::Reporter;
use super::shell::{self, Judge};
use super::{Command, Emit, Filter};
use crate::task::Attempt;
use crate::{fault, sys};

const FIRST_BUFFER: usize = 16 << 10;
/// Larger pipes mean fewer switches between processes, but spend a budget that all of a user's share.
const LARGE_PIPE: usize = 256 << 10;
/// How often a command whose pipes stay open is checked for having exited.
const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// How long processes that a command left holding its output may be idle before they count as leaks.
const LEAK_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Running<'a> {
    attempt: &'a Attempt<'a>,
    child: Child,
    judge: Judge,
    stdin: Option<File>,
    stdout: Option<File>,
    stderr: Option<File>,
    /// The reading end of the input pipe, once all input is in it, to see the command take the rest.
    draining: Option<File>,
    unread: usize,
    buffer: Vec<u8>,
    pace: Pace,
    reporter: Reporter,
    last_check: Instant,
    exited: Option<Exited>,
}

struct Exited {
    /// When the processes left behind last did something, and their CPU time then.
    last_activity: Instant,
    cpu_ticks: u64,
}

impl<'a> Running<'a> {
    pub fn start(attempt: &'a Attempt<'a>, command: Command) -> Result<Self> {
        let (mut child, judge) = shell::start(attempt, command)?;
        let pipe = |end: Option<OwnedFd>| {
            let end = end.expect("all three streams are piped");
            fcntl(&end, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))
                .map_err(|error| fault::system("set up a pipe", error))?;
            anyhow::Ok(Some(File::from(end)))
        };
        Ok(Self {
            attempt,
            stdin: pipe(child.stdin.take().map(Into::into))?,
            stdout: pipe(child.stdout.take().map(Into::into))?,
            stderr: pipe(child.stderr.take().map(Into::into))?,
            child,
            judge,
            draining: None,
            unread: 0,
            buffer: vec![0; FIRST_BUFFER],
            pace: Pace::default(),
            reporter: Reporter::default(),
            last_check: Instant::now(),
            exited: None,
        })
    }

    /// The first sign of much data makes the pipes and the buffer large.
    fn enlarge(&mut self) {
        if self.buffer.len() < LARGE_PIPE {
            self.buffer = vec![0; LARGE_PIPE];
            for pipe in [&self.stdin, &self.stdout].into_iter().flatten() {
                let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(LARGE_PIPE as i32));
            }
        }
    }

    /// Waits until a pipe is ready or a check is due, and takes what the command has written.
    fn pump(&mut self, emit: Emit) -> Result<()> {
        let (start, nap) =
            (Instant::now(), self.pace.nap(|| [&self.stdin, &self.stdout, &self.stderr].map(capacity)));
        if !nap.is_zero() {
            // A pipe that closes still ends this wait at once.
            self.wait(PollFlags::empty(), nap)?;
        }
        let [output, errors] = self.wait(PollFlags::POLLIN | PollFlags::POLLOUT, CHECK_PERIOD)?;
        self.pace.note_wait(start.elapsed());
        if errors {
            let len = self.read_errors()?;
            self.pace.note_bytes(Pipe::Errors, len);
        }
        if output {
            self.read_output(emit)?;
        }
        if self.last_check.elapsed() >= CHECK_PERIOD { self.check() } else { Ok(()) }
    }

    /// Whether standard output and standard error are ready.
    fn wait(&self, events: PollFlags, longest: Duration) -> Result<[bool; 2]> {
        let open = [&self.stdout, &self.stderr, &self.stdin].into_iter().flatten();
        let mut polled: Vec<_> = open.map(|pipe| PollFd::new(pipe.as_fd(), events)).collect();
        match poll(&mut polled, PollTimeout::try_from(longest)?) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(self.broken(error.into())),
        }
        let mut ready = polled.iter().map(|pipe| pipe.any() == Some(true));
        Ok([&self.stdout, &self.stderr].map(|pipe| pipe.is_some() && ready.next() == Some(true)))
    }

    fn broken(&self, error: io::Error) -> anyhow::Error {
        fault::system(format_args!("talk to the {}", self.judge.command().role), error)
    }

    fn read_output(&mut self, emit: Emit) -> Result<()> {
        let len = read(&mut self.stdout, &mut self.buffer).map_err(|error| self.broken(error))?;
        self.pace.note_bytes(Pipe::Output, len);
        if len > 0 {
            self.attempt.tick()?;
            emit(&self.buffer[..len])?;
            if let Some(exited) = &mut self.exited {
                exited.last_activity = Instant::now();
            }
        }
        if len == self.buffer.len() {
            self.enlarge();
        }
        Ok(())
    }

    fn read_errors(&mut self) -> Result<usize> {
        let len = read(&mut self.stderr, &mut self.buffer).map_err(|error| self.broken(error))?;
        self.reporter.push(self.attempt, &self.judge.command().reporter_prefix, &self.buffer[..len]);
        Ok(len)
    }

    fn check(&mut self) -> Result<()> {
        self.last_check = Instant::now();
        self.attempt.check()?;
        self.attempt.send_status();
        if let Some(pipe) = self.stdin.as_ref().or(self.draining.as_ref()) {
            let unread = unread_bytes(pipe);
            if std::mem::replace(&mut self.unread, unread) > unread {
                self.attempt.tick()?;
            }
        }
        if self.exited.is_none()
            && let Some(status) = self.child.try_wait().map_err(|error| self.broken(error))?
        {
            self.conclude(status)?;
        }
        let Some(exited) = &mut self.exited else { return Ok(()) };
        let cpu_ticks = if self.attempt.has_own_process() { session_cpu_ticks() } else { 0 };
        let has_output = self.stdout.as_ref().is_some_and(|pipe| unread_bytes(pipe) > 0);
        if cpu_ticks != exited.cpu_ticks || has_output {
            *exited = Exited { last_activity: Instant::now(), cpu_ticks };
        }
        if self.stdout.is_some() && exited.last_activity.elapsed() >= LEAK_GRACE {
            let role = self.judge.command().role;
            self.attempt.log(
                format!("mrexec: the {role} exited and left an idle process holding its output\n").as_bytes(),
            );
            self.stdout = None;
        }
        if self.stdout.is_none() {
            self.drain_errors()?;
            (self.stdin, self.stderr) = (None, None);
        }
        Ok(())
    }

    /// Takes what is in the pipe now; a leaked process may never stop adding to it.
    fn drain_errors(&mut self) -> Result<()> {
        let mut left = self.stderr.as_ref().map_or(0, unread_bytes);
        while left > 0
            && let len @ 1.. = self.read_errors()?
        {
            left = left.saturating_sub(len);
        }
        Ok(())
    }

    fn conclude(&mut self, status: ExitStatus) -> Result<()> {
        self.exited = Some(Exited { last_activity: Instant::now(), cpu_ticks: 0 });
        let verdict = self.judge.verdict(status);
        if verdict.is_err() {
            self.drain_errors()?;
            self.reporter.finish(self.attempt, &self.judge.command().reporter_prefix);
        }
        Ok(verdict?)
    }

    /// Reads to the command's end and judges it.
    fn await_end(&mut self, emit: Emit) -> Result<()> {
        self.stdin = None;
        while self.stdout.is_some() || self.stderr.is_some() {
            self.pump(emit)?;
        }
        if self.exited.is_none() {
            let status = self.child.wait().map_err(|error| self.broken(error))?;
            self.conclude(status)?;
        }
        Ok(())
    }
}

impl Filter for Running<'_> {
    fn write(&mut self, mut bytes: &[u8], emit: Emit) -> Result<()> {
        while !bytes.is_empty()
            && let Some(stdin) = &mut self.stdin
        {
            match stdin.write(bytes).inspect(|&len| self.pace.note_bytes(Pipe::Input, len)) {
                Ok(len) if len == bytes.len() => return self.attempt.tick(),
                Ok(len) => {
                    bytes = &bytes[len..];
                    self.attempt.tick()?;
                    self.enlarge();
                }
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                // Judged now, so that a crash is known by the records that led to it.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return self.await_end(emit),
                Err(error) => return Err(self.broken(error)),
            }
            self.pump(emit)?;
        }
        Ok(())
    }

    fn finish(&mut self, emit: Emit) -> Result<()> {
        if let Some(stdin) = &self.stdin
            && unread_bytes(stdin) > 8 << 10
        {
            self.draining =
                sys::reopen(stdin, File::options().read(true).custom_flags(libc::O_NONBLOCK)).ok();
        }
        self.await_end(emit)?;
        self.reporter.finish(self.attempt, &self.judge.command().reporter_prefix);
        if self.attempt.has_own_process()
            && let Ok(usage) = getrusage(UsageWho::RUSAGE_CHILDREN)
        {
            let cpu = (usage.user_time() + usage.system_time()).num_milliseconds();
            self.attempt.update_report(|report| report.command_cpu_ms = cpu as u64);
        }
        Ok(())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if self.exited.is_none() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// Once a user's pipes have spent their budget, new ones hold only a few pages.
fn capacity(pipe: &Option<File>) -> usize {
    pipe.as_ref().and_then(|pipe| fcntl(pipe, FcntlArg::F_GETPIPE_SZ).ok()).unwrap_or(0) as usize
}

fn unread_bytes(pipe: &File) -> usize {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize
}

/// Reads what is there, and closes the pipe at its end.
fn read(pipe: &mut Option<File>, buffer: &mut [u8]) -> io::Result<usize> {
    match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(buffer)) {
        Ok(0) => {
            *pipe = None;
            Ok(0)
        }
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        result => result,
    }
}

/// The CPU time of the other processes in this one's session, which are all the attempt's.
fn session_cpu_ticks() -> u64 {
    let own = Pid::this();
    let stats = pids_in("/proc").filter(|&pid| pid != own).map(|pid| read_proc(format!("/proc/{pid}/stat")));
    let session = own.to_string();
    stats.filter(|stat| stat_fields(stat).nth(3) == Some(&session)).map(|stat| cpu_ticks(&stat)).sum()
}
