//! A keeper's life: the handshake, then one attempt after another until its runner goes.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use ipc_channel::ipc::{IpcOneShotServer, IpcSender};
use mrexec_child::Jobs;
use mrexec_shared::beacon::Beacon;
use mrexec_shared::task::JobContext;
use mrexec_shared::wire;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::prctl;
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};
use serde::de::DeserializeOwned;

use super::attempt::Rounding;
use super::protocol::{Console, Hello, Order, Packet, RELEASE, Setup, UmbilicalSender};
use super::signals::{self, Bell, Fallback};
use super::temp_dir::TempDir;
use super::worker;

/// What a keeper holds from one attempt to the next.
pub struct Keeper<'a> {
    pub jobs: &'a Jobs,
    pub setup: Setup,
    pub context: Arc<JobContext>,
    pub runner: Runner,
    pub umbilical: UmbilicalSender,
    pub beacon: &'static Beacon,
    pub fallback: &'static Fallback,
    /// What workers print, unless they print on the runner's streams.
    pub printed: Option<File>,
    pub wall: Rounding,
    pub cpu: Rounding,
}

/// The keeper's view of its parent.
pub struct Runner {
    pub pid: Pid,
    control: UnixStream,
    bell: Bell,
}

/// What a keeper woke up for.
pub struct Wakeup {
    pub order: bool,
    pub printed: bool,
}

pub fn serve(jobs: &Jobs, runner: u32) -> io::Result<()> {
    close_inherited_files();
    signals::reset()?;
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    dup2_stdin(File::open("/dev/null")?)?;
    let runner = Runner { pid: Pid::from_raw(runner as i32), control, bell: Bell::install()? };
    prctl::set_child_subreaper(true)?;
    // Not "mrexec", so that a kill by that name leaves the keeper to clean up.
    prctl::set_name(c"mr-keeper")?;
    // If memory runs out all the same, the kernel should take a task rather than the runner.
    let _ = fs::write("/proc/self/oom_score_adj", "500");

    let (server, name) = listen()?;
    wire::send(&runner.control, &Hello { release: RELEASE.into(), server: name })?;
    let Some(setup) = runner.next::<Setup>()? else { return Ok(()) };
    // The runner connected before it answered, so this does not wait.
    let (_, sender) = server.accept().map_err(io::Error::other)?;
    // A test harness has printed half a line, which each worker would print again.
    let _ = io::stdout().flush();
    mrexec_child::log_events();
    let mut temp_dir = TempDir::new(setup.temp_folder.as_path().into());
    let keeper = Keeper {
        jobs,
        context: worker::context(&setup, &temp_dir),
        printed: (setup.console == Console::Log).then(capture_printing).transpose()?,
        runner,
        umbilical: UmbilicalSender::new(sender),
        beacon: shared_beacon()?,
        fallback: Fallback::prepare(setup.temp_folder.as_path()),
        setup,
        wall: Rounding::default(),
        cpu: Rounding::default(),
    };
    while let Some(order) = keeper.runner.next()? {
        if let Order::Start(start) = order
            && keeper.umbilical.send(&keeper.run(*start, &mut temp_dir)).is_err()
        {
            break;
        }
    }
    Ok(())
}

impl Runner {
    /// End-of-file does not tell: a fork of the host may hold the socket open.
    pub fn is_gone(&self) -> bool {
        Pid::parent() != self.pid
    }

    /// Waits for a message; `None` if the runner has gone.
    fn next<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        while !self.is_gone() {
            if self.wait(None, None)?.order {
                return self.receive();
            }
        }
        Ok(None)
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        wire::receive(&self.control)
    }

    /// Waits for an order, for something printed, for the end of a process, or for the timeout.
    pub fn wait(&self, printed: Option<&File>, timeout: Option<Duration>) -> io::Result<Wakeup> {
        let [bell, _] = self.bell.fds();
        let mut fds = [bell, self.control.as_fd(), printed.map_or(bell, File::as_fd)]
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let timeout = PollTimeout::from(timeout.map(|timeout| timeout.as_micros().div_ceil(1000) as u16));
        while let Err(error) = poll(&mut fds, timeout) {
            if error != Errno::EINTR {
                return Err(error.into());
            }
        }
        let [rang, order, has_printed] = fds.map(|fd| fd.any().unwrap_or(true));
        if rang {
            self.bell.silence();
        }
        Ok(Wakeup { order, printed: has_printed && printed.is_some() })
    }

    /// The files that a worker must not keep.
    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.bell.fds().into_iter().chain([self.control.as_fd()])
    }
}

/// Closes what the host let slip through `exec`, so that no task holds its pipes or locks.
pub fn close_inherited_files() {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for fd in entries.filter_map(|entry| entry.file_name().to_str()?.parse::<RawFd>().ok()) {
        // SAFETY: whatever Rust code in this process has opened is close-on-exec, and stays open.
        unsafe {
            if fd > 2 && libc::fcntl(fd, libc::F_GETFD) == 0 {
                libc::close(fd);
            }
        }
    }
}

/// Makes the one-shot server. ipc-channel puts it under `TMPDIR`, which is often too long for a
/// socket's address, or on a disk that is full.
fn listen() -> io::Result<(IpcOneShotServer<IpcSender<Packet>>, String)> {
    let own = env::var_os("TMPDIR");
    let set = |dir: Option<&std::ffi::OsStr>| {
        // SAFETY: as in `enter_if_child`, no other thread reads the environment.
        unsafe { dir.map_or_else(|| env::remove_var("TMPDIR"), |dir| env::set_var("TMPDIR", dir)) }
    };
    let server = ["/dev/shm", "/tmp", "/var/tmp"].into_iter().find_map(|dir| {
        set(Some(dir.as_ref()));
        IpcOneShotServer::new().ok()
    });
    set(own.as_deref());
    server.map_or_else(IpcOneShotServer::new, Ok)
}

/// Points standard output and error at a pipe, for workers to inherit, and returns its other end.
fn capture_printing() -> io::Result<File> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    dup2_stdout(&writer)?;
    dup2_stderr(&writer)?;
    Ok(OwnedFd::from(reader).into())
}

fn shared_beacon() -> io::Result<&'static Beacon> {
    const LEN: NonZeroUsize = NonZeroUsize::new(size_of::<Beacon>()).unwrap();
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    // SAFETY: the mapping is new, aligned and never unmapped, and all zeros is a valid beacon.
    Ok(unsafe { mmap_anonymous(None, LEN, access, MapFlags::MAP_SHARED)?.cast().as_ref() })
}
