//! From a mapper's records to a reducer's, sorted. It sees only bytes, whatever the job's code is.
//!
//! A map scatters records into a buffer by partition and spills it as *runs*. A partition that its
//! reducer can sort in memory is spilled unsorted, so it is sorted once and never merged. A larger
//! one is sorted by the maps, on all cores, and merged by its reducer.

mod buckets;
mod collector;
mod fetch;
mod groups;
mod merge;
mod radix;
mod ranges;
mod record;
mod repeats;
mod seal;
mod sort;
mod spill_file;
mod spill_reader;
mod spill_writer;
mod stash;
mod tally;

pub use self::collector::{Collector, Keyed, Route};
pub use self::groups::ReduceInput;
pub use self::record::{Order, Record};
pub use self::spill_file::verify_spill;
pub(crate) use self::stash::Stash;
pub(crate) use self::tally::Tally;
