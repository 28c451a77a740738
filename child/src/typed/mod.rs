//! Jobs written in Rust. Their closures are compiled into the record loops, and reach the engine as
//! one [`Program`](crate::Program).

mod builder;
mod combiners;
mod containers;
mod context;
mod datum;
mod emitter;
pub(crate) mod file;
mod fingerprint;
mod job;
mod mapper;
mod numbers;
mod output;
mod reducer;
mod row;
mod sources;
mod stages;
mod table;
mod text;

pub use self::builder::{Folded, Input, Mapped, Shuffle, Streamed};
pub use self::combiners::{Combiner, Count, Max, Min, NoCombiner, Sum};
pub use self::context::Context;
pub use self::datum::{Datum, Key, Value};
pub use self::emitter::Emitter;
pub use self::job::{Job, JobFn, Shape};
pub use self::mapper::{MapOnly, Mapper};
pub use self::output::{Format, Output, Rows, Typed};
pub use self::reducer::{Reducer, Rewindable, Values};
pub use self::row::Row;
pub use self::sources::{
    ByteLines, Csv, CsvRow, Files, JsonLines, Lines, Records, Source, byte_lines, csv, files, json_lines,
    lines, records,
};
pub use self::stages::Stages;
pub use self::text::{Number, Text};
