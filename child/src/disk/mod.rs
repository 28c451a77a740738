//! Keeps large files out of the page cache where filling it costs more than the disk does.
//!
//! A virtual machine that hands free memory back to its host pays for each page that it touches again,
//! often several times what its disk takes for the same bytes. Files are the same whichever way they go.

mod appender;
mod cold_range;
mod direct;

pub(crate) use self::appender::Appender;
pub(crate) use self::cold_range::{ColdRange, Fetcher, drop_cached};

/// Whole multiples of this are written, which lets the kernel cache them in large pages.
pub(crate) const WRITE_UNIT: usize = 256 << 10;
/// Writes are timed, and sent past the cache, in stretches of this many bytes.
const STRETCH: usize = 2 << 20;
