//! The engine's errors. Each carries a [`Cause`]; an error without one came from the job's code.

use std::fmt::Display;
use std::io;
use std::path::Path;

use bytesize::ByteSize;
use mrexec_shared::{ByteString, Cause};

use crate::task::LARGEST_MAX_RECORD;

pub(crate) fn system(action: impl Display, error: impl Display) -> anyhow::Error {
    Cause::System(format!("cannot {action}: {error}")).into()
}

pub(crate) fn writing(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Cause::DiskFull(path.into()).into(),
        _ => system(format_args!("write {}", ByteString::from(path)), error),
    }
}

pub(crate) fn refused(message: impl Display) -> anyhow::Error {
    Cause::Refused(message.to_string()).into()
}

#[cold]
pub(crate) fn too_long(record: impl Display, limit: usize) -> anyhow::Error {
    let set_by =
        if limit < LARGEST_MAX_RECORD { "that --max-record and --memory set" } else { "of any record" };
    refused(format_args!("{record} is longer than {}, the limit {set_by}", ByteSize(limit as u64)))
}

/// Whether an error says something about this process rather than about the file it was opening.
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}

pub(crate) fn cause_of(error: &anyhow::Error) -> Cause {
    error.downcast_ref().cloned().unwrap_or_else(|| Cause::Error(shortened(format!("{error:#}"))))
}

/// Users' messages go into the journal and onto one screen.
pub(crate) fn shortened(mut message: String) -> String {
    const MOST: usize = 1000;
    if message.len() > MOST {
        message.truncate(message.floor_char_boundary(MOST));
        message.push_str("...");
    }
    message
}
