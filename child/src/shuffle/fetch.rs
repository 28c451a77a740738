//! Turns a partition's runs into one sorted stream, within a budget of memory.

use anyhow::Result;

use super::merge::{Merge, Sorted};
use super::record::Order;
use super::sort::Sorter;
use super::spill_reader::{Run, RunReader};
use super::spill_writer::SpillWriter;
use crate::blocks::{Ahead, Blocks};
use crate::sys::Pages;
use crate::task::Attempt;

/// Entries address a buffer with 32 bits.
const LARGEST_SORT: usize = 2 << 30;
/// Past this the one thread that joins their results is the limit.
const MOST_MERGE_THREADS: usize = 8;

/// Records sorted in memory are handed out in blocks that stay in the first-level cache.
const HANDED_OUT: usize = 8 << 10;

/// The memory that sorting these records takes.
pub(super) fn sort_cost(raw_len: u64, records: u64) -> usize {
    raw_len as usize + records as usize * Sorter::PER_RECORD
}

fn cost(run: &Run) -> usize {
    sort_cost(run.info.raw_len, run.info.records)
}

pub(super) fn sorted(attempt: &Attempt, runs: Vec<Run>, order: Order) -> Result<Box<dyn Blocks>> {
    let fetch = Fetch { attempt, order, memory: attempt.memory() / 4 * 3 };
    let all_sorted = runs.iter().all(|run| run.info.sorted.is_some());
    if !all_sorted && runs.iter().map(cost).sum::<usize>() <= fetch.memory.min(LARGEST_SORT) {
        return Ok(Box::new(fetch.load(&runs)?));
    }
    let runs = fetch.sort_the_unsorted(runs)?;
    let runs = fetch.merge_until_few(runs)?;
    fetch.merge_on_threads(runs)
}

struct Fetch<'a> {
    attempt: &'a Attempt<'a>,
    order: Order,
    memory: usize,
}

struct InMemory {
    buffer: Pages<u8>,
    sorter: Sorter,
    block_len: usize,
}

impl Blocks for InMemory {
    fn next(&mut self, block: &mut Vec<u8>) -> Result<bool> {
        block.clear();
        Ok(self.sorter.next_records(&self.buffer, block, self.block_len))
    }
}

impl Fetch<'_> {
    fn load(&self, runs: &[Run]) -> Result<InMemory> {
        let mut buffer = Pages::new(runs.iter().map(|run| run.info.raw_len as usize).sum(), 0);
        let mut sorter = Sorter::new(self.order);
        sorter.clear(runs.iter().map(|run| run.info.records as usize).sum());
        let (mut block, mut end) = (Vec::new(), 0);
        // All at once, so that the disk works on them together.
        let readers: Vec<_> = runs.iter().cloned().map(RunReader::new).collect();
        for mut reader in readers {
            while reader.next(&mut block)? {
                let start = end;
                end += block.len();
                buffer[start..end].copy_from_slice(&block);
                sorter.add(&buffer, start..end);
                self.attempt.tick()?;
            }
        }
        sorter.sort(&buffer);
        Ok(InMemory { buffer, sorter, block_len: self.attempt.block_len().min(HANDED_OUT) })
    }

    /// Only neighbours are sorted together, which keeps equal keys in the order of the input.
    fn sort_the_unsorted(&self, runs: Vec<Run>) -> Result<Vec<Run>> {
        let mut writer = None;
        let mut sorted = Vec::new();
        let mut runs = runs.into_iter().peekable();
        while let Some(run) = runs.next() {
            if run.info.sorted.is_some() {
                sorted.push(run);
                continue;
            }
            let mut room = self.memory.min(LARGEST_SORT).saturating_sub(cost(&run));
            let mut group = vec![run];
            while let Some(run) = runs.next_if(|run| run.info.sorted.is_none() && cost(run) <= room) {
                room -= cost(&run);
                group.push(run);
            }
            let InMemory { buffer, mut sorter, .. } = self.load(&group)?;
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(SpillWriter::temporary(self.attempt)?),
            };
            let info = writer.sorted_run(&mut sorter, &buffer)?;
            sorted.push(writer.readable(info)?);
        }
        Ok(sorted)
    }

    /// Merges neighbours on disk until a block of each remaining run fits in memory.
    fn merge_until_few(&self, mut runs: Vec<Run>) -> Result<Vec<Run>> {
        let copies = if self.attempt.job().spec.settings.compress_spills { 2 } else { 1 };
        let cost = |run: &Run| copies * run.info.largest_block as usize + 256;
        let budget = self.memory / 4 * 3;
        while let excess @ 1.. = runs.iter().map(cost).sum::<usize>().saturating_sub(budget)
            && runs.len() > 2
        {
            let mut writer = SpillWriter::temporary(self.attempt)?;
            let mut rest = std::mem::take(&mut runs).into_iter().peekable();
            let mut saved = 0;
            while saved < excess && rest.len() > 1 {
                let mut group: Vec<_> = rest.by_ref().take(2).collect();
                let mut used: usize = group.iter().map(cost).sum();
                let enough = excess - saved + 2 * cost(&group[0]);
                while let Some(run) = rest.next_if(|run| used + cost(run) <= budget && used < enough) {
                    used += cost(&run);
                    group.push(run);
                }
                let merged = self.merge_to_disk(group, &mut writer)?;
                saved += used.saturating_sub(cost(&merged));
                runs.push(merged);
            }
            runs.extend(rest);
        }
        Ok(runs)
    }

    fn merge_to_disk(&self, runs: Vec<Run>, writer: &mut SpillWriter) -> Result<Run> {
        let records = runs.iter().map(|run| run.info.records).sum();
        let mut merged = self.merge(&runs, self.attempt.block_len())?;
        let mut block = Vec::new();
        while merged.blocks.next(&mut block)? {
            writer.append(&block)?;
        }
        let info = writer.end_run(records, Some(merged.common as u64))?;
        writer.readable(info)
    }

    fn merge(&self, runs: &[Run], block_len: usize) -> Result<Sorted> {
        let streams = runs.iter().map(|run| Sorted {
            blocks: Box::new(RunReader::new(run.clone())),
            common: run.info.sorted.unwrap_or(0) as usize,
        });
        Merge::start(streams.collect(), self.order, block_len)
    }

    /// With slots to spare, shares of the runs are read, checked and merged beside the reducer.
    fn merge_on_threads(&self, runs: Vec<Run>) -> Result<Box<dyn Blocks>> {
        let block_len = 4 * self.attempt.block_len();
        let largest = runs.iter().map(|run| run.info.largest_block as usize).max().unwrap_or(0);
        let affordable = self.memory / 4 / (Ahead::BLOCKS * (block_len + largest));
        let worthwhile = runs.iter().map(|run| run.info.raw_len as usize).sum::<usize>() / (16 * block_len);
        let threads = (self.attempt.threads() - 1).min(MOST_MERGE_THREADS).min(affordable).min(worthwhile);
        if threads == 0 {
            return Ok(self.merge(&runs, self.attempt.block_len())?.blocks);
        }
        let mut streams = Vec::new();
        for share in runs.chunks(runs.len().div_ceil(threads)) {
            let Sorted { blocks, common } = self.merge(share, block_len)?;
            streams.push(Sorted { blocks: Box::new(Ahead::spawn(blocks)?), common });
        }
        Ok(match streams.len() {
            1 => streams.remove(0).blocks,
            _ => Merge::start(streams, self.order, self.attempt.block_len())?.blocks,
        })
    }
}
