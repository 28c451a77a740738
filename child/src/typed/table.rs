//! The hash table in which a map combines values. It is bounded, and steps aside for keys that do
//! not repeat.

use std::marker::PhantomData;
use std::num::NonZeroU64;

use anyhow::Result;

use super::{Combiner, Datum};
use crate::span::{Span, mix};
use crate::sys;

/// Look-ups are queued and then prefetched in one tight loop, so that their misses of the cache and
/// of the page tables overlap.
const QUEUE: usize = 256;
const FIRST_SLOTS: usize = 4 * QUEUE;
/// Fewer keys than this say little about whether keys repeat.
const TRIAL_KEYS: usize = 1 << 17;
/// A key of up to this many bytes lives in its slot.
const INLINE: usize = 15;
const LONG: u64 = 0xff << 56;

/// A short key's bytes, with its length plus one in the last; or a long key's hash, and `LONG` with
/// its offset among the stored keys.
#[derive(Clone, Copy, PartialEq)]
struct Packed {
    low: u64,
    high: NonZeroU64,
}

impl Packed {
    #[inline(always)]
    fn new(key: Span, store: &mut Vec<u8>) -> Self {
        let (low, high) = if key.len() <= INLINE {
            let head = key.head();
            (head as u64, (head >> 64) as u64 | (key.len() as u64 + 1) << 56)
        } else {
            let offset = store.len() as u64;
            store.extend_from_slice(&(key.len() as u32).to_ne_bytes());
            key.append_to(store);
            (xxhash_rust::xxh3::xxh3_64(&key), LONG | offset)
        };
        Self { low, high: NonZeroU64::new(high).unwrap_or(NonZeroU64::MAX) }
    }

    #[inline(always)]
    fn is_long(self) -> bool {
        self.high.get() >= LONG
    }

    /// Slots are picked by the low bits, and partitions by the high ones, so that reading one
    /// partition of an earlier job does not crowd one part of the table.
    #[inline(always)]
    fn hash(self) -> usize {
        if self.is_long() { self.low as usize } else { mix(self.joined()) as usize }
    }

    #[inline(always)]
    fn joined(self) -> u128 {
        u128::from(self.low) | u128::from(self.high.get()) << 64
    }

    /// Where a long key is stored.
    #[inline(always)]
    fn offset(self) -> usize {
        (self.high.get() & !LONG) as usize
    }

    /// A long key's length and bytes as they are stored.
    #[inline(always)]
    fn stored(self, store: &[u8]) -> &[u8] {
        let rest = &store[self.offset()..];
        &rest[..4 + u32::from_ne_bytes(*rest.first_chunk().expect("a length")) as usize]
    }
}

type Slot<A> = Option<(Packed, A)>;

/// Takes each key and its accumulator when the table is emptied.
pub(super) trait Drain<A> {
    fn take(&mut self, key: Span, acc: &A) -> Result<()>;
}

pub(super) struct Table<V: Datum, C: Combiner<V>> {
    combiner: C,
    slots: Vec<Slot<C::Acc>>,
    len: usize,
    long_keys: Vec<u8>,
    queue: Vec<(Packed, C::Acc)>,
    queued_keys: Vec<u8>,
    /// An upper estimate of what accumulators have allocated.
    heap: usize,
    memory: usize,
    /// Values since the table was last empty.
    values: usize,
    /// Values still to pass by the table, and how many the next failed trial adds.
    bypass: usize,
    next_bypass: usize,
    _values: PhantomData<V>,
}

impl<V: Datum, C: Combiner<V>> Table<V, C> {
    pub fn new(combiner: C, memory: usize) -> Self {
        Self {
            combiner,
            slots: empty_slots(if C::COMBINES { FIRST_SLOTS } else { 0 }),
            len: 0,
            long_keys: Vec::new(),
            queue: Vec::with_capacity(QUEUE),
            queued_keys: Vec::new(),
            heap: 0,
            memory,
            values: 0,
            bypass: 0,
            next_bypass: 8 * TRIAL_KEYS,
            _values: PhantomData,
        }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Span, value: V::Ref<'_>, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        if self.bypass > 0 {
            self.bypass -= 1;
            return drain.take(key, &self.combiner.first(value));
        }
        let packed = Packed::new(key, &mut self.queued_keys);
        if std::mem::needs_drop::<C::Acc>() {
            return self.fold_now(packed, value, drain);
        }
        self.queue.push((packed, self.combiner.first(value)));
        if self.queue.len() == QUEUE || key.len() > 1 << 10 { self.work_off(drain) } else { Ok(()) }
    }

    /// An accumulator that allocates is folded in place rather than made for each value.
    fn fold_now(&mut self, key: Packed, value: V::Ref<'_>, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        let index = self.find(key, key.hash());
        let is_new = self.slots[index].is_none();
        match &mut self.slots[index] {
            Some((_, acc)) => self.combiner.fold(acc, value),
            None => self.insert(index, key, self.combiner.first(value)),
        }
        // The store of the queued key is free again, so it serves to measure the value.
        let len = V::with_bytes(value, &[], &mut self.queued_keys, |bytes| Ok(bytes.len()))?;
        self.heap += 48 + 2 * len;
        if is_new && let Some((_, acc)) = &self.slots[index] {
            // A histogram or a sketch starts far larger than its value, and its zeros encode as a byte each.
            let own = C::Acc::with_bytes(acc.lend(), &[], &mut self.queued_keys, |bytes| Ok(bytes.len()))?;
            self.heap += 8 * own.saturating_sub(len + 4);
        }
        self.queued_keys.clear();
        self.values += 1;
        self.keep_bounds(drain)
    }

    #[inline(never)]
    fn work_off(&mut self, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        let mut queue = std::mem::take(&mut self.queue);
        let mut homes = [0; QUEUE];
        for ((key, _), home) in queue.iter().zip(&mut homes) {
            *home = key.hash() & (self.slots.len() - 1);
            sys::prefetch(&self.slots, *home);
            sys::prefetch(&self.slots, *home + 1);
        }
        if !self.queued_keys.is_empty() {
            for (_, &home) in queue.iter().zip(&homes).filter(|((key, _), _)| key.is_long()) {
                if let Some((key, _)) = &self.slots[home] {
                    sys::prefetch(&self.long_keys, key.offset());
                }
            }
        }
        self.values += queue.len();
        for ((key, later), home) in queue.drain(..).zip(homes) {
            match &mut self.slots[home] {
                Some((other, acc)) if *other == key && !key.is_long() => self.combiner.merge(acc, later),
                _ => self.merge_or_insert(key, home, later),
            }
        }
        self.queue = queue;
        self.queued_keys.clear();
        self.keep_bounds(drain)
    }

    /// Apart from the loop over the queue, which then keeps its few variables in registers.
    #[inline(never)]
    fn merge_or_insert(&mut self, key: Packed, hash: usize, later: C::Acc) {
        let index = self.find(key, hash);
        match &mut self.slots[index] {
            Some((_, acc)) => self.combiner.merge(acc, later),
            None => self.insert(index, key, later),
        }
    }

    /// The slot that holds a queued key, or else the free one where it belongs.
    #[inline(always)]
    fn find(&self, key: Packed, hash: usize) -> usize {
        let mask = self.slots.len() - 1;
        let mut index = hash & mask;
        while let Some((other, _)) = &self.slots[index] {
            let is_same = other.low == key.low
                && if key.is_long() {
                    other.is_long() && other.stored(&self.long_keys) == key.stored(&self.queued_keys)
                } else {
                    other.high == key.high
                };
            if is_same {
                break;
            }
            index = (index + 1) & mask;
        }
        index
    }

    #[inline(always)]
    fn insert(&mut self, index: usize, mut key: Packed, acc: C::Acc) {
        if key.is_long() {
            let high = NonZeroU64::new(LONG | self.long_keys.len() as u64).expect("LONG is not zero");
            self.long_keys.extend_from_slice(key.stored(&self.queued_keys));
            key.high = high;
        }
        self.slots[index] = Some((key, acc));
        self.len += 1;
    }

    /// Leaves room for another queue of keys.
    #[inline(always)]
    fn keep_bounds(&mut self, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        // Frequent keys come early and stay at their own slot, so a large table can afford to be fuller.
        let eighths = if self.slots.len() < 1 << 20 { 4 } else { 5 };
        let is_full =
            self.len + QUEUE > self.slots.len() / 8 * eighths || self.beside_slots() > self.memory / 2;
        if is_full { self.make_room(drain) } else { Ok(()) }
    }

    fn beside_slots(&self) -> usize {
        self.long_keys.len() + self.heap
    }

    #[cold]
    fn make_room(&mut self, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        // Old and new slots exist together while the table grows.
        let can_grow = 3 * size_of_val(&self.slots[..]) + self.beside_slots() <= self.memory
            && self.beside_slots() <= self.memory / 2;
        let repeats = self.values - self.len;
        if (self.len + QUEUE >= TRIAL_KEYS || !can_grow) && repeats < self.len / 8 {
            self.bypass = self.next_bypass.min(64 * self.len);
            self.next_bypass *= 2;
        } else if can_grow {
            self.grow();
            return Ok(());
        }
        self.empty_into(drain)
    }

    fn grow(&mut self) {
        // Growing in larger steps saves rehashing, and sparse small tables have shorter probes.
        let is_ample = 16 * size_of_val(&self.slots[..]) <= self.memory && self.slots.len() < 1 << 20;
        let mut slots = empty_slots(self.slots.len() * if is_ample { 4 } else { 2 });
        let mask = slots.len() - 1;
        for (key, acc) in std::mem::take(&mut self.slots).into_iter().flatten() {
            let mut index = key.hash() & mask;
            while slots[index].is_some() {
                index = (index + 1) & mask;
            }
            slots[index] = Some((key, acc));
        }
        self.slots = slots;
    }

    fn empty_into(&mut self, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        (self.len, self.values, self.heap) = (0, 0, 0);
        for index in 0..self.slots.len() {
            if !self.long_keys.is_empty()
                && let Some(Some((ahead, _))) = self.slots.get(index + 32)
            {
                sys::prefetch(&self.long_keys, ahead.offset());
            }
            let Some((key, acc)) = self.slots[index].take() else { continue };
            if key.is_long() {
                drain.take(key.stored(&self.long_keys)[4..].into(), &acc)?;
            } else {
                let room = [key.joined().to_le_bytes(); 2];
                drain.take(Span::new(room.as_flattened(), (key.high.get() >> 56) as usize - 1), &acc)?;
            }
        }
        self.long_keys.clear();
        Ok(())
    }

    pub fn finish(&mut self, drain: &mut impl Drain<C::Acc>) -> Result<()> {
        if C::COMBINES { self.work_off(drain).and_then(|()| self.empty_into(drain)) } else { Ok(()) }
    }
}

fn empty_slots<A>(count: usize) -> Vec<Slot<A>> {
    let mut slots = sys::huge_vec(count);
    slots.resize_with(count, || None);
    slots
}
