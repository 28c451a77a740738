//! A map task's input: files, cut into splits by [`plan`], read as batches of records.

mod clean;
mod cores;
mod decoded_copy;
mod piece;
mod plan;
mod source;
mod starts;

use std::ops::Range;

use anyhow::Result;
use memchr::memchr;
use mrexec_shared::ByteString;
use mrexec_shared::keys::Fields;
use mrexec_shared::spec::{CommandSpec, Framing, Header, ProgramSpec, RecordFormat};
use mrexec_shared::task::{InputFile, Piece, Split, Unit};

pub use self::cores::map_on_all_cores;
use self::piece::{Block, PieceReader, Reading};
pub use self::plan::{InputPlan, MAX_MAPS, plan};
use self::source::{BLOCK, Source};
use crate::fault;
use crate::framing::Cutter;
use crate::keys::Splitter;
use crate::span::Span;
use crate::task::Attempt;

/// Consecutive records of one file.
pub struct Batch<'a> {
    /// The records with their ends, after any cleaning of line ends. For a whole file, some of its bytes.
    pub text: &'a [u8],
    /// The file.
    pub file: &'a InputFile,
    /// The number of the first record in the task's input.
    pub first: Unit,
    /// The file's header record, in the first batch of a file that has one.
    pub header: Option<&'a [u8]>,
    stored: &'a [u8],
    offset: u64,
    drops_cr: bool,
    /// A byte-order mark counts as part of the first record, which is then at offset 0.
    follows_mark: bool,
    /// For a last record without a terminator, which comes in a batch of its own: how many bytes of the
    /// one that it was given are in fact content.
    begun_terminator: Option<usize>,
    pub(crate) cutter: &'a mut Cutter,
}

impl Batch<'_> {
    /// Whether this is a file's last record, and the file ends without its terminator.
    pub fn is_unended(&self) -> bool {
        self.begun_terminator.is_some()
    }

    /// Whether `text` says where its records end. [`Self::for_each_located`] does in any case.
    pub(crate) fn check_text(&self) -> Result<()> {
        let checked = self.cutter.check_begun(self.begun_terminator.unwrap_or(0));
        checked.map_err(|problem| source::bad_file(&self.file.path, problem))
    }

    /// Calls `visit` with each record's offset in the file and its content.
    pub fn for_each_located(&mut self, mut visit: impl FnMut(u64, Span) -> Result<()>) -> Result<()> {
        let stored = self.stored;
        self.cutter.for_each(stored, |start, end| {
            let end = end + self.begun_terminator.unwrap_or(0);
            let has_cr = self.drops_cr && stored[start..end].ends_with(b"\r");
            let offset = if start == 0 && self.follows_mark { 0 } else { self.offset + start as u64 };
            visit(offset, Span::new(&stored[start..], end - start - usize::from(has_cr)))
        })?;
        Ok(())
    }
}

/// The records of a split that an attempt is to map.
pub struct MapInput<'a> {
    attempt: &'a Attempt<'a>,
    split: &'a Split,
    reading: Reading<'a>,
    next_unit: Unit,
    /// Stored bytes of the pieces that are finished.
    finished_bytes: u64,
    /// Room for a batch without its CRs, and without its blank lines.
    cleaned: (Vec<u8>, Vec<u8>),
}

impl<'a> MapInput<'a> {
    /// `first_unit` is 0 but for the later splits of a sample task.
    pub(crate) fn new(attempt: &'a Attempt<'a>, split: &'a Split, first_unit: Unit) -> Self {
        let reading = Reading::new(&attempt.job().spec, split.source, attempt.max_record());
        Self {
            attempt,
            split,
            reading,
            next_unit: first_unit,
            finished_bytes: 0,
            cleaned: Default::default(),
        }
    }

    /// The split.
    pub fn split(&self) -> &'a Split {
        self.split
    }

    /// The format of its files.
    pub fn format(&self) -> &'a RecordFormat {
        self.reading.format
    }

    /// Takes back from the attempt's count of input records some that the program found to be none.
    pub fn discount(&self, records: u64) {
        self.attempt.update_stats(|stats| stats.records_in -= records);
    }

    pub(crate) fn next_unit(&self) -> Unit {
        self.next_unit
    }

    fn pieces(&self) -> impl Iterator<Item = &'a Piece> + use<'a> {
        let skipped = &self.attempt.task().skip_files;
        self.split.pieces.iter().filter(|piece| !skipped.contains(&piece.file.path))
    }

    /// The header, with its end, that the mapper is to get before its records.
    pub fn repeated_header(&self) -> Result<Option<Vec<u8>>> {
        if self.reading.format.header != Header::Repeat {
            return Ok(None);
        }
        for piece in self.pieces() {
            if let Some(header) = plan::header_of(self.reading, &piece.file)? {
                return Ok(Some([&header, Cutter::new(&self.reading.format.framing).terminator()].concat()));
            }
        }
        Ok(None)
    }

    /// Calls `visit` with each batch in turn.
    pub fn for_each(&mut self, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut buffer = Vec::new();
        for piece in self.pieces() {
            if self.attempt.selection().is_past(self.next_unit) {
                break;
            }
            match self.reading.format.framing {
                Framing::WholeFile | Framing::Path => self.visit_file(&piece.file, visit)?,
                _ => buffer = self.visit_records(piece, buffer, visit)?,
            }
            self.finished_bytes += piece.stored_len();
            self.advance(0)?;
        }
        Ok(())
    }

    fn advance(&self, bytes_of_piece: u64) -> Result<()> {
        self.attempt.advance(self.finished_bytes + bytes_of_piece)
    }

    fn hand_over(
        &mut self,
        batch: Batch,
        records: u64,
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        self.attempt.beacon().reach(batch.first + records);
        visit(batch)
    }

    fn visit_file(&mut self, file: &InputFile, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()> {
        let first = self.next_unit;
        self.next_unit += 1;
        if !self.attempt.selection().includes(first) {
            return Ok(());
        }
        self.attempt.update_stats(|stats| stats.records_in += 1);
        let cutter = &mut Cutter::new(&self.reading.format.framing);
        let mut hand_over = |input: &mut Self, text: &[u8]| {
            let batch = Batch {
                text,
                file,
                first,
                header: None,
                stored: text,
                offset: 0,
                drops_cr: false,
                follows_mark: false,
                begun_terminator: None,
                cutter,
            };
            input.hand_over(batch, 1, visit)
        };
        if self.reading.format.framing == Framing::Path {
            let path = ByteString::from(self.attempt.reachable(file.spool.as_ref().unwrap_or(&file.path)));
            return hand_over(self, &[&path, &b"\0"[..]].concat());
        }
        let mut source = Source::open(self.reading.launch_dir, file, &Framing::WholeFile)?;
        let mut block =
            vec![0; if source.is_plain() { (file.len as usize).clamp(4096, BLOCK) } else { BLOCK }];
        let mut len = source.read(&mut block)?;
        loop {
            hand_over(self, &block[..len])?;
            len = source.read(&mut block)?;
            if len == 0 {
                return source.check_unchanged();
            }
            self.advance(source.stored_position())?;
        }
    }

    fn visit_records(
        &mut self,
        piece: &Piece,
        buffer: Vec<u8>,
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut reader = PieceReader::open_by(self.reading, piece, buffer, |source, len| {
            let copy = if source.is_plain() {
                None
            } else {
                decoded_copy::for_piece(self.attempt, self.reading, &piece.file, len)?
            };
            match copy {
                Some(copy) => source.go_on_in(copy, len),
                None => source.skip(len),
            }
        })?;
        self.check_header(&reader, &piece.file)?;
        let mut header = match reader.header.take() {
            None if self.reading.has_header() && piece.start > 0 => {
                plan::header_of(self.reading, &piece.file)?
            }
            header => header,
        };
        let mut cleaned = std::mem::take(&mut self.cleaned);
        while !self.attempt.selection().is_past(self.next_unit)
            && let Some(mut block) = reader.next()?
        {
            let position =
                if reader.source.is_plain() { reader.position() } else { reader.source.stored_position() };
            self.advance(position.saturating_sub(piece.start).min(piece.stored_len()))?;
            while block.records > 0 {
                let first = self.next_unit;
                let (wanted, records) = self.attempt.selection().stretch(first, block.records);
                let bytes = take_records(&mut reader, &mut block, records);
                self.next_unit += records;
                if !wanted {
                    continue;
                }
                let offset = reader.offset(bytes.start);
                let follows_mark = reader.has_mark && offset == 3;
                let stored = &reader.buffer[bytes];
                let drops_cr = self.reading.is_text() && memchr(b'\r', stored).is_some();
                let framing = &self.reading.format.framing;
                let mut text =
                    if drops_cr { clean::line_ends(stored, framing, &mut cleaned.0) } else { stored };
                if self.reading.drops_blank_lines {
                    text = clean::blank_lines(text, &mut reader.cutter, &mut cleaned.1)?;
                }
                let (file, header, cutter) = (&piece.file, header.take(), &mut reader.cutter);
                let batch = Batch {
                    text,
                    file,
                    first,
                    header: header.as_deref(),
                    stored,
                    offset,
                    drops_cr,
                    follows_mark,
                    begun_terminator: reader.begun_terminator,
                    cutter,
                };
                self.attempt.update_stats(|stats| stats.records_in += records);
                self.hand_over(batch, records, visit)?;
            }
        }
        self.cleaned = cleaned;
        Ok(reader.buffer)
    }

    /// Columns in another order would be read as the wrong ones.
    fn check_header(&self, reader: &PieceReader, file: &InputFile) -> Result<()> {
        let job = self.attempt.job();
        let (Some(own), Some(first)) = (&reader.header, &job.header) else { return Ok(()) };
        let mut must_match = self.reading.format.header == Header::Repeat && !job.spec.splitting.per_file;
        if own == first || self.split.source != 0 {
            return Ok(());
        }
        if let ProgramSpec::Commands(CommandSpec { keys, .. }) = &job.spec.program
            && keys.fields != Fields::Json
        {
            let mut splitter = Splitter::new(&keys.fields, &[], usize::MAX);
            must_match |= !keys.named.is_empty();
            must_match &= splitter.columns(own)? != splitter.columns(first)?;
        }
        if must_match {
            let path = &file.path;
            return Err(fault::refused(format_args!(
                "the header of {path} is {own:?}, but the first file's is {first:?}"
            )));
        }
        Ok(())
    }

    /// The line, from 1, of the record at an offset of a file. With another delimiter, records count as lines.
    pub(crate) fn line_of(&self, file: &InputFile, offset: u64) -> Result<u64> {
        if offset == 0 {
            return Ok(1);
        }
        let framing = match &self.reading.format.framing {
            Framing::Csv(_) => Framing::Lines,
            framing => framing.clone(),
        };
        let format = &RecordFormat { framing, header: Header::None };
        let before = Piece { file: file.clone(), start: 0, end: Some(offset), aligned: true };
        let reading = Reading { format, drops_blank_lines: false, ..self.reading };
        let (mut reader, mut line) = (PieceReader::open(reading, &before, Vec::new())?, 1);
        while let Some(block) = reader.next()? {
            line += block.records;
            self.attempt.beacon().tick();
        }
        Ok(line)
    }
}

fn take_records(reader: &mut PieceReader, block: &mut Block, records: u64) -> Range<usize> {
    let start = block.bytes.start;
    block.bytes.start = match records == block.records {
        true => block.bytes.end,
        false => {
            start + reader.cutter.leading(&reader.buffer[block.bytes.clone()], |count, _| count < records).0
        }
    };
    block.records -= records;
    start..block.bytes.start
}
