//! A map's buffer: one block of memory, lent out in chunks to the partitions.

use std::ops::Range;

use anyhow::Result;

use super::record::{Record, write_short};
use super::sort::Sorter;
use crate::span::Packed;
use crate::sys::{self, Pages};
use crate::task::Attempt;

/// How much of a buffer gets small pages: a task with little input may never fill a huge one.
pub(super) fn small_start(attempt: &Attempt) -> usize {
    const LITTLE: usize = 256 << 10;
    if attempt.expected_bytes() < LITTLE as u64 { LITTLE } else { 0 }
}

/// How far beyond a partition's next record the buffer is prefetched.
const AHEAD: usize = 192;

/// Where a partition's next record goes.
#[derive(Clone, Copy, Default)]
struct Tail {
    start: u32,
    at: u32,
    end: u32,
    records: u32,
}

/// Whole records of one partition.
#[derive(Clone)]
pub(super) struct Chunk {
    pub bytes: Range<usize>,
    pub records: usize,
}

pub(super) struct Buckets {
    buffer: Pages<u8>,
    capacity: usize,
    small_start: usize,
    lent: usize,
    chunk_len: usize,
    tails: Vec<Tail>,
    chunks: Vec<Vec<Chunk>>,
}

impl Buckets {
    pub fn new(attempt: &Attempt, partitions: usize, capacity: usize) -> Self {
        Self {
            small_start: small_start(attempt),
            buffer: Pages::default(),
            capacity,
            lent: 0,
            // An odd number of cache lines, so that the tails do not compete for one cache set.
            chunk_len: ((capacity / partitions / 8).clamp(128, 32 << 10) / 64 * 64) | 64,
            tails: vec![Tail::default(); partitions],
            chunks: vec![Vec::new(); partitions],
        }
    }

    /// Adds a record, unless the buffer is full. An empty buffer takes a record of any size.
    #[inline(always)]
    pub fn push(&mut self, partition: usize, record: Record) -> bool {
        loop {
            let tail = &mut self.tails[partition];
            let free = &mut self.buffer[tail.at as usize..tail.end as usize];
            if free.len() >= record.room() {
                sys::prefetch(free, AHEAD);
                tail.at += record.write(free) as u32;
                tail.records += 1;
                return true;
            }
            if !self.lend(partition, record.room()) {
                return false;
            }
        }
    }

    /// Adds a short record, if its partition's chunk has room.
    #[inline(always)]
    pub fn push_short(&mut self, partition: usize, key: Packed, value: Packed) -> bool {
        let Some(tail) = self.tails.get_mut(partition) else { return false };
        let free = self.buffer.get_mut(tail.at as usize..tail.end as usize);
        let Some(free) = free.and_then(<[u8]>::first_chunk_mut) else { return false };
        sys::prefetch(free, AHEAD);
        tail.at += write_short(key, value, free) as u32;
        tail.records += 1;
        true
    }

    #[cold]
    fn lend(&mut self, partition: usize, room: usize) -> bool {
        // Long records would leave much of an ordinary chunk unused.
        let len = if room > 4 * self.chunk_len { room } else { self.chunk_len.max(4 * room) };
        let end = self.lent + len;
        if end > self.capacity && self.lent > 0 {
            return false;
        }
        if end > self.buffer.len() {
            self.buffer = Pages::new(self.capacity.max(end), self.small_start);
        }
        self.close(partition);
        self.tails[partition] =
            Tail { start: self.lent as u32, at: self.lent as u32, end: end as u32, records: 0 };
        self.lent = end;
        true
    }

    fn close(&mut self, partition: usize) {
        let tail = std::mem::take(&mut self.tails[partition]);
        if tail.records > 0 {
            let bytes = tail.start as usize..tail.at as usize;
            self.chunks[partition].push(Chunk { bytes, records: tail.records as usize });
        }
    }

    /// Calls `visit` with the buffer and the chunks of each partition that has any, then empties all.
    pub fn drain(&mut self, mut visit: impl FnMut(usize, &[u8], &[Chunk]) -> Result<()>) -> Result<()> {
        for partition in 0..self.tails.len() {
            self.close(partition);
            if !self.chunks[partition].is_empty() {
                visit(partition, &self.buffer, &self.chunks[partition])?;
                self.chunks[partition].clear();
            }
        }
        if std::mem::take(&mut self.lent) > self.capacity {
            self.buffer = Pages::default();
        }
        Ok(())
    }
}

impl Sorter {
    /// Sorts as many leading chunks as `memory` has entries for, one at least, and returns the others.
    pub(super) fn sort_chunks<'c>(
        &mut self,
        buffer: &[u8],
        chunks: &'c [Chunk],
        memory: usize,
    ) -> &'c [Chunk] {
        let total: usize = chunks.iter().map(|chunk| chunk.records).sum();
        let rounds = total.div_ceil((memory / Self::PER_RECORD).max(1));
        let share = total.div_ceil(rounds);
        let (mut taken, mut records) = (0, 0);
        while records < share {
            records += chunks[taken].records;
            taken += 1;
        }
        self.clear(records);
        for chunk in &chunks[..taken] {
            self.add(buffer, chunk.bytes.clone());
        }
        self.sort(buffer);
        &chunks[taken..]
    }
}
