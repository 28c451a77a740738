//! Sorts entries that repeat a lot by counting them in a hash table, so that only the distinct are compared.

use std::ops::Range;

use super::radix::radix_sort;
use super::record::{Entry, ties};
use crate::span::fold;
use crate::sys;

/// Fewer entries are not worth a table.
const LEAST: usize = 4096;
/// Entries are looked up so many at a time. The first few batches show whether any repeat.
const BATCH: usize = 256;
const TRIAL: usize = 4 * BATCH;
/// A larger table would not stay in the cache, and kinds are numbered in 16 bits.
const MOST_SLOTS: usize = 1 << 17;
const MOST_KINDS: usize = 1 << 15;
/// The kind of a free slot. No entry has this length byte.
const FREE: Entry = Entry::MAX << 32;

/// Entries sorted into kinds, each of which ties.
pub(super) struct Repeats<'a> {
    /// An entry of each kind, with the number of its entries as its tag. The first is [`FREE`].
    kinds: &'a mut [Entry],
    kind_of: &'a mut [u16],
}

impl<'a> Repeats<'a> {
    /// The length of the `notes` for so many entries.
    pub fn notes_len(entries: usize) -> usize {
        if entries < LEAST { 0 } else { entries.div_ceil(8) + (entries / 4).min(MOST_KINDS) }
    }

    /// `None` if there are too many kinds. `spare` is as long as `entries`.
    #[inline]
    pub fn find(entries: &[Entry], spare: &mut [Entry], notes: &'a mut [Entry]) -> Option<Self> {
        if entries.len() < LEAST || entries.is_sorted() { None } else { Self::count(entries, spare, notes) }
    }

    #[inline(never)]
    fn count(entries: &[Entry], spare: &mut [Entry], notes: &'a mut [Entry]) -> Option<Self> {
        let (kind_of, kinds) =
            notes[..Self::notes_len(entries.len())].split_at_mut(entries.len().div_ceil(8));
        let kind_of = &mut bytemuck::cast_slice_mut(kind_of)[..entries.len()];
        let mask = entries.len().next_power_of_two().min(MOST_SLOTS) - 1;
        let table: &mut [u16] = &mut bytemuck::cast_slice_mut(spare)[..=mask];
        table.fill(0);
        kinds[0] = FREE;
        let (mut found, mut seen) = (1, 0);
        for (entries, kind_of) in entries.chunks(BATCH).zip(kind_of.chunks_mut(BATCH)) {
            // Most are in their first slot. The others are put off, so that this loop has no branch to miss.
            let (mut put_off, mut missed) = ([0; BATCH], 0);
            for (at, (&entry, kind)) in entries.iter().zip(&mut *kind_of).enumerate() {
                *kind = table[hash(entry) & mask];
                let counted = &mut kinds[usize::from(*kind)];
                let is_same = ties(*counted, entry);
                add_to_tag(counted, is_same.into());
                put_off[missed % BATCH] = at as u8;
                missed += usize::from(!is_same);
            }
            for &at in &put_off[..missed] {
                let entry = entries[usize::from(at)];
                let mut slot = hash(entry) & mask;
                while table[slot] != 0 && !ties(kinds[usize::from(table[slot])], entry) {
                    slot = (slot + 1) & mask;
                }
                if table[slot] == 0 {
                    (*kinds.get_mut(found)?, table[slot]) = (entry >> 32 << 32, found as u16);
                    found += 1;
                }
                kind_of[usize::from(at)] = table[slot];
                add_to_tag(&mut kinds[usize::from(table[slot])], 1);
            }
            seen += BATCH;
            if seen == TRIAL && seen - TRIAL / 128 < found {
                return None;
            }
        }
        Some(Self { kinds: &mut kinds[..found], kind_of })
    }

    /// Sorts the entries into `sorted`, replacing each as it moves. Returns each kind with the range that it fills.
    #[inline(always)]
    pub fn sort<R: Fn(Entry) -> Entry>(
        self,
        entries: &[Entry],
        sorted: &mut [Entry],
        replace: R,
    ) -> impl Iterator<Item = (Entry, Range<usize>)> + use<'a, R> {
        const AHEAD: usize = 24;
        let Self { kinds, kind_of } = self;
        let mut next: Vec<u32> = kinds.iter().map(|&kind| kind as u32).collect();
        (0..).zip(&mut *kinds).for_each(|(number, kind)| *kind = *kind >> 32 << 32 | number);
        let kinds = &mut kinds[1..];
        radix_sort(kinds, &mut sorted[..kinds.len()], false);
        let mut total = 0;
        for &kind in &*kinds {
            total += std::mem::replace(&mut next[kind as u16 as usize], total);
        }
        for (at, (&entry, &kind)) in entries.iter().zip(&*kind_of).enumerate() {
            if let Some(&later) = kind_of.get(at + AHEAD) {
                sys::prefetch(sorted, next[usize::from(later)] as usize);
            }
            let place = &mut next[usize::from(kind)];
            sorted[*place as usize] = replace(entry);
            *place += 1;
        }
        let mut start = 0;
        kinds.iter().map(move |&kind| {
            let end = next[kind as u16 as usize] as usize;
            (kind, std::mem::replace(&mut start, end)..end)
        })
    }
}

/// By halves, so that only one is stored again.
#[inline(always)]
fn add_to_tag(entry: &mut Entry, amount: u64) {
    *entry = *entry >> 64 << 64 | Entry::from(*entry as u64 + amount);
}

/// Of all but the tag.
#[inline(always)]
fn hash(entry: Entry) -> usize {
    let (high, low) = ((entry >> 64) as u64, entry as u64 >> 32);
    (fold(high ^ 0x243f_6a88_85a3_08d3, low ^ 0x9e37_79b9_7f4a_7c15) >> 20) as usize
}
