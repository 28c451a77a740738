//! Jobs whose mapper, combiner and reducer are filters of lines.

mod combine;
mod commands;

use anyhow::Result;
use mrexec_shared::cause::Role;
use mrexec_shared::spec::Framing;

use self::combine::Combining;
pub(crate) use self::commands::Commands;
use crate::command::{Emit, Filter};
use crate::framing::Assembler;
use crate::input::{Batch, MapInput};
use crate::part::Part;
use crate::program::Program;
use crate::shuffle::{Collector, Keyed, Record, ReduceInput};
use crate::span::Span;
use crate::task::Attempt;

/// Bytes gathered before a filter is written to.
const FEED: usize = 64 << 10;

/// The conventions of a line job: its filters, and how lines become records and records lines.
///
/// An attempt clones the dialect for each stage that needs one, so it may keep buffers.
pub trait Dialect: Clone {
    /// Starts the filter for a role; `None` passes lines through.
    fn start<'a>(&self, role: Role, attempt: &'a Attempt<'a>) -> Result<Option<Box<dyn Filter + 'a>>>;

    /// Whether map output goes through a [`Role::Combiner`] filter, once for each sorted buffer.
    fn has_combiner(&self) -> bool;

    /// Passes input records on to the mapper.
    fn feed(&mut self, batch: Batch, mapper: Emit) -> Result<()> {
        batch.check_text()?;
        mapper(batch.text)
    }

    /// Where the lines end that come out of a role.
    fn framing(&self, role: Role) -> Framing;

    /// Looks at what follows the last line end in a role's output, before it counts as a line.
    fn check_last_line(&self, _role: Role, _line: &[u8]) -> Result<()> {
        Ok(())
    }

    /// Makes a record of a line, without its end, that the mapper or the combiner wrote.
    fn keyed<'a>(&'a mut self, role: Role, line: Span<'a>) -> Result<Keyed<'a>>;

    /// Appends a record as a line, with its end, for the combiner or the reducer.
    fn append_line(&self, role: Role, record: Record, out: &mut Vec<u8>);

    /// Whether final output goes line by line through [`Self::append_output`] rather than unchanged.
    fn rewrites_output(&self) -> bool {
        false
    }

    /// Appends a line, without its end, from the reducer or a map-only mapper as it is to be stored.
    fn append_output(&self, _role: Role, _line: Span, _out: &mut Vec<u8>) {}

    /// What a reducer does whose partition is empty.
    fn when_empty(&self, reducers: u32) -> WhenEmpty {
        if reducers == 1 { WhenEmpty::Run } else { WhenEmpty::Skip }
    }

    /// A record's key as people know it.
    fn show_key(&mut self, record: Record) -> Vec<u8> {
        record.key.to_vec()
    }
}

/// What a reducer does whose partition is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenEmpty {
    /// It runs as usual.
    Run,
    /// It runs and may fail, but its output is dropped.
    RunUnheard,
    /// It is not started.
    Skip,
}

/// The [`Program`] of a dialect.
pub struct LineJob<D>(pub D);

/// Stands in for a missing mapper or combiner.
struct Identity;

impl Filter for Identity {
    fn write(&mut self, bytes: &[u8], emit: Emit) -> Result<()> {
        emit(bytes)
    }

    fn finish(&mut self, _: Emit) -> Result<()> {
        Ok(())
    }
}

impl<D: Dialect> LineJob<D> {
    fn run_mapper(&self, attempt: &Attempt, input: &mut MapInput, emit: Emit) -> Result<()> {
        let mapper = self.0.start(Role::Mapper, attempt)?;
        // With no mapper to read it, a header would be sorted among the records.
        let header =
            if mapper.is_some() || attempt.job().reducers == 0 { input.repeated_header()? } else { None };
        let mut mapper = mapper.unwrap_or_else(|| Box::new(Identity));
        mapper.write(header.as_deref().unwrap_or_default(), emit)?;
        let mut dialect = self.0.clone();
        input.for_each(&mut |batch| dialect.feed(batch, &mut |bytes| mapper.write(bytes, emit)))?;
        mapper.finish(emit)
    }

    /// Runs `produce`, and gives `take` each line that it emits. Returns their number.
    #[inline(always)]
    fn lines(
        &self,
        attempt: &Attempt,
        role: Role,
        produce: impl FnOnce(Emit) -> Result<()>,
        mut take: impl FnMut(Span) -> Result<()>,
    ) -> Result<u64> {
        let mut assembler = Assembler::new(&self.0.framing(role), attempt.max_record());
        let mut count = 0;
        produce(&mut |bytes| {
            count += assembler.push(bytes, &mut take)?;
            Ok(())
        })?;
        self.0.check_last_line(role, assembler.unfinished())?;
        Ok(count + assembler.finish(&mut take)?)
    }

    /// Stores what `produce` emits as the attempt's part.
    fn write_part(
        &self,
        attempt: &Attempt,
        role: Role,
        produce: impl FnOnce(Emit) -> Result<()>,
    ) -> Result<()> {
        let mut part = Part::main(attempt)?;
        let lines = if self.0.rewrites_output() {
            self.lines(attempt, role, produce, |line| {
                part.append(|out| self.0.append_output(role, line, out))
            })?
        } else {
            part.copy_lines(&self.0.framing(role), produce)?
        };
        attempt.update_stats(|stats| stats.records_out += lines);
        part.finish()
    }

    /// Stores a partition that has no reducer as the attempt's part.
    fn store_records(&self, attempt: &Attempt, input: &mut ReduceInput) -> Result<()> {
        let mut part = Part::main(attempt)?;
        part.expect(attempt.expected_bytes());
        let mut records = 0;
        input.for_each(|record| {
            records += 1;
            part.append(|out| self.0.append_line(Role::Reducer, record, out))
        })?;
        attempt.update_stats(|stats| stats.records_out += records);
        part.finish()
    }
}

impl<D: Dialect> Program for LineJob<D> {
    fn map<'t>(
        &self,
        attempt: &'t Attempt<'t>,
        input: &mut MapInput,
        shuffle: &mut Option<Collector<'t>>,
    ) -> Result<()> {
        let mapper = |emit: Emit| self.run_mapper(attempt, input, emit);
        let mut dialect = self.0.clone();
        let lines = match shuffle {
            None => return self.write_part(attempt, Role::Mapper, mapper),
            Some(shuffle) if self.0.has_combiner() => {
                let mut combining = Combining::new(self, attempt, shuffle);
                let take = |line: Span| combining.push(dialect.keyed(Role::Mapper, line)?.record);
                let lines = self.lines(attempt, Role::Mapper, mapper, take)?;
                combining.finish()?;
                lines
            }
            Some(shuffle) => self.lines(attempt, Role::Mapper, mapper, |line| {
                shuffle.push(dialect.keyed(Role::Mapper, line)?)
            })?,
        };
        attempt.update_stats(|stats| stats.records_out += lines);
        Ok(())
    }

    fn reduce<'t>(&self, attempt: &'t Attempt<'t>, input: &mut ReduceInput<'t>) -> Result<()> {
        let when = if input.is_empty() { self.0.when_empty(attempt.job().reducers) } else { WhenEmpty::Run };
        let reducer = if when == WhenEmpty::Skip { None } else { self.0.start(Role::Reducer, attempt)? };
        let Some(mut reducer) = reducer else { return self.store_records(attempt, input) };
        self.write_part(attempt, Role::Reducer, |emit| {
            let emit = if when == WhenEmpty::Run { emit } else { &mut |_: &[u8]| Ok(()) };
            feed_reducer(input, &mut *reducer, emit, |record, out| {
                self.0.append_line(Role::Reducer, record, out);
                Ok(())
            })
        })
    }

    fn show_key(&self, record: Record) -> Vec<u8> {
        self.0.clone().show_key(record)
    }

    fn show_record(&self, record: Record) -> Vec<u8> {
        let mut line = Vec::new();
        self.0.append_line(Role::Reducer, record, &mut line);
        line.pop_if(|end| *end == b'\n');
        line
    }
}

/// Runs a reducer over a partition whose records `append_line` turns into lines.
#[inline(always)]
pub(crate) fn feed_reducer(
    input: &mut ReduceInput,
    reducer: &mut dyn Filter,
    emit: Emit,
    mut append_line: impl FnMut(Record, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let mut lines = Vec::new();
    input.for_each(|record| {
        append_line(record, &mut lines)?;
        if lines.len() >= FEED {
            reducer.write(&lines, emit)?;
            lines.clear();
        }
        Ok(())
    })?;
    reducer.write(&lines, emit)?;
    reducer.finish(emit)
}
