//! Passes a mapper's lines through a combiner, a sorted buffer at a time.

use anyhow::Result;
use mrexec_shared::cause::Role;
use mrexec_shared::task::Phase;

use super::{Dialect, FEED, Identity, LineJob};
use crate::command::Emit;
use crate::shuffle::{Buckets, Collector, Order, Record, Sorter};
use crate::task::Attempt;

/// The combiner's lines enter the shuffle like a mapper's, so it may change keys as it likes.
pub(super) struct Combining<'a, 'c, D> {
    job: &'a LineJob<D>,
    attempt: &'a Attempt<'a>,
    shuffle: &'a mut Collector<'c>,
    buffer: Buckets,
    sorter: Sorter,
    memory: usize,
}

impl<'a, 'c, D: Dialect> Combining<'a, 'c, D> {
    pub fn new(job: &'a LineJob<D>, attempt: &'a Attempt<'a>, shuffle: &'a mut Collector<'c>) -> Self {
        let memory = (attempt.memory() / 8).min(32 << 20);
        Self {
            job,
            attempt,
            shuffle,
            buffer: Buckets::new(attempt, 1, memory),
            sorter: Sorter::new(Order::Keys),
            memory,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record) -> Result<()> {
        while !self.buffer.push(0, record) {
            self.combine()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.attempt.enter(Phase::Sort);
        self.combine()
    }

    #[cold]
    fn combine(&mut self) -> Result<()> {
        let Self { job, attempt, shuffle, buffer, sorter, memory } = self;
        let mut dialect = job.0.clone();
        buffer.drain(|_, buffer, mut chunks| {
            while !chunks.is_empty() {
                chunks = sorter.sort_chunks(buffer, chunks, 2 * *memory);
                let run = |emit: Emit| {
                    let mut combiner =
                        job.0.start(Role::Combiner, attempt)?.unwrap_or_else(|| Box::new(Identity));
                    let (mut records, mut lines) = (Vec::new(), Vec::new());
                    while sorter.next_records(buffer, &mut records, FEED) {
                        Record::all(&records)
                            .for_each(|record| job.0.append_line(Role::Combiner, record, &mut lines));
                        combiner.write(&lines, emit)?;
                        records.clear();
                        lines.clear();
                    }
                    combiner.finish(emit)
                };
                job.lines(attempt, Role::Combiner, run, |line| {
                    shuffle.push(dialect.keyed(Role::Combiner, line)?)
                })?;
            }
            Ok(())
        })
    }
}
