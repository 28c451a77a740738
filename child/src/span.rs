//! Byte slices that know what follows them, so that short ones move without a branch on length.

use std::ops::Deref;

use crate::sys;

/// Slices up to this long are copied as one fixed-size chunk.
pub(crate) const CHUNK: usize = 32;
/// The bytes of a [`Span::head`].
pub(crate) const HEAD: usize = size_of::<u128>();

/// Up to [`HEAD`] bytes as the low ones of a little-endian number, and how many they are.
pub(crate) type Packed = (u128, usize);

/// For each length, a mask of that many bytes: its low word, and in the second list its high one.
/// Apart, so that the compiler keeps the words out of vector registers, from which they return slowly.
static LOW_BYTES: [[u64; 17]; 2] = {
    let mut masks = [[u64::MAX; 17]; 2];
    let mut len = 0;
    while len < 16 {
        let mask: u128 = (1 << (8 * len)) - 1;
        (masks[0][len], masks[1][len]) = (mask as u64, (mask >> 64) as u64);
        len += 1;
    }
    masks
};

/// The first `len` bytes of a longer slice.
///
/// Lengths of words and keys are too irregular for a branch predictor. Reading past their end and
/// masking costs less, and is safe because the bytes beyond are part of `room`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span<'a> {
    room: &'a [u8],
    len: usize,
}

impl<'a> Span<'a> {
    /// The first `len` bytes of `room`.
    #[inline(always)]
    pub fn new(room: &'a [u8], len: usize) -> Self {
        debug_assert!(len <= room.len());
        Self { room, len }
    }

    /// `bytes`, with the rest of `buffer` as room if they lie in it.
    #[inline(always)]
    pub fn within(buffer: &'a [u8], bytes: &'a [u8]) -> Self {
        let start = bytes.as_ptr().addr().wrapping_sub(buffer.as_ptr().addr());
        match buffer.get(start..) {
            Some(room) if room.len() >= bytes.len() => Self { room, len: bytes.len() },
            _ => bytes.into(),
        }
    }

    /// The number of bytes.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The bytes.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.room[..self.len]
    }

    /// The first `len` bytes.
    #[inline(always)]
    pub fn take(self, len: usize) -> Self {
        Self { room: self.room, len: len.min(self.len) }
    }

    /// All but the first `len` bytes.
    #[inline(always)]
    pub fn skip(self, len: usize) -> Self {
        let len = len.min(self.len);
        Self { room: &self.room[len..], len: self.len - len }
    }

    /// The bytes from `start` to `end`, which are in order and within the span.
    #[inline(always)]
    pub(crate) fn between(self, start: usize, end: usize) -> Self {
        Self::new(&self.room[start..], end - start)
    }

    /// The bytes and all that is known to follow them.
    pub(crate) fn room(self) -> &'a [u8] {
        self.room
    }

    /// With the next `len` bytes of the room.
    #[inline(always)]
    pub(crate) fn extended(self, len: usize) -> Self {
        Self::new(self.room, self.len + len)
    }

    /// The first `N` bytes of the room, if it has them.
    #[inline(always)]
    pub(crate) fn chunk<const N: usize>(self) -> Option<&'a [u8; N]> {
        self.room.first_chunk()
    }

    /// The first 16 bytes as a little-endian number, padded with zeros.
    #[inline(always)]
    pub fn head(self) -> u128 {
        let Some(chunk) = self.chunk::<16>() else { return short_head(self.bytes()) };
        let word = |at: usize| u64::from_le_bytes(chunk.as_chunks().0[at]) & LOW_BYTES[at][self.len.min(16)];
        u128::from(word(0)) | u128::from(word(1)) << 64
    }

    /// Appends the bytes to `out`.
    #[inline(always)]
    pub fn append_to(self, out: &mut Vec<u8>) {
        match self.chunk::<CHUNK>() {
            Some(chunk) if self.len <= CHUNK => {
                let end = out.len() + self.len;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ => {
                sys::reserve_pages(out, self.len);
                out.extend_from_slice(self.bytes());
            }
        }
    }

    /// Copies the bytes to the start of `out`, of which [`CHUNK`] bytes may be overwritten.
    #[inline(always)]
    pub(crate) fn copy_to(self, out: &mut [u8]) {
        match self.chunk::<CHUNK>() {
            // An assignment, since the compiler would merge two slice copies into one call of `memcpy`.
            Some(chunk) if self.len <= CHUNK => *out.first_chunk_mut().expect("room for a chunk") = *chunk,
            _ => out[..self.len].copy_from_slice(self.bytes()),
        }
    }

    /// A hash that is the same in every process and release, as partitioning needs.
    #[inline(always)]
    pub fn stable_hash(self) -> u64 {
        if self.len <= 16 { mix(self.head()) } else { xxhash_rust::xxh3::xxh3_64(self.bytes()) }
    }
}

/// Spreads 16 bytes over a word.
#[inline(always)]
pub(crate) fn mix(bytes: u128) -> u64 {
    let low = fold(bytes as u64 ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15);
    fold(low ^ (bytes >> 64) as u64, 0xd1b5_4a32_d192_ed03)
}

/// The two halves of a product, as one word.
#[inline(always)]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Fewer than 16 bytes as a little-endian number, from two loads that may overlap.
#[inline]
fn short_head(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first)) | u128::from(u64::from_le_bytes(*last)) << (8 * (len - 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let last = u64::from(u32::from_le_bytes(*last)) << (8 * (len - 4));
        u128::from(u64::from(u32::from_le_bytes(*first)) | last)
    } else {
        u128::from(bytes.iter().rev().fold(0, |head, &byte| head << 8 | u32::from(byte)))
    }
}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { room: bytes, len: bytes.len() }
    }
}

impl Deref for Span<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.bytes()
    }
}

#[inline(always)]
pub(crate) fn append_packed((head, len): Packed, out: &mut Vec<u8>) {
    let end = out.len() + len;
    out.extend_from_slice(&head.to_le_bytes());
    out.truncate(end);
}

/// Pads `bytes` so that the returned span has room. Clear the vector before using it again.
#[inline(always)]
pub fn with_room(bytes: &mut Vec<u8>) -> Span<'_> {
    let len = bytes.len();
    bytes.extend_from_slice(&[0; CHUNK]);
    Span::new(bytes, len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_never_shows() {
        let bytes: Vec<u8> = (1..=80).collect();
        for len in 0..40 {
            let (roomy, tight) = (Span::new(&bytes, len), Span::from(&bytes[..len]));
            assert_eq!(roomy.head(), tight.head());
            assert_eq!(roomy.stable_hash(), tight.stable_hash());
            let mut out = vec![9];
            roomy.append_to(&mut out);
            assert_eq!(out[1..], bytes[..len]);
        }
    }
}
