//! Passes a mapper's lines through a combiner, a sorted buffer at a time.

use anyhow::Result;
use mrexec_shared::cause::Role;
use mrexec_shared::task::Phase;

use super::{Dialect, FEED, Identity, LineJob};
use crate::command::Emit;
use crate::shuffle::{Collector, Record, Tally};
use crate::task::Attempt;

/// The combiner's lines enter the shuffle like a mapper's, so it may change keys as it likes.
pub(super) struct Combining<'a, 'c, D> {
    job: &'a LineJob<D>,
    attempt: &'a Attempt<'a>,
    shuffle: &'a mut Collector<'c>,
    tally: Tally,
}

impl<'a, 'c, D: Dialect> Combining<'a, 'c, D> {
    pub fn new(job: &'a LineJob<D>, attempt: &'a Attempt<'a>, shuffle: &'a mut Collector<'c>) -> Self {
        Self { job, attempt, shuffle, tally: Tally::new(attempt) }
    }

    #[inline(always)]
    pub fn push(&mut self, record: Record) -> Result<()> {
        while !self.tally.push(record) {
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
        let Self { job, attempt, shuffle, tally } = self;
        if tally.is_empty() {
            return Ok(());
        }
        let run = |emit: Emit| {
            let mut combiner = job.0.start(Role::Combiner, attempt)?.unwrap_or_else(|| Box::new(Identity));
            let mut lines = Vec::new();
            tally.drain(|record, mut times| {
                while times > 0 {
                    let start = lines.len();
                    job.0.append_line(Role::Combiner, record, &mut lines);
                    let mut copies = 1;
                    while 2 * copies <= times && lines.len() < FEED {
                        lines.extend_from_within(start..);
                        copies *= 2;
                    }
                    times -= copies;
                    if lines.len() >= FEED {
                        combiner.write(&lines, emit)?;
                        lines.clear();
                    }
                }
                Ok(())
            })?;
            combiner.write(&lines, emit)?;
            combiner.finish(emit)
        };
        let mut dialect = job.0.clone();
        job.lines(attempt, Role::Combiner, run, |line| shuffle.push(dialect.keyed(Role::Combiner, line)?))
            .map(drop)
    }
}
