//! The records of one piece of a file, a block at a time and as they are stored.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use memchr::memchr;
use mrexec_shared::ByteString;
use mrexec_shared::keys::Fields;
use mrexec_shared::spec::{CommandSpec, Framing, Header, JobSpec, ProgramSpec, RecordFormat};
use mrexec_shared::task::Piece;

use super::clean;
use super::source::{BLOCK, Source, bad_file};
use crate::framing::Cutter;
use crate::span::CHUNK;
use crate::{fault, sys};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How a source's files are read.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub launch_dir: &'a Path,
    pub format: &'a RecordFormat,
    pub max_record: usize,
    /// Where fields have names, a blank line is no record.
    pub drops_blank_lines: bool,
}

impl<'a> Reading<'a> {
    pub fn new(spec: &'a JobSpec, source: u32, max_record: usize) -> Self {
        let format = &spec.sources[source as usize].format;
        let has_names = matches!(&spec.program, ProgramSpec::Commands(CommandSpec { keys, .. })
            if !keys.named.is_empty() || keys.fields == Fields::Json);
        let drops_blank_lines = has_names && matches!(format.framing, Framing::Lines | Framing::Csv(_));
        Self { launch_dir: spec.launch_dir.as_path(), format, max_record, drops_blank_lines }
    }

    /// Whether CRLF and a byte-order mark are a way of saving the file rather than data.
    pub fn is_text(&self) -> bool {
        matches!(self.format.framing, Framing::Lines | Framing::AnyNewline | Framing::Csv(_))
    }

    pub fn has_header(&self) -> bool {
        self.format.header != Header::None || self.format.framing == Framing::Typed
    }
}

/// Whole records in a reader's buffer.
#[derive(Clone, Default)]
pub(crate) struct Block {
    pub bytes: Range<usize>,
    pub records: u64,
}

pub(crate) struct PieceReader<'a> {
    reading: Reading<'a>,
    path: ByteString,
    pub source: Source,
    pub cutter: Cutter,
    pub buffer: Vec<u8>,
    /// The part of `buffer` that has been read but not handed out.
    unread: Range<usize>,
    /// The file offset of `buffer[0]`.
    base: u64,
    /// Records that start here or later belong to another piece.
    end: u64,
    /// The offset at which the file turned out to end.
    file_end: Option<u64>,
    /// The file's header record, if it has one and the piece starts with it.
    pub header: Option<ByteString>,
    /// Whether the piece starts with a byte-order mark.
    pub has_mark: bool,
    /// Once the last record had to be given a terminator: how much of one it had already.
    pub begun_terminator: Option<usize>,
}

impl<'a> PieceReader<'a> {
    /// `buffer` is one that an earlier reader has finished with, or an empty one.
    pub fn open(reading: Reading<'a>, piece: &Piece, buffer: Vec<u8>) -> Result<Self> {
        Self::open_by(reading, piece, buffer, Source::skip)
    }

    /// The same, with `skip` moving the file's source on by so many bytes.
    pub fn open_by(
        reading: Reading<'a>,
        piece: &Piece,
        buffer: Vec<u8>,
        skip: impl FnOnce(&mut Source, u64) -> Result<()>,
    ) -> Result<Self> {
        let mut source = Source::open(reading.launch_dir, &piece.file, &reading.format.framing)?;
        // The record that holds the byte before the range is the previous piece's.
        let base = piece.start - u64::from(piece.start > 0 && !piece.aligned);
        if base > 0 {
            skip(&mut source, base)?;
        }
        let mut reader = Self {
            reading,
            path: piece.file.path.clone(),
            source,
            cutter: Cutter::new(&reading.format.framing),
            buffer,
            unread: 0..0,
            base,
            end: piece.end.unwrap_or(u64::MAX),
            file_end: None,
            header: None,
            has_mark: false,
            begun_terminator: None,
        };
        let expected =
            if reader.source.is_plain() && piece.file.len > 0 { piece.stored_len() } else { u64::MAX };
        let size = expected.saturating_add(4096).min(BLOCK as u64) as usize + CHUNK;
        grow(&mut reader.buffer, size);
        if base < piece.start {
            reader.pass_partial_record()?;
        } else if base == 0 {
            reader.pass_file_start()?;
        }
        Ok(reader)
    }

    /// The file offset of a place in the buffer.
    pub fn offset(&self, at: usize) -> u64 {
        self.base + at as u64
    }

    /// The file offset of the next record.
    pub fn position(&self) -> u64 {
        self.offset(self.unread.start)
    }

    fn pass_file_start(&mut self) -> Result<()> {
        self.fill()?;
        if self.reading.is_text() && self.buffer[self.unread.clone()].starts_with(BYTE_ORDER_MARK) {
            self.unread.start += BYTE_ORDER_MARK.len();
            self.has_mark = true;
        }
        if self.reading.format.framing == Framing::Typed {
            crate::typed::file::check_start(&self.buffer[self.unread.clone()])
                .map_err(|message| bad_file(&self.path, message))?;
        }
        self.check_line_ends()?;
        if self.reading.has_header() {
            self.header = self.take_header()?;
        }
        Ok(())
    }

    /// A table whose lines end in CR alone would be one record: all header, or one row that nothing sorts.
    fn check_line_ends(&self) -> Result<()> {
        let is_table = match self.reading.format.framing {
            Framing::Csv(_) => true,
            Framing::Lines => self.reading.has_header() || self.reading.drops_blank_lines,
            _ => false,
        };
        let start = self.buffer[self.unread.clone()].trim_ascii_end();
        if is_table && memchr(b'\n', start).is_none() && memchr(b'\r', start).is_some() {
            return Err(self.lone_cr());
        }
        Ok(())
    }

    fn lone_cr(&self) -> anyhow::Error {
        let message =
            "its first line holds a CR that no LF follows; if lines end so, convert them: tr '\\r' '\\n'";
        bad_file(&self.path, message.into())
    }

    fn take_header(&mut self) -> Result<Option<ByteString>> {
        let (framing, is_text) = (&self.reading.format.framing, self.reading.is_text());
        let passes_blanks = self.reading.drops_blank_lines || matches!(framing, Framing::Csv(_));
        let mut cleaned = Vec::new();
        while let Some((len, _)) = self.whole_records()? {
            let end = self.unread.start + len;
            while let Some(cut) = self.cutter.first(&self.buffer[self.unread.start..end]) {
                let stored = &self.buffer[self.unread.start..][..cut.next];
                self.unread.start += cut.next;
                if !is_text {
                    return Ok(Some(stored[cut.content.0..cut.content.1].into()));
                }
                let line = clean::line_ends(stored, framing, &mut cleaned);
                let header = &line[..line.len() - 1];
                if memchr(b'\r', header.trim_ascii_end()).is_some() {
                    return Err(self.lone_cr());
                }
                if !(passes_blanks && clean::is_blank(header)) {
                    return Ok(Some(header.into()));
                }
            }
        }
        Ok(None)
    }

    /// Keeps nothing of that record, however long it is, and gives up at the end of the piece.
    fn pass_partial_record(&mut self) -> Result<()> {
        while self.position() < self.end && self.file_end.is_none() {
            self.fill()?;
            let bytes = &self.buffer[self.unread.clone()];
            // One byte is held back, as it may be half of a CRLF.
            let settled = bytes.len().saturating_sub(usize::from(self.file_end.is_none()));
            match self.cutter.first(bytes) {
                Some(cut) if cut.next <= settled => {
                    self.unread.start += cut.next;
                    break;
                }
                Some(cut) => self.unread.start += cut.content.1,
                None => self.unread.start = self.unread.end,
            }
        }
        Ok(())
    }

    /// Moves what is unread to the front and reads until the buffer is full or the file ends.
    fn fill(&mut self) -> Result<()> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.base += self.unread.start as u64;
        self.unread = 0..self.unread.len();
        if 2 * self.unread.end + CHUNK > self.buffer.len() {
            let size = (2 * self.unread.end).min(self.reading.max_record + BLOCK) + CHUNK;
            grow(&mut self.buffer, size);
        }
        // A buffer that one long record made large is not filled, or its blocks would miss the cache.
        let wanted = (self.buffer.len() - CHUNK).min(BLOCK.max(2 * self.unread.end));
        while self.unread.end < wanted && self.file_end.is_none() {
            match self.source.read(&mut self.buffer[self.unread.end..wanted])? {
                0 => self.file_end = Some(self.offset(self.unread.end)),
                len => self.unread.end += len,
            }
        }
        Ok(())
    }

    /// Reads until something unread is whole, and returns its length and its number of records.
    fn whole_records(&mut self) -> Result<Option<(usize, u64)>> {
        loop {
            let bytes = &self.buffer[self.unread.clone()];
            let settled = if self.file_end.is_some() { bytes } else { self.cutter.settled(bytes) };
            let whole = self.cutter.whole(settled);
            let first_len = match whole.0 {
                0 => bytes.len().saturating_sub(self.cutter.terminator().len()),
                len if len <= self.reading.max_record => 0,
                _ => self.cutter.first(bytes).map_or(0, |cut| cut.content.1),
            };
            if first_len > self.reading.max_record {
                return Err(self.too_long(self.position()));
            }
            match self.file_end {
                _ if whole.0 > 0 => return Ok(Some(whole)),
                None => self.fill()?,
                Some(_) if bytes.is_empty() => return Ok(None),
                Some(file_end) => self.end_last_record(file_end)?,
            }
        }
    }

    fn end_last_record(&mut self, file_end: u64) -> Result<()> {
        let terminator = self.cutter.terminator();
        if terminator.is_empty() || self.offset(self.unread.end) > file_end {
            let problem =
                if terminator.is_empty() { "is cut off" } else { "opens a quote that is never closed" };
            return Err(bad_file(&self.path, format!("the record at byte {} {problem}", self.position())));
        }
        let begun = self.cutter.begun_terminator(&self.buffer[self.unread.clone()]);
        self.begun_terminator = Some(begun);
        let missing = &terminator[begun..];
        self.buffer.splice(self.unread.end..self.unread.end, missing.iter().copied());
        self.unread.end += missing.len();
        Ok(())
    }

    fn too_long(&self, offset: u64) -> anyhow::Error {
        fault::too_long(format_args!("the record at byte {offset} of {}", self.path), self.reading.max_record)
    }

    /// The next records, each with its end; `None` when the piece has no more.
    pub fn next(&mut self) -> Result<Option<Block>> {
        let whole = if self.position() < self.end { self.whole_records()? } else { None };
        let Some((mut len, mut records)) = whole else {
            self.source.check_unchanged()?;
            return Ok(None);
        };
        let (start, position) = (self.unread.start, self.position());
        if position + len as u64 > self.end || len > self.reading.max_record {
            // Stopping before a record that may be too long puts it first, where it is measured.
            let bytes = &self.buffer[start..start + len];
            (len, records) = self.cutter.leading(bytes, |_, at| position + (at as u64) < self.end);
            if len > self.reading.max_record {
                (len, records) = self.within_limit(start, len);
            }
        }
        self.unread.start += len;
        Ok(Some(Block { bytes: start..start + len, records }))
    }

    /// The leading records that are not too long, of which the first is known to be one.
    fn within_limit(&mut self, start: usize, len: usize) -> (usize, u64) {
        let (mut taken, mut records) = (0, 0);
        while let Some(cut) = self.cutter.first(&self.buffer[start + taken..start + len])
            && cut.content.1 <= self.reading.max_record
        {
            (taken, records) = (taken + cut.next, records + 1);
        }
        (taken, records)
    }
}

fn grow(buffer: &mut Vec<u8>, size: usize) {
    let more = size.saturating_sub(buffer.len());
    sys::reserve_pages(buffer, more);
    buffer.resize(buffer.len() + more, 0);
}
