//! Puts a replayed task, or just its command, under a tool such as gdb, valgrind or strace.

use std::env;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, IntoRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, Command, Stdio};

use mrexec_child::{Assignment, Host, Jobs, run_task};
use mrexec_shared::beacon::Beacon;
use mrexec_shared::cause::Role;
use mrexec_shared::task::TaskReport;
use mrexec_shared::{ByteString, Cause, wire};

use super::{Entry, own_binary, worker};

/// They tell a wrapped command's script which descriptors are the user's own streams.
const STDOUT_VARIABLE: &str = "MREXEC_REPLAY_STDOUT";
const STDERR_VARIABLE: &str = "MREXEC_REPLAY_STDERR";

fn is_gdb(wrapper: &[ByteString]) -> bool {
    wrapper.first().is_some_and(|program| program.ends_with(b"gdb"))
}

/// The words that go before a program and its arguments.
fn prefix(wrapper: &[ByteString]) -> Vec<ByteString> {
    let needs_args = is_gdb(wrapper) && !wrapper.iter().any(|word| word.ends_with(b"-args"));
    wrapper.iter().cloned().chain(needs_args.then(|| "--args".into())).collect()
}

/// The words as one line for a shell.
pub fn quoted(words: &[ByteString]) -> io::Result<Vec<u8>> {
    shlex::bytes::try_join(words.iter().map(|word| &**word)).map_err(io::Error::other)
}

/// A bash script to run in place of the command `words`. What the wrapper and the command print goes
/// to the user rather than to the task.
pub fn script(wrapper: &[ByteString], words: &[ByteString]) -> io::Result<Vec<u8>> {
    let prefix = prefix(wrapper);
    let (tool, rest) = (quoted(&prefix[..1])?, quoted(&[&prefix[1..], words].concat())?);
    let streams = format!("exec >&${STDOUT_VARIABLE} 2>&${STDERR_VARIABLE}\n");
    // gdb reads its commands from standard input, so the records wait in a file for each `run`.
    let (before, options): (&str, &str) = match is_gdb(wrapper) {
        true => (
            "cat >\"$TMPDIR/records\"\nif (: </dev/tty) 2>/dev/null; then exec </dev/tty; fi\n",
            r#" -iex "set exec-wrapper sh -c 'exec \"\$0\" \"\$@\" <\"\$TMPDIR/records\"'" "#,
        ),
        false => ("", " "),
    };
    Ok([streams.as_bytes(), before.as_bytes(), b"exec ", &tool, options.as_bytes(), &rest, b"\n"].concat())
}

/// Lets the worker's commands inherit its standard output and error, for [`script`].
pub(super) fn pass_streams_on() {
    for (name, stream) in [(STDOUT_VARIABLE, io::stdout().as_fd()), (STDERR_VARIABLE, io::stderr().as_fd())] {
        if let Ok(copy) = nix::unistd::dup(stream) {
            // SAFETY: a new worker has one thread.
            unsafe { env::set_var(name, copy.into_raw_fd().to_string()) };
        }
    }
}

/// Runs the task in a new process of the job's binary, under `wrapper`.
pub(super) fn run_under(wrapper: &[ByteString], assignment: &Assignment) -> Result<TaskReport, Cause> {
    let system = |error: io::Error| Cause::System(format!("cannot hand the task to {}: {error}", wrapper[0]));
    let orders = assignment.temp_dir.join("assignment");
    fs::write(&orders, wire::encode(assignment)).map_err(system)?;
    let (prefix, binary) = (prefix(wrapper), own_binary());
    // The link serves when the file has been replaced, but debuggers find more beside the real path.
    let link = format!("/proc/{}/exe", process::id());
    let program = fs::read_link(&link).ok().filter(|path| path.exists()).unwrap_or_else(|| link.into());
    let status = Command::new(prefix[0].as_os_str())
        .args(prefix[1..].iter().map(ByteString::as_os_str))
        .arg(program)
        .args(binary.args.iter().map(ByteString::as_os_str))
        .env(Entry::VARIABLE, Entry::Wrapped(orders.clone()).value())
        .stdin(File::open("/dev/tty").map_or_else(|_| Stdio::null(), Stdio::from))
        .status()
        .map_err(|error| Cause::NotStarted {
            role: Role::Task,
            message: format!("{}: {error}", wrapper[0]),
        })?;
    match (fs::read(orders.with_extension("result")), status.signal()) {
        (Ok(result), _) => wire::decode(&result).map_err(system)?,
        (Err(_), Some(signal)) => Err(Cause::Signal { role: Role::Task, signal }),
        (Err(_), None) => Err(Cause::Error(format!("{} ended before the task had finished", wrapper[0]))),
    }
}

/// The process that [`run_under`] starts.
pub(super) fn run_inside(jobs: &Jobs, orders: &Path) -> io::Result<()> {
    super::signals::reset()?;
    mrexec_child::log_events();
    let assignment = wire::decode(&fs::read(orders)?)?;
    let host = Host { beacon: &Beacon::default(), progress: &|_| {}, log: &worker::print, own_process: true };
    fs::write(orders.with_extension("result"), wire::encode(&run_task(jobs, &assignment, host)))
}
