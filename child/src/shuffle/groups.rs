//! A reducer's side of the shuffle: its partition, key by key.

use anyhow::Result;
use mrexec_shared::task::{Phase, SpillRef, Unit};
use mrexec_shared::wire;

use super::fetch;
use super::record::{Order, Record};
use super::spill_reader::Run;
use crate::blocks::Blocks;
use crate::fault;
use crate::span::{HEAD, Span};
use crate::task::Attempt;

/// The records that an attempt is to reduce, in order.
pub struct ReduceInput<'a> {
    attempt: &'a Attempt<'a>,
    blocks: Box<dyn Blocks>,
    block: Vec<u8>,
    at: usize,
    /// Bytes of the blocks before this one.
    passed: u64,
    is_empty: bool,
    key: Key,
    /// The number of the next key, and the first from there on that the selection must be asked about.
    next_unit: Unit,
    plain_until: Unit,
    /// Records handed out: of this key, and of the earlier ones.
    in_group: u64,
    records: u64,
    groups: u64,
    hot: Hot,
}

/// The current key. Most are told from the next by their first 16 bytes.
#[derive(Default)]
struct Key {
    head: u128,
    /// `None` before the first key.
    len: Option<usize>,
    /// Where its first record starts: in the current block, or once that has ended, in `held`.
    at: usize,
    is_held: bool,
    held: Vec<u8>,
}

/// A record of the key with the most records so far.
#[derive(Default)]
struct Hot {
    records: u64,
    unit: Unit,
    sample: Vec<u8>,
}

impl<'a> ReduceInput<'a> {
    pub(crate) fn open(attempt: &'a Attempt<'a>, generation: u32, order: Order) -> Result<Self> {
        attempt.enter(Phase::Shuffle);
        let job = attempt.job();
        let spills: Vec<SpillRef> = std::fs::read(job.paths.spill_list(generation))
            .and_then(|list| wire::decode(&list))
            .map_err(|error| fault::system("read the list of spill files", error))?;
        let runs = Run::list(attempt, &spills, attempt.id().task.index as usize, job.reducers as usize)?;
        attempt.expect_bytes(runs.iter().map(|run| run.info.raw_len).sum());
        let is_empty = runs.is_empty();
        let blocks = fetch::sorted(attempt, runs, order)?;
        attempt.enter(Phase::Reduce);
        Ok(Self {
            attempt,
            blocks,
            block: Vec::new(),
            at: 0,
            passed: 0,
            is_empty,
            key: Key::default(),
            next_unit: 0,
            plain_until: 0,
            in_group: 0,
            records: 0,
            groups: 0,
            hot: Hot::default(),
        })
    }

    /// Whether the partition has no records at all.
    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Whether there is a record at `at`.
    #[inline(always)]
    fn has_record(&mut self) -> Result<bool> {
        if self.at < self.block.len() { Ok(true) } else { self.next_block() }
    }

    #[cold]
    fn next_block(&mut self) -> Result<bool> {
        self.passed += self.block.len() as u64;
        self.attempt.advance(self.passed)?;
        self.at = 0;
        if self.key.len > Some(HEAD) && !std::mem::replace(&mut self.key.is_held, true) {
            std::mem::swap(&mut self.block, &mut self.key.held);
        }
        // The old block must not be read again, not even by a caller that ignores an error.
        self.blocks.next(&mut self.block).inspect_err(|_| self.block.clear()).inspect(|&more| {
            if !more {
                self.block.clear();
            }
        })
    }

    /// Moves on to the next key, passing what is left of this one, and returns its first record,
    /// which [`Self::next_record`] then returns as well.
    #[inline(always)]
    pub fn next_key(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            while self.next_record()?.is_some() {}
            self.records += std::mem::take(&mut self.in_group);
            if !self.has_record()? {
                return Ok(None);
            }
            let key = Record::read(&self.block[self.at..]).0.key;
            (self.key.head, self.key.len) = (key.head(), Some(key.len()));
            (self.key.at, self.key.is_held) = (self.at, false);
            self.next_unit += 1;
            if self.next_unit <= self.plain_until || self.is_selected()? {
                self.groups += 1;
                self.attempt.beacon().reach(self.next_unit);
                return Ok(Some(Record::read(&self.block[self.at..]).0));
            }
            if self.attempt.selection().is_past(self.next_unit) {
                return Ok(None);
            }
        }
    }

    /// Calls `visit` with each record, whatever its key.
    #[inline(always)]
    pub(crate) fn for_each(&mut self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        while self.next_key()?.is_some() {
            while let Some(record) = self.next_record()? {
                visit(record)?;
            }
        }
        Ok(())
    }

    /// Asks about the new key, and passes its records uncounted if it is left out.
    #[cold]
    fn is_selected(&mut self) -> Result<bool> {
        let unit = self.next_unit - 1;
        let (wanted, units) = self.attempt.selection().stretch(unit, Unit::MAX - unit);
        if wanted {
            self.plain_until = unit + units;
        } else {
            let hottest = std::mem::replace(&mut self.hot.records, u64::MAX);
            while self.next_record()?.is_some() {}
            (self.in_group, self.hot.records) = (0, hottest);
        }
        Ok(wanted)
    }

    /// The next record of the current key.
    #[inline(always)]
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        if !self.has_record()? {
            return Ok(None);
        }
        let (record, len) = Record::read(&self.block[self.at..]);
        let key = record.key;
        let same_start = (key.head() == self.key.head) & (Some(key.len()) == self.key.len);
        if !same_start || key.len() > HEAD && !self.has_tail(key) {
            return Ok(None);
        }
        self.at += len;
        self.in_group += 1;
        if self.in_group > self.hot.records {
            self.hot.records = self.in_group;
            if self.hot.unit != self.next_unit {
                self.hot.remember(self.next_unit, record);
            }
        }
        Ok(Some(record))
    }

    /// Whether the long key at `at` goes on as the current one does.
    #[inline]
    fn has_tail(&self, key: Span) -> bool {
        let Key { at, is_held, held, .. } = &self.key;
        let first = if *is_held { &held[*at..] } else { &self.block[*at..] };
        !is_held && *at == self.at || key[HEAD..] == Record::read(first).0.key[HEAD..]
    }

    /// Counts what was handed out, and returns a record of the largest key with that key's count.
    pub(crate) fn finish(&self) -> Option<(Record<'_>, u64)> {
        self.attempt.update_stats(|stats| {
            (stats.records_in, stats.groups) = (self.records + self.in_group, self.groups)
        });
        Record::all(&self.hot.sample).next().map(|record| (record, self.hot.records))
    }
}

impl Hot {
    #[cold]
    fn remember(&mut self, unit: Unit, record: Record) {
        const ENOUGH: usize = 4 << 10;
        self.unit = unit;
        self.sample.clear();
        Record { key: record.key.take(ENOUGH), value: record.value.take(ENOUGH) }.append_to(&mut self.sample);
    }
}
