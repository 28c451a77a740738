//! A stable sort of the records in a buffer. Only their entries move.

use std::ops::Range;

use super::radix::{FEW, radix_sort, sort_few};
use super::record::{Entry, Order, PREFIX, Record, common_len, entry, is_whole, ties};
use super::repeats::Repeats;
use crate::span::Span;
use crate::sys::{self, Pages};

/// Sorts records of one buffer, and then hands them out in order.
pub(crate) struct Sorter {
    order: Order,
    /// Two halves of `len`: the entries, which start at `first`, and room to sort them into. Then notes.
    pages: Pages<Entry>,
    first: usize,
    len: usize,
    handed_out: usize,
}

/// Entries that tie on everything before `depth` bytes into their keys or values.
struct Tie {
    entries: Range<usize>,
    in_value: bool,
    depth: usize,
}

impl Sorter {
    /// The memory that sorting takes for each record.
    pub const PER_RECORD: usize = 2 * size_of::<Entry>() + size_of::<u16>();

    pub fn new(order: Order) -> Self {
        Self { order, pages: Pages::default(), first: 0, len: 0, handed_out: 0 }
    }

    /// Starts over, with room for `records`.
    pub fn clear(&mut self, records: usize) {
        (self.first, self.len, self.handed_out) = (0, 0, 0);
        let room = |records| 2 * records + Repeats::notes_len(records);
        if self.pages.len() < room(records) {
            // Spills differ a little in size.
            self.pages = Pages::new(room(records + records / 16), 0);
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    fn entries(&self) -> &[Entry] {
        &self.pages[self.first..][..self.len]
    }

    /// Adds the records in a range of `buffer`, which lies after all that were added before.
    #[inline]
    pub fn add(&mut self, buffer: &[u8], range: Range<usize>) {
        let (entries, mut count, mut at) = (&mut self.pages[..], self.len, range.start);
        while at < range.end {
            // Each record's place follows from the one before, so a miss would stall the loop.
            sys::prefetch(buffer, at + 1024);
            let (record, len) = Record::read(&buffer[at..]);
            entries[count] = entry(record.key, at as u32);
            (count, at) = (count + 1, at + len);
        }
        self.len = count;
    }

    pub fn sort(&mut self, buffer: &[u8]) {
        let mut pending = Vec::new();
        self.sort_level(buffer, &Tie { entries: 0..self.len, in_value: false, depth: 0 }, &mut pending);
        while let Some(tie) = pending.pop() {
            self.sort_level(buffer, &tie, &mut pending);
        }
    }

    /// Sorts entries by what they hold, and reloads those that still tie with their next bytes.
    fn sort_level(&mut self, buffer: &[u8], level: &Tie, pending: &mut Vec<Tie>) {
        let (halves, notes) = self.pages.split_at_mut(2 * self.len);
        let (low, high) = halves.split_at_mut(self.len);
        let (entries, spare) = if self.first == 0 { (low, high) } else { (high, low) };
        let (entries, spare) = (&mut entries[level.entries.clone()], &mut spare[..level.entries.len()]);
        let values_follow = self.order == Order::KeysAndValues && !level.in_value;
        let mut descend = |group: &mut [Entry], start: usize, in_value: bool, depth: usize| {
            let is_last_level = in_value || !values_follow;
            if group.len() <= FEW && is_last_level && group.iter().all(|&entry| is_whole(entry)) {
                sort_few(group);
            } else {
                let start = level.entries.start + start;
                pending.push(Tie { entries: start..start + group.len(), in_value, depth });
            }
        };

        if let Some(repeats) = Repeats::find(entries, spare, notes) {
            // The records are still in the buffer's order, so now their values are cheap to reach.
            let to_value = |entry: Entry| values_follow && is_whole(entry);
            let groups = repeats.sort(entries, spare, |key| match to_value(key) {
                true => entry(record_of(buffer, key).value, key as u32),
                false => key,
            });
            for (key, range) in groups.filter(|(_, range)| range.len() > 1) {
                let group = &mut spare[range.clone()];
                if to_value(key) {
                    descend(group, range.start, true, 0);
                } else if !is_whole(key) {
                    let depth = reload(buffer, group, level.in_value, level.depth + PREFIX);
                    descend(group, range.start, level.in_value, depth);
                }
            }
            // All the entries can as well stay where they are now.
            if entries.len() == self.len {
                self.first = self.len - self.first
            } else {
                entries.copy_from_slice(spare)
            }
            return;
        }

        radix_sort(entries, spare, false);
        let (mut start, mut prefetched) = (0, 0);
        while start + 1 < entries.len() {
            let first = entries[start];
            let len = 1 + entries[start + 1..].iter().take_while(|&&other| ties(first, other)).count();
            let range = start..start + len;
            start += len;
            if len == 1 || is_whole(first) && !values_follow {
                continue;
            }
            // Where ties are rare, the records ahead will not be needed.
            let ahead = (start + (4 * len).min(FEW)).clamp(prefetched, entries.len());
            for &entry in &entries[prefetched.max(start)..ahead] {
                sys::prefetch(buffer, entry as u32 as usize + 8);
            }
            prefetched = ahead;
            let (in_value, depth) =
                if is_whole(first) { (true, 0) } else { (level.in_value, level.depth + PREFIX) };
            let group = &mut entries[range.clone()];
            let depth = reload(buffer, group, in_value, depth);
            descend(group, range.start, in_value, depth);
        }
    }

    /// The length of the start that all keys share.
    pub fn common_key_len(&self, buffer: &[u8]) -> usize {
        let key =
            |entry: Option<&Entry>| entry.map_or(Span::default(), |&entry| record_of(buffer, entry).key);
        common_len(&key(self.entries().first()), &key(self.entries().last()))
    }

    /// Where each record starts, in order.
    pub fn starts(&self) -> impl Iterator<Item = usize> {
        self.entries().iter().map(|&entry| entry as u32 as usize)
    }

    /// Appends the next records in order until `out` has `len` bytes; `false` if none were left.
    pub fn next_records(&mut self, buffer: &[u8], out: &mut Vec<u8>, len: usize) -> bool {
        const AHEAD: usize = 32;
        let rest = &self.entries()[self.handed_out..];
        let mut taken = 0;
        while let Some(&entry) = rest.get(taken) {
            let stored = &buffer[entry as u32 as usize..];
            let stored = Span::new(stored, Record::read(stored).1);
            if let Some(&ahead) = rest.get(taken + AHEAD) {
                // Its length is not known yet; this record's is a good guess.
                let start = ahead as u32 as usize;
                sys::prefetch(buffer, start);
                sys::prefetch(buffer, start + stored.len().clamp(32, 64));
                if stored.len() > 64 {
                    sys::prefetch(buffer, start + stored.len().min(128));
                }
            }
            stored.append_to(out);
            taken += 1;
            if out.len() >= len {
                break;
            }
        }
        self.handed_out += taken;
        taken > 0
    }
}

#[inline(always)]
fn record_of(buffer: &[u8], entry: Entry) -> Record<'_> {
    Record::read(&buffer[entry as u32 as usize..]).0
}

/// Fills entries from `depth` bytes into their keys or values, or from further on if all share
/// those bytes too. Returns the depth used.
fn reload(buffer: &[u8], entries: &mut [Entry], in_value: bool, depth: usize) -> usize {
    let part = |entry: Entry, depth: usize| {
        let record = record_of(buffer, entry);
        if in_value { record.value } else { record.key }.skip(depth)
    };
    let (first, last) = (part(entries[0], depth), part(entries[entries.len() - 1], depth));
    let mut common = 0;
    if first.len() > PREFIX && ties(entry(first, 0), entry(last, 0)) {
        common = common_len(&first, &last);
        for &other in &*entries {
            common = common_len(&first[..common], &part(other, depth));
            if common == 0 {
                break;
            }
        }
    }
    for at in 0..entries.len() {
        if let Some(&ahead) = entries.get(at + 16) {
            sys::prefetch(buffer, ahead as u32 as usize + depth);
        }
        entries[at] = entry(part(entries[at], depth + common), entries[at] as u32);
    }
    depth + common
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_stable_sort_on_awkward_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..120 {
            let alphabet: &[u8] = [&b"\0\x01"[..], b"0123456789", b"a\xff\x80z", b"a"][round % 4];
            let (prefix, longest) = (random.usize(..40), random.usize(1..30));
            let count = if round % 5 == 0 { 9000 } else { random.usize(..300) };
            let mut text = |prefix: usize| {
                let len = random.usize(..longest);
                let tail = (0..len).map(|_| alphabet[random.usize(..alphabet.len())]);
                std::iter::repeat_n(b'p', prefix).chain(tail).collect::<Vec<u8>>()
            };
            let mut records: Vec<_> = (0..count).map(|_| (text(prefix), text(prefix / 2))).collect();
            if round % 10 == 0 {
                // Few keys, each many times.
                (0..count).for_each(|at| records[at].0 = records[at % 300].0.clone());
            }
            let mut buffer = Vec::new();
            for (key, value) in &records {
                Record { key: key[..].into(), value: value[..].into() }.append_to(&mut buffer);
            }
            let order = if round % 3 == 0 { Order::KeysAndValues } else { Order::Keys };
            let mut sorter = Sorter::new(order);
            sorter.clear(count);
            sorter.add(&buffer, 0..buffer.len());
            sorter.sort(&buffer);
            let mut sorted = Vec::new();
            sorter.next_records(&buffer, &mut sorted, usize::MAX);

            match order {
                Order::Keys => records.sort_by(|a, b| a.0.cmp(&b.0)),
                Order::KeysAndValues => records.sort(),
            }
            let sorted: Vec<_> = Record::all(&sorted).map(|r| (r.key.to_vec(), r.value.to_vec())).collect();
            assert!(sorted == records, "round {round}");
        }
    }
}
