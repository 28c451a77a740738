//! The signal handlers of keepers and workers. The runner, which may be a guest, has none.

use std::ffi::{CString, OsStr, OsString, c_int};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, iter};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::prctl;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::unistd::{Pid, pipe2};

use super::{ENTRY_ARGS, Entry, survivors};

/// A keeper must outlive these, to clean up after the processes that they end.
const ENDINGS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

fn set(signal: Signal, handler: SigHandler) {
    let action = SigAction::new(handler, SaFlags::SA_RESTART | SaFlags::SA_NOCLDSTOP, SigSet::empty());
    // SAFETY: the handlers in this file make only calls that are safe in a handler.
    let _ = unsafe { sigaction(signal, &action) };
}

/// Gives this process the signals of a new Rust program, whatever the host blocked or ignored.
pub fn reset() -> nix::Result<()> {
    for signal in Signal::iterator() {
        match signal {
            // Rust's own handlers tell a stack overflow from other faults.
            Signal::SIGSEGV | Signal::SIGBUS => {}
            Signal::SIGPIPE => set(signal, SigHandler::SigIgn),
            _ => set(signal, SigHandler::SigDfl),
        }
    }
    SigSet::empty().thread_set_mask()
}

/// A pipe that becomes readable when a keeper's child ends, or its parent does.
///
/// Unlike a signalfd, it works when the host has other threads, as a test harness does.
pub struct Bell {
    reader: OwnedFd,
    writer: &'static OwnedFd,
}

static BELL: OnceLock<OwnedFd> = OnceLock::new();

extern "C" fn ring(_: c_int) {
    let errno = Errno::last_raw();
    let _ = BELL.get().map(|writer| nix::unistd::write(writer, &[0]));
    Errno::set_raw(errno);
}

impl Bell {
    /// From here on, this process also ignores the signals that ask it to end.
    pub fn install() -> nix::Result<Self> {
        let (reader, writer) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let writer = BELL.get_or_init(|| writer);
        set(Signal::SIGCHLD, SigHandler::Handler(ring));
        ENDINGS.into_iter().for_each(|signal| set(signal, SigHandler::SigIgn));
        // It also rings when the runner's thread ends, so the keeper checks who its parent is.
        prctl::set_pdeathsig(Signal::SIGCHLD)?;
        Ok(Self { reader, writer })
    }

    pub fn silence(&self) {
        let _ = nix::unistd::read(&self.reader, &mut [0; 64]);
    }

    pub fn fds(&self) -> [BorrowedFd<'_>; 2] {
        [self.reader.as_fd(), self.writer.as_fd()]
    }
}

/// How a worker turns itself into a sweeper when its keeper dies.
///
/// An `exec` ends the task's threads and keeps its children. Unlike a watching thread it costs an
/// attempt nothing, and SIGCONT reaches even a worker that is stopped.
pub struct Fallback {
    keeper: Pid,
    /// The addresses of C strings that are never freed, each list ending in null.
    args: Vec<usize>,
    environment: Vec<usize>,
}

/// The fallback, and the worker that it is for.
static ARMED: OnceLock<(&Fallback, Pid)> = OnceLock::new();

extern "C" fn sweep_if_orphaned(_: c_int) {
    // A fork of the worker has this handler too, and another parent.
    if let Some(&(Fallback { keeper, args, environment }, worker)) = ARMED.get()
        && Pid::parent() != *keeper
        && Pid::this() == worker
    {
        // SAFETY: see the fields of `Fallback`.
        unsafe {
            libc::execve(c"/proc/self/exe".as_ptr(), args.as_ptr().cast(), environment.as_ptr().cast());
            libc::_exit(1);
        }
    }
}

extern "C" fn carry_on(_: c_int) {}

fn variable(name: impl AsRef<OsStr>, value: OsString) -> CString {
    CString::new([name.as_ref().as_bytes(), b"=", value.as_bytes()].concat()).unwrap_or_default()
}

fn leaked_list(strings: impl Iterator<Item = CString>) -> Vec<usize> {
    strings.map(|string| string.into_raw() as usize).chain([0]).collect()
}

impl Fallback {
    pub fn prepare(temp_folder: &Path) -> &'static Self {
        let args = leaked_list(iter::once("mr-sweeper").chain(ENTRY_ARGS).flat_map(CString::new));
        // Without the mark, the runner's own search for survivors leaves the sweeper to finish.
        let unmarked = env::vars_os().filter(|(name, _)| name != survivors::VARIABLE);
        let entry = variable(Entry::VARIABLE, Entry::Sweeper(temp_folder.into()).value());
        let environment = leaked_list(unmarked.map(|(name, value)| variable(name, value)).chain([entry]));
        Box::leak(Box::new(Self { keeper: Pid::this(), args, environment }))
    }

    /// Gives a new worker its signals. Under a debugger, Ctrl-C is not meant for the worker.
    pub fn arm(&'static self, survive_ctrl_c: bool) {
        for signal in ENDINGS.into_iter().chain([Signal::SIGCHLD]) {
            let spared = survive_ctrl_c && signal == Signal::SIGINT;
            set(signal, if spared { SigHandler::Handler(carry_on) } else { SigHandler::SigDfl });
        }
        ARMED.get_or_init(|| (self, Pid::this()));
        set(Signal::SIGCONT, SigHandler::Handler(sweep_if_orphaned));
        // The thread that forked us ends only with the keeper.
        let _ = prctl::set_pdeathsig(Signal::SIGCONT);
        sweep_if_orphaned(0);
    }
}
