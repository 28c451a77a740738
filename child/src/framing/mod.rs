//! Where records end, in input files and in the output of commands.

mod csv;
mod output;

use anyhow::Result;
use memchr::{memchr, memchr_iter, memchr2, memmem, memrchr, memrchr2};
use mrexec_shared::ByteString;
use mrexec_shared::spec::Framing;

pub(crate) use self::csv::CsvReader;
pub(crate) use self::output::{Assembler, RecordCounter};
use crate::{scan, varint};

/// One record at the start of some bytes.
#[derive(Clone, Copy)]
pub struct Cut {
    /// Where its content starts and ends.
    pub content: (usize, usize),
    /// Where the next record starts.
    pub next: usize,
}

/// Finds record ends. All its methods take bytes that start at a record.
pub enum Cutter {
    Byte(u8),
    AnyNewline,
    Bytes(Box<memmem::Finder<'static>>),
    Csv(Box<CsvReader>),
    LengthPrefixed,
}

impl Cutter {
    pub fn new(framing: &Framing) -> Self {
        match framing {
            Framing::Lines | Framing::WholeFile => Self::Byte(b'\n'),
            Framing::Path => Self::Byte(0),
            Framing::AnyNewline => Self::AnyNewline,
            Framing::Delimited(end) if end.len() == 1 => Self::Byte(end[0]),
            Framing::Delimited(end) => Self::Bytes(Box::new(memmem::Finder::new(&end.0).into_owned())),
            Framing::Csv(delimiter) => Self::Csv(Box::new(CsvReader::new(*delimiter))),
            Framing::Typed => Self::LengthPrefixed,
        }
    }

    /// What to add to a last record that has no end.
    pub fn terminator(&self) -> &[u8] {
        match self {
            Self::Byte(end) => std::slice::from_ref(end),
            Self::AnyNewline | Self::Csv(_) => b"\n",
            Self::Bytes(end) => end.needle(),
            Self::LengthPrefixed => b"",
        }
    }

    /// Whether a reader that starts anywhere finds the same record ends as one that starts at 0.
    pub fn resynchronises(&self) -> bool {
        matches!(self, Self::Byte(_) | Self::AnyNewline)
    }

    /// The first record, if it is whole.
    #[inline]
    pub fn first(&mut self, bytes: &[u8]) -> Option<Cut> {
        let (end, terminator) = match self {
            Self::Byte(end) => (memchr(*end, bytes)?, 1),
            Self::AnyNewline => {
                let end = memchr2(b'\n', b'\r', bytes)?;
                (end, 1 + usize::from(bytes[end..].starts_with(b"\r\n")))
            }
            Self::Bytes(end) => (end.find(bytes)?, end.needle().len()),
            Self::Csv(reader) => (reader.record_len(bytes)? - 1, 1),
            Self::LengthPrefixed => {
                let mut rest = bytes;
                let len = usize::try_from(varint::take(&mut rest)?).ok().filter(|&len| len <= rest.len())?;
                let start = bytes.len() - rest.len();
                return Some(Cut { content: (start, start + len), next: start + len });
            }
        };
        Some(Cut { content: (0, end), next: end + terminator })
    }

    /// How many of the terminator's first bytes the `unended` last record has already: they would form
    /// an end with the first bytes of a whole terminator, as one newline does where two end a record.
    pub fn begun_terminator(&self, unended: &[u8]) -> usize {
        let Self::Bytes(finder) = self else { return 0 };
        let end = finder.needle();
        let tail = &unended[unended.len().saturating_sub(end.len() - 1)..];
        finder.find(&[tail, end].concat()).map_or(0, |at| tail.len() - at)
    }

    /// Only line ends are taken for a terminator that was cut short. Other bytes may as well be content.
    pub fn check_begun(&self, begun: usize) -> Result<(), String> {
        let (end, start) = (self.terminator(), &self.terminator()[..begun]);
        if start.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            return Ok(());
        }
        let (end, start) = (ByteString::from(end), ByteString::from(start));
        Err(format!(
            "the last record ends in {start:?}, which may be data or a part of the delimiter {end:?}"
        ))
    }

    /// The bytes whose meaning does not depend on what follows: a last CR may be half of a CRLF.
    pub fn settled<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        bytes.strip_suffix(b"\r").filter(|_| matches!(self, Self::AnyNewline)).unwrap_or(bytes)
    }

    /// The length and the number of the whole records.
    pub fn whole(&mut self, bytes: &[u8]) -> (usize, u64) {
        if let Some(end) = self.only_byte(bytes) {
            let len = memrchr(end, bytes).map_or(0, |at| at + 1);
            return (len, memchr_iter(end, &bytes[..len]).count() as u64);
        }
        if matches!(self, Self::AnyNewline) && memrchr2(b'\n', b'\r', bytes).is_none() {
            return (0, 0);
        }
        self.leading(bytes, |_, _| true)
    }

    /// The length and the number of the whole records that pass `wanted(number, start)` in a row.
    pub fn leading(&mut self, bytes: &[u8], wanted: impl Fn(u64, usize) -> bool) -> (usize, u64) {
        let (mut len, mut count) = (0, 0);
        while wanted(count, len)
            && let Some(cut) = self.first(&bytes[len..])
        {
            (len, count) = (len + cut.next, count + 1);
        }
        (len, count)
    }

    /// The byte that alone decides where these records end, if there is one.
    fn only_byte(&self, bytes: &[u8]) -> Option<u8> {
        match self {
            Self::Byte(end) => Some(*end),
            Self::AnyNewline => memchr(b'\r', bytes).is_none().then_some(b'\n'),
            Self::Csv(reader) => {
                (memchr(b'"', bytes).is_none() || reader.lines_are_records(bytes.into())).then_some(b'\n')
            }
            Self::Bytes(_) | Self::LengthPrefixed => None,
        }
    }

    /// Calls `visit` with the start and end of each whole record's content. Returns what [`Self::whole`] would.
    #[inline(always)]
    pub fn for_each(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(usize, usize) -> Result<()>,
    ) -> Result<(usize, u64)> {
        match self.only_byte(bytes) {
            Some(end) => scan::for_each_terminated(bytes, end, visit),
            None => self.for_each_cut(bytes, &mut visit),
        }
    }

    fn for_each_cut(
        &mut self,
        bytes: &[u8],
        visit: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<(usize, u64)> {
        let (mut len, mut count) = (0, 0);
        while let Some(cut) = self.first(&bytes[len..]) {
            visit(len + cut.content.0, len + cut.content.1)?;
            (len, count) = (len + cut.next, count + 1);
        }
        Ok((len, count))
    }
}
