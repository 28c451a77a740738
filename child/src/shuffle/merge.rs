//! Merges sorted streams with a tournament tree. Ties go to the earlier stream.

use anyhow::Result;

use super::record::{Entry, Order, Record, common_len, entry, is_whole, ties};
use crate::blocks::Blocks;
use crate::span::Span;
use crate::sys;

/// A stream that has ended. No record's entry has this length byte.
const ENDED: Entry = Entry::MAX;

/// A sorted stream, and the length of the start that its keys share.
pub(super) struct Sorted {
    pub blocks: Box<dyn Blocks + Send>,
    pub common: usize,
}

struct Cursor {
    blocks: Box<dyn Blocks + Send>,
    block: Vec<u8>,
    at: usize,
    /// An entry of the current record's value, if values are sorted.
    value: Entry,
}

impl Cursor {
    #[inline(always)]
    fn record(&self) -> Record<'_> {
        Record::read(&self.block[self.at..]).0
    }

    /// Readies the current record for the tournament, as that of stream `index`.
    #[inline(always)]
    fn enter(&mut self, index: usize, order: Order, common: usize) -> Entry {
        let Record { key, value } = Record::read(&self.block[self.at..]).0;
        if order == Order::KeysAndValues {
            self.value = entry(value, index as u32);
        }
        entry(key.skip(common), index as u32)
    }
}

pub(super) struct Merge {
    order: Order,
    cursors: Vec<Cursor>,
    /// The loser of each match; the winner of them all is at 0.
    tree: Vec<Entry>,
    /// Bytes that all keys share, which entries leave out.
    common: usize,
    block_len: usize,
}

impl Merge {
    pub fn start(streams: Vec<Sorted>, order: Order, block_len: usize) -> Result<Sorted> {
        let mut common = streams.iter().map(|stream| stream.common).min().unwrap_or(0);
        let mut cursors = Vec::new();
        for Sorted { mut blocks, .. } in streams {
            let mut block = Vec::new();
            if blocks.next(&mut block)? {
                cursors.push(Cursor { blocks, block, at: 0, value: 0 });
            }
        }
        for cursor in &cursors {
            common = common_len(&cursors[0].record().key[..common], &cursor.record().key);
        }
        let count = cursors.len();
        let mut merge = Self { order, cursors, tree: vec![ENDED; count.max(1)], common, block_len };
        let mut winners = vec![ENDED; count];
        winners.extend((0..count).map(|index| merge.cursors[index].enter(index, order, common)));
        for node in (1..count).rev() {
            (winners[node], merge.tree[node]) = merge.play(winners[2 * node], winners[2 * node + 1]);
        }
        merge.tree[0] = winners.get(1).copied().unwrap_or(ENDED);
        Ok(Sorted { blocks: Box::new(merge), common })
    }

    /// The winner and the loser.
    #[inline(always)]
    fn play(&self, a: Entry, b: Entry) -> (Entry, Entry) {
        if !ties(a, b) || is_whole(a) && self.order == Order::Keys {
            return sys::swapped_if(b < a, a, b);
        }
        if is_whole(a) {
            let [first, second] = [a, b].map(|entry| self.cursors[entry as u32 as usize].value);
            if !ties(first, second) || is_whole(first) {
                return sys::swapped_if(second < first, a, b);
            }
        }
        self.settle(a, b)
    }

    #[cold]
    fn settle(&self, a: Entry, b: Entry) -> (Entry, Entry) {
        let record = |entry: Entry| self.cursors[entry as u32 as usize].record();
        let a_wins =
            a == ENDED || self.order.compare(record(a), record(b), self.common).then(a.cmp(&b)).is_lt();
        if a_wins { (a, b) } else { (b, a) }
    }
}

impl Blocks for Merge {
    fn next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        out.clear();
        let mut winner = self.tree[0];
        while winner != ENDED && out.len() < self.block_len {
            let index = winner as u32 as usize;
            let cursor = &mut self.cursors[index];
            let stored = &cursor.block[cursor.at..];
            let len = Record::read(stored).1;
            if len < self.block_len || len < cursor.block.len() {
                Span::new(stored, len).append_to(out);
                cursor.at += len;
            } else if out.is_empty() {
                // A long record that has a block to itself is not copied.
                std::mem::swap(out, &mut cursor.block);
                cursor.at = cursor.block.len();
            } else {
                break;
            }
            // The processor's own prefetcher cannot follow this many streams.
            sys::prefetch(&cursor.block, cursor.at + len.max(64) + 64);
            sys::prefetch(&cursor.block, cursor.at + 2 * len.max(64) + 16);
            if cursor.at == cursor.block.len() {
                cursor.at = 0;
                if !cursor.blocks.next(&mut cursor.block)? {
                    cursor.block = Vec::new();
                }
            }
            let next = match cursor.block.is_empty() {
                true => ENDED,
                false => cursor.enter(index, self.order, self.common),
            };
            if next == winner && is_whole(next) && self.order == Order::Keys {
                continue;
            }
            winner = next;
            let mut node = (self.cursors.len() + index) / 2;
            while node > 0 {
                (winner, self.tree[node]) = self.play(winner, self.tree[node]);
                node /= 2;
            }
        }
        self.tree[0] = winner;
        Ok(!out.is_empty())
    }
}
