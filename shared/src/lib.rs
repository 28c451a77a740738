//! What mrexec's runner and its child processes agree on: ids, the job spec, messages and paths.
//!
//! Programs use these types through the `mrexec` crate.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!(
    "mrexec supports 64-bit Linux only: it needs /proc and subreapers to end all of a task's processes"
);

pub mod beacon;
pub mod byte_string;
pub mod cause;
pub mod counters;
pub mod fail_point;
pub mod heartbeat;
pub mod ids;
pub mod keys;
pub mod layout;
pub mod settings;
pub mod spec;
pub mod sys;
pub mod task;
pub mod wire;

pub use byte_string::ByteString;
pub use cause::Cause;
pub use counters::{Counters, Stats};
pub use ids::{AttemptId, JobId, TaskId, TaskKind};
