//! Sorts entries as numbers. It knows nothing of the records that they stand for.

use wide::i32x4;

use super::record::Entry;

/// Up to this many, comparing beats counting.
pub(super) const FEW: usize = 48;

/// Picks the bits that tell entries apart. Text uses few of each byte's bits, so a digit is packed
/// from the varying low bits of up to three bytes.
#[derive(Clone, Copy, Default)]
struct Digit {
    byte: [usize; 3],
    mask: [u32; 3],
    scale: [u32; 3],
    excess: u32,
    bits: u32,
}

impl Digit {
    fn new(varying: Entry, most_bits: u32) -> Self {
        let varying = varying.to_ne_bytes();
        let from_top = (0..16).map(|at| if cfg!(target_endian = "little") { 15 - at } else { at });
        let mut digit = Self::default();
        for (field, byte) in from_top.filter(|&byte| varying[byte] != 0).take(3).enumerate() {
            if digit.bits >= most_bits {
                break;
            }
            let width = 8 - varying[byte].leading_zeros();
            digit.scale.iter_mut().for_each(|scale| *scale <<= width);
            (digit.byte[field], digit.mask[field], digit.scale[field]) = (byte, (1 << width) - 1, 1);
            digit.bits += width;
        }
        digit.excess = digit.bits.saturating_sub(most_bits);
        digit.bits -= digit.excess;
        digit
    }

    #[inline(always)]
    fn of(&self, entry: &Entry) -> usize {
        let bytes: &[u8; 16] = bytemuck::cast_ref(entry);
        let field = |at: usize| (u32::from(bytes[self.byte[at] & 15]) & self.mask[at]) * self.scale[at];
        ((field(0) + field(1) + field(2)) >> self.excess) as usize
    }
}

/// Sorts `entries`, whose tags ascend, leaving the result in `spare` if `into_spare`.
#[inline]
pub(super) fn radix_sort(entries: &mut [Entry], spare: &mut [Entry], into_spare: bool) {
    match entries.len() {
        len if len <= FEW => sort_few(entries),
        _ if entries.is_sorted() => {}
        ..1024 => return distribute::<256>(entries, spare, into_spare),
        _ => return distribute::<2048>(entries, spare, into_spare),
    }
    if into_spare {
        spare.copy_from_slice(entries);
    }
}

#[inline(never)]
fn distribute<const BUCKETS: usize>(entries: &mut [Entry], spare: &mut [Entry], into_spare: bool) {
    let digit = Digit::new(varying(entries), BUCKETS.ilog2());

    let mut next = [0u32; BUCKETS];
    for entry in &*entries {
        next[digit.of(entry) % BUCKETS] += 1;
    }
    let mut total = 0;
    for slot in &mut next[..1 << digit.bits] {
        total += std::mem::replace(slot, total);
    }
    for entry in &*entries {
        let slot = &mut next[digit.of(entry) % BUCKETS];
        spare[*slot as usize] = *entry;
        *slot += 1;
    }

    // Neighbouring small buckets are finished together: they are nearly in order already.
    let (mut start, mut finished) = (0, 0);
    for &end in &next[..1 << digit.bits] {
        let end = end as usize;
        if end - start > 8 {
            finish_small(&mut spare[finished..start], &mut entries[finished..start], !into_spare);
            radix_sort(&mut spare[start..end], &mut entries[start..end], !into_spare);
            finished = end;
        }
        start = end;
    }
    finish_small(&mut spare[finished..], &mut entries[finished..], !into_spare);
}

#[inline]
fn finish_small(entries: &mut [Entry], spare: &mut [Entry], into_spare: bool) {
    insertion_sort(entries);
    if into_spare && !entries.is_empty() {
        spare.copy_from_slice(entries);
    }
}

/// The bits, tags aside, in which any entries differ.
#[inline(always)]
fn varying(entries: &[Entry]) -> Entry {
    entries.iter().fold(0, |varying, entry| varying | (entry ^ entries[0])) >> 32 << 32
}

/// Sorts up to [`FEW`] entries whose tags ascend.
#[inline]
pub(super) fn sort_few(entries: &mut [Entry]) {
    let is_sorted = match entries.len() {
        ..=3 => false,
        4..=12 => place_by_rank::<12>(entries),
        13..=24 => place_by_rank::<24>(entries),
        _ => place_by_rank::<FEW>(entries),
    };
    if !is_sorted {
        insertion_sort(entries);
    }
}

/// Orders entries by their first 25 varying bits, and says whether those are all. Comparing all pairs in
/// vector registers is several times as fast as a sort whose branches cannot be predicted.
#[inline(never)]
fn place_by_rank<const MOST: usize>(entries: &mut [Entry]) -> bool {
    let varying = varying(entries);
    if varying == 0 {
        return true;
    }
    let shift = varying.leading_zeros();
    let (mut keys, mut unplaced) = ([0; MOST], [0; MOST]);
    for (index, (&entry, (key, copy))) in entries.iter().zip(keys.iter_mut().zip(&mut unplaced)).enumerate() {
        *key = ((entry << shift >> 103) as i32) << 6 | index as i32;
        *copy = entry;
    }
    let mut ranks = [i32x4::ZERO; FEW / 4];
    for &other in &keys[..entries.len()] {
        for (ranks, &keys) in ranks.iter_mut().zip(keys.as_chunks().0) {
            // True is -1.
            *ranks -= i32x4::from_array(keys).simd_gt(i32x4::splat(other));
        }
    }
    for (&entry, &rank) in unplaced[..entries.len()].iter().zip(bytemuck::cast_slice::<_, i32>(&ranks)) {
        entries[rank as usize] = entry;
    }
    varying << shift << 25 == 0
}

/// For entries that are all within a few places of their own.
#[inline(always)]
fn insertion_sort(entries: &mut [Entry]) {
    for end in 1..entries.len() {
        let (entry, mut at) = (entries[end], end);
        while at > 0 && entries[at - 1] > entry {
            entries[at] = entries[at - 1];
            at -= 1;
        }
        entries[at] = entry;
    }
}
