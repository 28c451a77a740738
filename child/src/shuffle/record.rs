//! A record in buffers and spill files: two lengths, the key, the value.

use std::cmp::Ordering;

use crate::span::{CHUNK, HEAD, Packed, Span};

/// In place of the first length: two 32-bit lengths follow.
const LONG: u8 = u8::MAX;
const LONG_HEADER: usize = 9;

/// A key and a value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    /// What the record is sorted and grouped by.
    pub key: Span<'a>,
    /// The rest.
    pub value: Span<'a>,
}

/// What a reducer's records are sorted by. Records that tie keep the order of the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The key's bytes.
    #[default]
    Keys,
    /// The key's bytes, then the value's.
    KeysAndValues,
}

impl Order {
    /// Compares two records whose keys share their first `common` bytes.
    #[inline]
    pub(crate) fn compare(self, a: Record, b: Record, common: usize) -> Ordering {
        a.key[common..].cmp(&b.key[common..]).then_with(|| match self {
            Self::Keys => Ordering::Equal,
            Self::KeysAndValues => a.value.bytes().cmp(&b.value),
        })
    }
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`, and its stored length.
    #[inline(always)]
    pub(crate) fn read(bytes: &'a [u8]) -> (Self, usize) {
        let (header, key_len, value_len) = match bytes[0] {
            LONG => {
                let len = |at: usize| {
                    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes")) as usize
                };
                (LONG_HEADER, len(1), len(5))
            }
            key_len => (2, usize::from(key_len), usize::from(bytes[1])),
        };
        let key = Span::new(&bytes[header..], key_len);
        (Self { key, value: Span::new(&bytes[header + key_len..], value_len) }, header + key_len + value_len)
    }

    /// Each record of a block.
    #[inline(always)]
    pub(crate) fn all(mut block: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            (!block.is_empty()).then(|| {
                let (record, len) = Self::read(block);
                block = &block[len..];
                record
            })
        })
    }

    #[inline(always)]
    fn is_short(self) -> bool {
        self.key.len().max(self.value.len()) < usize::from(LONG)
    }

    /// The space that [`Self::write`] may touch.
    #[inline(always)]
    pub(crate) fn room(self) -> usize {
        LONG_HEADER + self.key.len() + self.value.len() + CHUNK
    }

    /// Stores the record at the start of `out`, and returns its stored length.
    #[inline(always)]
    pub(crate) fn write(self, out: &mut [u8]) -> usize {
        let (key_len, value_len) = (self.key.len(), self.value.len());
        if key_len.max(value_len) <= HEAD
            && let (Some(key), Some(value)) = (self.key.chunk(), self.value.chunk())
            && let Some(out) = out.first_chunk_mut()
        {
            return write_short(
                (u128::from_le_bytes(*key), key_len),
                (u128::from_le_bytes(*value), value_len),
                out,
            );
        }
        let header = if self.is_short() {
            out[..2].copy_from_slice(&[key_len as u8, value_len as u8]);
            2
        } else {
            out[0] = LONG;
            out[1..5].copy_from_slice(&(key_len as u32).to_le_bytes());
            out[5..9].copy_from_slice(&(value_len as u32).to_le_bytes());
            LONG_HEADER
        };
        self.key.copy_to(&mut out[header..]);
        self.value.copy_to(&mut out[header + key_len..]);
        header + key_len + value_len
    }

    /// Appends the stored record to `out`.
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + self.room(), 0);
        let len = self.write(&mut out[start..]);
        out.truncate(start + len);
    }

    /// The key and the value as one slice, as they lie in a record that the engine hands out.
    #[inline(always)]
    pub fn joined(self) -> Span<'a> {
        self.key.extended(self.value.len())
    }
}

/// Stores a record whose parts fit a head each, and returns its stored length.
#[inline(always)]
pub(super) fn write_short(key: Packed, value: Packed, out: &mut [u8; 2 + 2 * HEAD]) -> usize {
    let key_len = key.1.min(HEAD);
    out[..2].copy_from_slice(&[key_len as u8, value.1 as u8]);
    out[2..][..HEAD].copy_from_slice(&key.0.to_le_bytes());
    out[2 + key_len..][..HEAD].copy_from_slice(&value.0.to_le_bytes());
    2 + key_len + value.1
}

/// How many bytes of a key an [`Entry`] holds.
pub(crate) const PREFIX: usize = 11;

/// Stands for a record in sorts and merges. From the top: 11 bytes of the key, the key's length up
/// to 12, and 32 bits that break ties and lead back to the record. Entries order as integers.
pub(crate) type Entry = u128;

#[inline(always)]
pub(crate) fn entry(key: Span, tag: u32) -> Entry {
    let prefix = key.head().swap_bytes() >> 40 << 40;
    prefix | (key.len().min(PREFIX + 1) as u128) << 32 | u128::from(tag)
}

/// Whether two entries say the same about their keys.
#[inline(always)]
pub(crate) fn ties(a: Entry, b: Entry) -> bool {
    (a ^ b) >> 32 == 0
}

/// Whether an entry holds all of its key, so that a tie means equal keys.
#[inline(always)]
pub(crate) fn is_whole(entry: Entry) -> bool {
    usize::from((entry >> 32) as u8) <= PREFIX
}

/// The length of the start that `a` and `b` share.
#[inline]
pub(crate) fn common_len(a: &[u8], b: &[u8]) -> usize {
    let chunks = a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0);
    let start = 16 * chunks.take_while(|(a, b)| a == b).count();
    start + a[start..].iter().zip(&b[start..]).take_while(|(a, b)| a == b).count()
}
