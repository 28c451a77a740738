//! A buffer that sorts records for a combiner command. A record that repeats the last one of its key,
//! as a word with a count of 1 does, is only counted.

use anyhow::Result;

use super::record::{Order, Record};
use super::sort::Sorter;
use crate::span::HEAD;
use crate::sys::{self, Pages};
use crate::task::Attempt;

/// Each record follows the number of its repeats.
const COUNT: usize = size_of::<u32>();
/// One huge page.
const MOST_SLOTS: usize = 1 << 19;
/// Records are looked up so many at a time, so that their misses of the cache overlap.
const QUEUE: usize = 128;
/// After so many records, counting goes on only while it pays.
const TRIAL: usize = 1 << 16;

pub(crate) struct Tally {
    buffer: Pages<u8>,
    len: usize,
    /// Records that are stored, and records that are only counted.
    stored: usize,
    counted: usize,
    /// For each hash of a key, where its last record starts, or 0. A key's records all come to one slot,
    /// so counting never changes their order.
    last: Pages<u32>,
    /// The slot and the start of each record that has yet to be looked up.
    queue: Vec<(usize, usize)>,
    is_counting: bool,
    memory: usize,
    small_start: usize,
    sorter: Sorter,
}

impl Tally {
    pub fn new(attempt: &Attempt) -> Self {
        let memory = (attempt.memory() / 8 * 3).min(96 << 20);
        let slots = (attempt.expected_bytes() as usize / 8).max(4096).min(memory / 64).min(MOST_SLOTS);
        Self::with_sizes(memory, slots.next_power_of_two(), super::buckets::small_start(attempt))
    }

    fn with_sizes(memory: usize, slots: usize, small_start: usize) -> Self {
        Self {
            buffer: Pages::default(),
            len: 0,
            stored: 0,
            counted: 0,
            last: Pages::new(slots, 0),
            queue: Vec::with_capacity(QUEUE),
            is_counting: true,
            memory,
            small_start,
            sorter: Sorter::new(Order::Keys),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stored == 0
    }

    /// Adds a record, unless the buffer is full. An empty buffer takes a record of any size.
    #[inline(always)]
    pub fn push(&mut self, record: Record) -> bool {
        let end = self.len + COUNT + record.room();
        let is_full = end > self.memory / 3 || self.stored * Sorter::PER_RECORD > self.memory / 3 * 2;
        if is_full && !self.is_empty() {
            return false;
        }
        if end > self.buffer.len() {
            self.buffer = Pages::new(end.max(self.memory / 3), self.small_start);
        }
        let start = self.len + COUNT;
        self.buffer[self.len..start].fill(0);
        self.len = start + record.write(&mut self.buffer[start..]);
        self.stored += 1;
        if self.is_counting {
            let slot = record.key.stable_hash() as usize & (self.last.len() - 1);
            sys::prefetch(&self.last, slot);
            self.queue.push((slot, start));
            if self.queue.len() == QUEUE {
                self.count_repeats();
            }
        }
        true
    }

    /// Takes the queued records that are repeats out of the buffer.
    #[inline(never)]
    fn count_repeats(&mut self) {
        let (buffer, last) = (&mut self.buffer[..], &mut self.last[..]);
        let Some(&(_, first)) = self.queue.first() else { return };
        self.queue.iter().for_each(|&(slot, _)| sys::prefetch(buffer, last[slot] as usize));
        self.len = first - COUNT;
        for (slot, start) in self.queue.drain(..) {
            let (record, len) = Record::read(&buffer[start..]);
            if let earlier @ 1.. = last[slot] as usize
                && is_same(Record::read(&buffer[earlier..]).0, record)
                && let Some(repeats) = repeats(buffer, earlier).checked_add(1)
            {
                buffer[earlier - COUNT..earlier].copy_from_slice(&repeats.to_ne_bytes());
                (self.stored, self.counted) = (self.stored - 1, self.counted + 1);
            } else {
                buffer.copy_within(start - COUNT..start + len, self.len);
                last[slot] = (self.len + COUNT) as u32;
                self.len += COUNT + len;
            }
        }
        self.is_counting = self.stored < TRIAL || self.counted >= self.stored / 4;
    }

    /// Calls `visit` with each record in order and the number of times that it came, then empties all.
    #[inline(always)]
    pub fn drain(&mut self, mut visit: impl FnMut(Record, u64) -> Result<()>) -> Result<()> {
        const AHEAD: usize = 32;
        self.count_repeats();
        self.sort();
        let mut ahead = self.sorter.starts().skip(AHEAD);
        for start in self.sorter.starts() {
            sys::prefetch(&self.buffer, ahead.next().unwrap_or(start));
            visit(Record::read(&self.buffer[start..]).0, 1 + u64::from(repeats(&self.buffer, start)))?;
        }
        drop(ahead);
        self.last.fill(0);
        (self.len, self.stored, self.counted, self.is_counting) = (0, 0, 0, true);
        Ok(())
    }

    fn sort(&mut self) {
        self.sorter.clear(self.stored);
        let mut end = 0;
        while end < self.len {
            let start = end + COUNT;
            end = start + Record::read(&self.buffer[start..]).1;
            self.sorter.add(&self.buffer, start..end);
        }
        self.sorter.sort(&self.buffer);
    }
}

#[inline(always)]
fn repeats(buffer: &[u8], start: usize) -> u32 {
    u32::from_ne_bytes(*buffer[..start].last_chunk().expect("a count precedes each record"))
}

#[inline(always)]
fn is_same(a: Record, b: Record) -> bool {
    let (same_cut, a, b) = (a.key.len() == b.key.len(), a.joined(), b.joined());
    same_cut & (a.len() == b.len()) & (a.head() == b.head()) && (a.len() <= HEAD || a[HEAD..] == b[HEAD..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_buffer_comes_out_as_a_stable_sort_of_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let rounds =
            [(4 << 10, 4, 5, 2), (1 << 20, 64, 300, 2), (8 << 20, 1024, 9, 1), (8 << 20, 16, 900, 90)];
        for (memory, slots, keys, values) in rounds {
            let mut tally = Tally::with_sizes(memory, slots, 0);
            let mut pushed: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
            let check = |tally: &mut Tally, pushed: &mut Vec<(Vec<u8>, Vec<u8>)>| {
                let mut drained = Vec::new();
                let visit = |Record { key, value }: Record, times| {
                    drained.extend(std::iter::repeat_n((key.to_vec(), value.to_vec()), times as usize));
                    Ok(())
                };
                tally.drain(visit).unwrap();
                pushed.sort_by(|a, b| a.0.cmp(&b.0));
                assert!(drained == std::mem::take(pushed), "in {memory} bytes");
            };
            for _ in 0..(memory / 64).clamp(2000, TRIAL + 9000) {
                let mut text = |kinds| {
                    let kind = random.usize(..kinds);
                    let width = if random.u16(..500) == 0 { 5000 } else { kind % 3 * 9 };
                    format!("{kind:width$}").into_bytes()
                };
                let (key, value) = (text(keys), text(values));
                while !tally.push(Record { key: key[..].into(), value: value[..].into() }) {
                    check(&mut tally, &mut pushed);
                }
                pushed.push((key, value));
            }
            check(&mut tally, &mut pushed);
        }
    }
}
