//! A map's side of the shuffle: partitions records and spills them.

use anyhow::Result;
use mrexec_shared::TaskKind;
use mrexec_shared::task::{Mode, SpillRef, Work};

use super::buckets::Buckets;
use super::fetch::sort_cost;
use super::ranges::{LONGEST_BOUND, Ranges};
use super::record::{Order, Record};
use super::sort::Sorter;
use super::spill_file::RunInfo;
use super::spill_writer::SpillWriter;
use crate::span::{HEAD, Packed, Span};
use crate::task::Attempt;

/// How a record finds its reducer.
#[derive(Clone, Copy, Debug)]
pub enum Route<'a> {
    /// By these bytes: their hash, or in a total order their range. They must then start the key.
    By(Span<'a>),
    /// By number, modulo the job's count of reducers.
    To(u32),
}

/// A record on its way into the shuffle.
#[derive(Clone, Copy, Debug)]
pub struct Keyed<'a> {
    /// The record.
    pub record: Record<'a>,
    /// Its way to a reducer.
    pub route: Route<'a>,
}

enum Partitioning {
    Single,
    Hash,
    /// A total order. Its sample task has no ranges yet, and keeps only what records are routed by.
    Ordered(Option<Box<Ranges>>),
}

/// Takes a map's records.
pub struct Collector<'a> {
    attempt: &'a Attempt<'a>,
    partitioning: Partitioning,
    partitions: usize,
    buckets: Buckets,
    sorter: Sorter,
    sort_memory: usize,
    writer: Option<SpillWriter<'a>>,
    runs: Vec<Vec<RunInfo>>,
    /// For each partition, the memory that sorting its spilled records would take.
    costs: Vec<usize>,
}

impl<'a> Collector<'a> {
    pub(crate) fn new(attempt: &'a Attempt<'a>, order: Order) -> Result<Self> {
        let partitions = attempt.job().reducers as usize;
        let (partitioning, partitions) = match &attempt.task().work {
            Work::Sample(_) => (Partitioning::Ordered(None), 1),
            Work::Map { ranges: Some(spill), .. } => {
                (Partitioning::Ordered(Some(Box::new(Ranges::read(attempt, spill)?))), partitions)
            }
            _ if partitions == 1 => (Partitioning::Single, 1),
            _ => (Partitioning::Hash, partitions),
        };
        // More memory than this makes longer runs, but loses more to cache misses than they save.
        let wanted = (16 << 20).max(partitions * (64 << 10)).max(attempt.job().input_bytes as usize / 256);
        let capacity = wanted.min(attempt.memory() / 4).min(1 << 30);
        Ok(Self {
            attempt,
            partitioning,
            partitions,
            buckets: Buckets::new(attempt, partitions, capacity),
            sorter: Sorter::new(order),
            sort_memory: (2 * capacity).min(attempt.memory() / 4),
            writer: None,
            runs: vec![Vec::new(); partitions],
            costs: vec![0; partitions],
        })
    }

    /// Adds a record.
    #[inline(always)]
    pub fn push(&mut self, Keyed { record, route }: Keyed) -> Result<()> {
        let partition = match (&self.partitioning, route) {
            (Partitioning::Single, _) => 0,
            (Partitioning::Hash, Route::By(bytes)) => self.partition_of(bytes),
            (Partitioning::Ordered(_), Route::By(bytes)) => return self.push_ordered(record, bytes),
            (_, Route::To(partition)) => (partition % self.partitions as u32) as usize,
        };
        self.push_to(partition, record)
    }

    /// Adds a record that is routed by its key, if that is short and nothing else is in the way. The
    /// record then never leaves the registers.
    #[inline(always)]
    pub(crate) fn try_push_short(&mut self, key: Span, value: Packed) -> bool {
        if key.len() > HEAD
            || key.chunk::<HEAD>().is_none()
            || matches!(self.partitioning, Partitioning::Ordered(_))
        {
            return false;
        }
        self.buckets.push_short(self.partition_of(key), (key.head(), key.len()), value)
    }

    #[inline(always)]
    fn partition_of(&self, route: Span) -> usize {
        ((u128::from(route.stable_hash()) * self.partitions as u128) >> 64) as usize
    }

    #[inline(never)]
    fn push_ordered(&mut self, record: Record, key: Span) -> Result<()> {
        match &self.partitioning {
            Partitioning::Ordered(Some(ranges)) => self.push_to(ranges.of(key), record),
            _ => self.push_to(0, Record { key: key.take(LONGEST_BOUND), value: Span::default() }),
        }
    }

    #[inline(always)]
    fn push_to(&mut self, partition: usize, record: Record) -> Result<()> {
        // An empty buffer takes any record.
        while !self.buckets.push(partition, record) {
            self.spill()?;
        }
        Ok(())
    }

    /// The most that sorting a partition's records here may cost, if its reducer is to sort them all.
    fn unsorted_limit(&self) -> usize {
        let job = self.attempt.job();
        let idle_slots = job.reducers < self.attempt.slots();
        let limit = (self.attempt.memory_of(TaskKind::Reduce) / 8 * 5).min(if idle_slots {
            8 << 20
        } else {
            48 << 20
        });
        let share = self.attempt.stats().bytes_in.max(1) as f64 / job.input_bytes.max(1) as f64;
        (limit as f64 * share.min(1.0)) as usize
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        if self.attempt.task().mode != Mode::Run {
            return self.buckets.drain(|_, _, _| Ok(()));
        }
        let unsorted_limit = self.unsorted_limit();
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if matches!(self.partitioning, Partitioning::Ordered(None)) => {
                self.writer.insert(SpillWriter::temporary(self.attempt)?)
            }
            None => self.writer.insert(SpillWriter::create(self.attempt)?),
        };
        self.buckets.drain(|partition, buffer, mut chunks| {
            let records = chunks.iter().map(|chunk| chunk.records as u64).sum();
            let cost = sort_cost(chunks.iter().map(|chunk| chunk.bytes.len() as u64).sum(), records);
            self.costs[partition] += cost;
            if self.costs[partition] <= unsorted_limit {
                chunks.iter().try_for_each(|chunk| writer.append(&buffer[chunk.bytes.clone()]))?;
                self.runs[partition].push(writer.end_run(records, None)?);
                return Ok(());
            }
            while !chunks.is_empty() {
                chunks = self.sorter.sort_chunks(buffer, chunks, self.sort_memory);
                self.runs[partition].push(writer.sorted_run(&mut self.sorter, buffer)?);
            }
            Ok(())
        })
    }

    /// Spills the rest and ends the file; a probe leaves none.
    pub(crate) fn finish(mut self) -> Result<Option<SpillRef>> {
        self.spill()?;
        let Some(mut writer) = self.writer else { return Ok(None) };
        if !matches!(self.partitioning, Partitioning::Ordered(None)) {
            return writer.finish(&self.runs).map(Some);
        }
        drop((self.buckets, self.sorter));
        let runs = self.runs[0].iter().map(|&info| writer.readable(info)).collect::<Result<_>>()?;
        Ranges::write(self.attempt, runs).map(Some)
    }
}
