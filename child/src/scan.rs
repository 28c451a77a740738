//! Finds a delimiter in 64 bytes at once, which beats a search per record when records are short.

use wide::u8x16;

use crate::span::Span;

/// A byte, or a set of bytes, to look for.
pub(crate) trait Needle: Copy {
    fn test(self, lane: u8x16) -> u8x16;
}

impl Needle for u8 {
    #[inline(always)]
    fn test(self, lane: u8x16) -> u8x16 {
        lane.simd_eq(u8x16::splat(self))
    }
}

/// Space, and tab to carriage return.
#[derive(Clone, Copy)]
pub(crate) struct Whitespace;

impl Needle for Whitespace {
    #[inline(always)]
    fn test(self, lane: u8x16) -> u8x16 {
        let from_tab = lane - u8x16::splat(b'\t');
        b' '.test(lane) | from_tab.min(u8x16::splat(b'\r' - b'\t')).simd_eq(from_tab)
    }
}

/// Bit `i` says whether byte `i` is `needle`.
#[inline(always)]
fn matches<const N: usize>(bytes: &[u8; N], needle: impl Needle) -> u64 {
    let mut mask = 0;
    for (index, lane) in bytes.as_chunks::<16>().0.iter().enumerate() {
        mask |= u64::from(needle.test(u8x16::from_array(*lane)).to_bitmask()) << (16 * index);
    }
    mask
}

/// Where `needle` is among the first `N` bytes of `span`, for `N` up to 64.
#[inline(always)]
pub(crate) fn matches_in<const N: usize>(span: Span, needle: impl Needle) -> u64 {
    let mask = match span.chunk::<N>() {
        Some(chunk) => matches(chunk, needle),
        None => matches_in_tail(span.bytes(), needle),
    };
    if span.len() < 64 { mask & ((1 << span.len()) - 1) } else { mask }
}

fn matches_in_tail(bytes: &[u8], needle: impl Needle) -> u64 {
    let mut padded = [0; 64];
    padded[..bytes.len()].copy_from_slice(bytes);
    matches(&padded, needle)
}

/// The position of the first `needle`.
#[inline(always)]
pub fn find(span: Span, needle: u8) -> Option<usize> {
    match matches_in::<32>(span, needle) {
        0 if span.len() <= 32 => None,
        0 => memchr::memchr(needle, &span[32..]).map(|at| at + 32),
        mask => Some(mask.trailing_zeros() as usize),
    }
}

/// Calls `visit` with the start and end of each run of bytes that a `terminator` ends. Returns
/// the length and the number of all those, with their terminators.
#[inline(always)]
pub(crate) fn for_each_terminated<E>(
    bytes: &[u8],
    terminator: u8,
    mut visit: impl FnMut(usize, usize) -> Result<(), E>,
) -> Result<(usize, u64), E> {
    let mut ends = [0; WINDOW + 8];
    let (mut start, mut count) = (0, 0);
    for (index, window) in bytes.chunks(WINDOW).enumerate() {
        let found = positions(window, terminator, &mut ends);
        for &end in &ends[..found] {
            let end = index * WINDOW + usize::from(end);
            visit(start, end)?;
            start = end + 1;
        }
        count += found as u64;
    }
    Ok((start, count))
}

const WINDOW: usize = 4096;

/// Lists where `needle` is, in a pass of its own so that the loop over records has a steady branch.
fn positions(window: &[u8], needle: u8, out: &mut [u16; WINDOW + 8]) -> usize {
    // Between the ends of long records, a plain search is faster.
    if memchr::memchr(needle, window).is_none() {
        return 0;
    }
    let mut found = 0;
    let mut list = |base: usize, mut mask: u64| {
        loop {
            // Four at a time whether they are there or not: what is not counted is overwritten.
            let slots = &mut out[found..found + 4];
            for slot in slots {
                *slot = (base as u32 + mask.trailing_zeros()) as u16;
                found += usize::from(mask != 0);
                mask &= mask.wrapping_sub(1);
            }
            if mask == 0 {
                break;
            }
        }
    };
    let (chunks, tail) = window.as_chunks::<64>();
    for (index, chunk) in chunks.iter().enumerate() {
        list(index * 64, matches(chunk, needle));
    }
    if !tail.is_empty() {
        list(chunks.len() * 64, matches_in::<64>(tail.into(), needle));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_terminator_is_found_at_any_density() {
        for step in [1, 2, 7, 63, 64, 65, 5000] {
            let bytes: Vec<u8> = (1..=10_001).map(|at| u8::from(at % step != 0)).collect();
            let mut ends = Vec::new();
            for_each_terminated(&bytes, 0, |_, end| {
                ends.push(end);
                Ok::<_, ()>(())
            })
            .unwrap();
            assert_eq!(ends, memchr::memchr_iter(0, &bytes).collect::<Vec<_>>());
            assert_eq!(find(bytes[..].into(), 0), Some(step - 1));
        }
    }
}
