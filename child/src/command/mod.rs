//! A user's command as a filter: bytes in, bytes out, reports on stderr, and a verdict on its end.

mod pace;
mod pipes;
mod reporter;
mod shell;

use std::ffi::OsString;

use anyhow::Result;
use mrexec_shared::cause::Role;

use self::pipes::Running;
pub use self::reporter::{Report, parse_report};
pub use self::shell::plain_words;
use crate::task::Attempt;

/// Takes a filter's output, in pieces of any size.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Code that turns bytes into bytes. It gets `write` any number of times, then `finish` once.
pub trait Filter {
    /// Takes whole records with their ends, or any bytes of a whole file.
    fn write(&mut self, bytes: &[u8], emit: Emit) -> Result<()>;

    /// Ends the input. An error fails the attempt.
    fn finish(&mut self, emit: Emit) -> Result<()>;
}

/// What to run.
#[derive(Clone, Debug)]
pub enum Invocation {
    /// A command line: run directly if it is plain words, else under bash.
    Line(OsString),
    /// A program and its arguments.
    Words(Vec<OsString>),
}

/// Which exit statuses besides 0 count as success. A signal never does.
#[derive(Clone, Debug)]
pub enum Accept {
    /// These.
    Codes(Vec<i32>),
    /// All.
    Any,
}

/// A command, and how to judge it.
#[derive(Clone, Debug)]
pub struct Command {
    /// What it is to the job.
    pub role: Role,
    /// What to run.
    pub invocation: Invocation,
    /// Variables on top of the attempt's; the spec's `env` wins over them.
    pub env: Vec<(OsString, OsString)>,
    /// Statuses that are no failure.
    pub accept: Accept,
    /// What starts a report on stderr.
    pub reporter_prefix: String,
}

impl Command {
    /// A command that must exit with 0.
    pub fn new(role: Role, invocation: Invocation) -> Self {
        Self {
            role,
            invocation,
            env: Vec::new(),
            accept: Accept::Codes(Vec::new()),
            reporter_prefix: "reporter:".into(),
        }
    }

    /// Starts the command.
    pub fn start<'a>(self, attempt: &'a Attempt<'a>) -> Result<Box<dyn Filter + 'a>> {
        Ok(Box::new(Running::start(attempt, self)?))
    }
}
