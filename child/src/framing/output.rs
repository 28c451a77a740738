//! The records in a command's output, which arrives in arbitrary pieces.

use anyhow::Result;
use memchr::{memchr, memchr_iter, memmem};
use mrexec_shared::spec::Framing;

use super::Cutter;
use crate::fault;
use crate::span::Span;

/// An unfinished record up to this long is searched again whenever its end may have come.
const SHORT: usize = 64 << 10;

/// Puts records back together.
pub(crate) struct Assembler {
    cutter: Cutter,
    partial: Vec<u8>,
    /// Looking for an end only when `partial` has doubled keeps a long record linear.
    look_at: usize,
    max_record: usize,
}

impl Assembler {
    pub fn new(framing: &Framing, max_record: usize) -> Self {
        Self { cutter: Cutter::new(framing), partial: Vec::new(), look_at: 0, max_record }
    }

    /// Calls `visit` with each record that `bytes` complete, and returns their number.
    #[inline(always)]
    pub fn push(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Span) -> Result<()>) -> Result<u64> {
        let mut count = 0;
        // The rest of the line nearly always ends the record, and then nothing more is copied.
        for most in [self.rest_of_line(bytes), usize::MAX] {
            if self.partial.is_empty() || bytes.is_empty() {
                break;
            }
            let (taken, rest) = bytes.split_at(most.min(bytes.len()));
            self.partial.extend_from_slice(taken);
            bytes = rest;
            if self.partial.len() >= self.look_at || !bytes.is_empty() && self.partial.len() <= SHORT {
                count += self.drain_partial(&mut visit)?;
            }
        }
        let settled = self.cutter.settled(bytes);
        let (len, whole) =
            self.cutter.for_each(settled, |start, end| visit(Span::new(&bytes[start..], end - start)))?;
        self.partial.extend_from_slice(&bytes[len..]);
        Ok(count + whole)
    }

    fn rest_of_line(&self, bytes: &[u8]) -> usize {
        let end = self.cutter.terminator().last().and_then(|&last| memchr(last, bytes));
        end.map_or(bytes.len(), |at| at + 1)
    }

    fn drain_partial(&mut self, visit: &mut dyn FnMut(Span) -> Result<()>) -> Result<u64> {
        let (bytes, max_record) = (self.cutter.settled(&self.partial), self.max_record);
        let too_long = || fault::too_long("a record in a command's output", max_record);
        let (len, count) = self.cutter.for_each(bytes, |start, end| {
            if end - start > max_record {
                Err(too_long())
            } else {
                visit(Span::new(&bytes[start..], end - start))
            }
        })?;
        self.partial.drain(..len);
        if self.partial.len() > max_record + self.cutter.terminator().len() {
            return Err(too_long());
        }
        self.look_at = (2 * self.partial.len()).min(max_record);
        Ok(count)
    }

    /// What has come since the last record end that was found.
    pub fn unfinished(&self) -> &[u8] {
        &self.partial
    }

    /// Calls `visit` with the remaining records, of which the last needs no end.
    pub fn finish(&mut self, visit: &mut dyn FnMut(Span) -> Result<()>) -> Result<u64> {
        let mut count = self.drain_partial(visit)?;
        if !self.partial.is_empty() {
            let begun = self.cutter.begun_terminator(&self.partial);
            self.cutter
                .check_begun(begun)
                .map_err(|problem| fault::refused(format_args!("in a command's output, {problem}")))?;
            self.partial.extend_from_slice(&self.cutter.terminator()[begun..]);
            count += self.drain_partial(visit)?;
        }
        if !self.partial.is_empty() {
            anyhow::bail!("the command's output ends inside a quoted CSV field");
        }
        Ok(count)
    }
}

/// Counts the record ends in bytes that pass through, without holding a record of any length.
pub(crate) struct RecordCounter {
    end: memmem::Finder<'static>,
    /// The last bytes, in which an end may have begun.
    tail: Vec<u8>,
    ends: u64,
    is_open: bool,
}

impl RecordCounter {
    pub fn new(framing: &Framing) -> Self {
        let end = memmem::Finder::new(Cutter::new(framing).terminator()).into_owned();
        Self { end, tail: Vec::new(), ends: 0, is_open: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        if let &[end] = self.end.needle() {
            self.ends += memchr_iter(end, bytes).count() as u64;
            self.is_open = last != end;
            return;
        }
        self.tail.extend_from_slice(bytes);
        let mut start = 0;
        for at in self.end.find_iter(&self.tail) {
            (self.ends, start) = (self.ends + 1, at + self.end.needle().len());
        }
        self.is_open = start < self.tail.len();
        self.tail.drain(..start.max(self.tail.len().saturating_sub(self.end.needle().len())));
    }

    /// The last record needs no end.
    pub fn total(&self) -> u64 {
        self.ends + u64::from(self.is_open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_do_not_depend_on_how_output_arrives() {
        let cases: [(Framing, &str, &[&str]); 6] = [
            (Framing::Lines, "a\r\n\nbc", &["a\r", "", "bc"]),
            (Framing::AnyNewline, "a\r\nb\r\rc\r", &["a", "b", "", "c"]),
            (Framing::Delimited("%%".into()), "a%%%b%%c", &["a", "%b", "c"]),
            (Framing::Delimited("\n\n".into()), "a\n\nb\n", &["a", "b"]),
            (Framing::Delimited("END".into()), "aENDTHE", &["a", "THE"]),
            (Framing::Csv(b','), "a,\"b\n\"\"\"\n\n5\" nail\nc", &["a,\"b\n\"\"\"", "", "5\" nail", "c"]),
        ];
        for (framing, text, expected) in cases {
            for step in 1..=text.len() {
                let mut records = Vec::new();
                let mut keep = |record: Span| {
                    records.push(String::from_utf8(record.to_vec())?);
                    Ok(())
                };
                let mut assembler = Assembler::new(&framing, 100);
                for piece in text.as_bytes().chunks(step) {
                    assembler.push(piece, &mut keep).unwrap();
                }
                assembler.finish(&mut keep).unwrap();
                assert_eq!(records, expected, "{framing:?} in pieces of {step}");
            }
        }
    }
}
