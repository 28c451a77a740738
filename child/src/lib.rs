//! What runs inside an mrexec task. Programs use it through the `mrexec` crate.
//!
//! A record's way: [`input`] cuts files into batches, a [`Program`] maps them into the [`shuffle`],
//! and reduces what comes out of that into a [`part`]. [`line_job`] is the program for commands.

mod blocks;
mod codec;
pub mod command;
mod disk;
mod fault;
mod framing;
pub mod input;
pub mod keys;
pub mod line_job;
pub mod part;
mod program;
pub mod scan;
pub mod shuffle;
pub mod span;
mod sys;
mod task;
mod typed;
pub mod varint;

/// What a job's author needs; `mrexec` has all of it at its root.
pub mod api {
    pub use anyhow::Result;

    pub use crate::jobs;
    pub use crate::typed::{
        ByteLines, Combiner, Context, Count, Csv, CsvRow, Datum, Emitter, Files, Format, Job, JobFn,
        JsonLines, Key, Lines, MapOnly, Mapper, Max, Min, NoCombiner, Number, Output, Records, Reducer,
        Rewindable, Row, Rows, Source, Sum, Text, Typed, Value, Values, byte_lines, csv, files, json_lines,
        lines, records,
    };

    /// The steps of writing a job. Each offers only what can come next.
    ///
    /// [`lines`] and its kin give an [`Input`](steps::Input). Its `shuffle` gives a
    /// [`Shuffle`](steps::Shuffle), whose `map` gives a [`Mapped`](steps::Mapped), whose `reduce` gives
    /// the job's [`Stages`](steps::Stages).
    pub mod steps {
        pub use crate::typed::{Folded, Input, Mapped, Shuffle, Stages, Streamed};
    }
}

pub use program::{Jobs, Program, log_events};
pub use task::{Assignment, Attempt, Host, run_task};
pub use typed::Shape;
