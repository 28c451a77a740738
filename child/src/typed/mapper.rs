//! Mappers, and the loop that gives them records.

use anyhow::Result;
use mrexec_shared::ByteString;
use mrexec_shared::cause::Role;
use mrexec_shared::spec::Framing;

use super::emitter::Emitting;
use super::{Combiner, Context, Datum, Emitter, Format, Key, NoCombiner, Output, Rows, Source, Text};
use crate::command::{Command, Invocation};
use crate::framing::Assembler;
use crate::input::{Batch, MapInput};
use crate::span::Span;
use crate::task::Attempt;

/// A mapper with state. Each attempt calls `setup`, `map` for each record, and `cleanup`; an error
/// or a panic in any of them fails the attempt.
///
/// The job's function also runs in the host, so work that takes time or can crash belongs in `setup`.
pub trait Mapper<S: Source, K: Key, V: Datum, C: Combiner<V> = NoCombiner>: 'static {
    /// Runs before the first record.
    fn setup(&mut self, _out: &mut Emitter<K, V, C>) -> Result<()> {
        Ok(())
    }

    /// Maps a record.
    fn map(&mut self, record: S::Record<'_>, out: &mut Emitter<K, V, C>) -> Result<()>;

    /// Runs after the last record.
    fn cleanup(&mut self, _out: &mut Emitter<K, V, C>) -> Result<()> {
        Ok(())
    }
}

/// As [`Mapper`], for a job without a shuffle: it writes the job's output.
pub trait MapOnly<S: Source, F: Format = Rows>: 'static {
    /// Runs before the first record.
    fn setup(&mut self, _out: &mut Output<F>) -> Result<()> {
        Ok(())
    }

    /// Maps a record.
    fn map(&mut self, record: S::Record<'_>, out: &mut Output<F>) -> Result<()>;

    /// Runs after the last record.
    fn cleanup(&mut self, _out: &mut Output<F>) -> Result<()> {
        Ok(())
    }
}

/// A closure as a mapper or a reducer.
pub(super) struct Closure<F>(pub F);

impl<S: Source, K: Key, V: Datum, C: Combiner<V>, F> Mapper<S, K, V, C> for Closure<F>
where
    F: FnMut(S::Record<'_>, &mut Emitter<K, V, C>) -> Result<()> + 'static,
{
    #[inline(always)]
    fn map(&mut self, record: S::Record<'_>, out: &mut Emitter<K, V, C>) -> Result<()> {
        self.0(record, out)
    }
}

impl<S: Source, O: Format, F> MapOnly<S, O> for Closure<F>
where
    F: FnMut(S::Record<'_>, &mut Output<O>) -> Result<()> + 'static,
{
    #[inline(always)]
    fn map(&mut self, record: S::Record<'_>, out: &mut Output<O>) -> Result<()> {
        self.0(record, out)
    }
}

/// A mapper together with where its output goes.
pub(super) trait Consumer<'t, S: Source> {
    fn context(&mut self) -> &mut Context<'t>;

    /// Maps a record that lies in `buffer`.
    fn map(&mut self, record: S::Record<'_>, buffer: &[u8]) -> Result<()>;
}

pub(super) struct ToShuffle<'m, 't, M, K: Key, V: Datum, C: Combiner<V>> {
    pub mapper: &'m mut M,
    pub context: Context<'t>,
    pub state: Emitting<'t, K, V, C>,
}

impl<'t, S: Source, M: Mapper<S, K, V, C>, K: Key, V: Datum, C: Combiner<V>> Consumer<'t, S>
    for ToShuffle<'_, 't, M, K, V, C>
{
    fn context(&mut self) -> &mut Context<'t> {
        &mut self.context
    }

    #[inline(always)]
    fn map(&mut self, record: S::Record<'_>, buffer: &[u8]) -> Result<()> {
        self.mapper.map(record, &mut self.state.emitter(&mut self.context, buffer))
    }
}

pub(super) struct ToOutput<'m, 't, M, F: Format> {
    pub mapper: &'m mut M,
    pub output: Output<'t, F>,
}

impl<'t, S: Source, M: MapOnly<S, F>, F: Format> Consumer<'t, S> for ToOutput<'_, 't, M, F> {
    fn context(&mut self) -> &mut Context<'t> {
        &mut self.output.context
    }

    #[inline(always)]
    fn map(&mut self, record: S::Record<'_>, _: &[u8]) -> Result<()> {
        self.mapper.map(record, &mut self.output)
    }
}

/// A source, and the command that its records pass through first.
pub(super) struct Feed<S> {
    pub source: S,
    pub command: Option<ByteString>,
}

impl<S: Source> Feed<S> {
    pub fn run<'t>(
        &mut self,
        attempt: &Attempt,
        input: &mut MapInput,
        consumer: &mut impl Consumer<'t, S>,
    ) -> Result<()> {
        let Some(line) = &self.command else {
            return input.for_each(&mut |batch| self.map_batch(attempt, batch, consumer));
        };
        let mut command =
            Command::new(Role::Mapper, Invocation::Line(line.as_os_str().into())).start(attempt)?;
        let mut assembler = Assembler::new(&Framing::Lines, attempt.max_record());
        let mut map_line = |line: Span| match self.source.read(line)? {
            Some(record) => consumer.map(record, line.room()),
            None => Ok(()),
        };
        let mut emit = |bytes: &[u8]| assembler.push(bytes, &mut map_line).map(drop);
        input
            .for_each(&mut |batch| batch.check_text().and_then(|()| command.write(batch.text, &mut emit)))?;
        command.finish(&mut emit)?;
        assembler.finish(&mut map_line).map(drop)
    }

    fn map_batch<'t>(
        &mut self,
        attempt: &Attempt,
        batch: Batch,
        consumer: &mut impl Consumer<'t, S>,
    ) -> Result<()> {
        batch.check_text()?;
        let (source, buffer, path) = (&mut self.source, batch.text, &batch.file.path);
        if let Some(header) = batch.header {
            source.read_header(path, header)?;
        }
        if consumer.context().input_file() != Some(path.as_path()) {
            consumer.context().input_file = Some(path.as_path().into());
        }
        let text = if S::IS_TEXT { simdutf8::basic::from_utf8(buffer).unwrap_or_default() } else { "" };
        let (beacon, mut unit) = (attempt.beacon(), batch.first);
        batch.cutter.for_each(
            buffer,
            #[inline(always)]
            |start, end| {
                unit += 1;
                beacon.reach(unit);
                let record = match Text::part_of(text, start, end) {
                    Some(text) if S::IS_TEXT => source.read_text(text)?,
                    _ => source.read(Span::new(&buffer[start..], end - start))?,
                };
                record.map_or(Ok(()), |record| consumer.map(record, buffer))
            },
        )?;
        Ok(())
    }
}
