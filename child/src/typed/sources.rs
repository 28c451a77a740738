//! The kinds of input that a mapper can read.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context as _, Result, anyhow};
use mrexec_shared::ByteString;
use mrexec_shared::keys::{FieldRange, Fields};
use mrexec_shared::spec::{Framing, Header};
use serde::de::DeserializeOwned;

use super::datum::{show, undecodable};
use super::{Datum, Input, Text, file};
use crate::fault;
use crate::keys::{Splitter, find_column};
use crate::span::Span;

/// Lines of UTF-8 text, as [`Text`]. A line that is not UTF-8 is a bad record.
pub fn lines() -> Input<Lines> {
    Input::new(Lines, Framing::Lines, Header::None)
}

/// Lines of any bytes, as `&[u8]`.
pub fn byte_lines() -> Input<ByteLines> {
    Input::new(ByteLines, Framing::Lines, Header::None)
}

/// Whole files, as the `&Path` of each. The mapper opens them itself.
pub fn files() -> Input<Files> {
    Input::new(Files, Framing::Path, Header::None)
}

/// The typed output of an earlier job, as the borrowed form of `T`.
pub fn records<T: Datum>() -> Input<Records<T>> {
    Input::new(Records { value: None, type_name: None }, Framing::Typed, Header::None)
}

/// The rows of CSV files that have a header, as [`CsvRow`]. Blank lines are passed over.
pub fn csv(delimiter: u8) -> Input<Csv> {
    let splitter = Splitter::new(&Fields::Csv(delimiter), &[], usize::MAX);
    Input::new(
        Csv { splitter, columns: Vec::new(), places: RefCell::default() },
        Framing::Csv(delimiter),
        Header::Skip,
    )
}

/// JSON Lines, each as a `T`. Blank lines are passed over.
pub fn json_lines<T: DeserializeOwned + 'static>() -> Input<JsonLines<T>> {
    Input::new(JsonLines(PhantomData), Framing::Lines, Header::None)
}

/// A kind of input.
pub trait Source: 'static {
    /// What the mapper gets for each record.
    type Record<'a>;

    /// Whether it pays to check a whole batch for UTF-8 at once.
    #[doc(hidden)]
    const IS_TEXT: bool = false;

    /// `None` for a record that the mapper is not to see.
    #[doc(hidden)]
    fn read<'a>(&'a mut self, record: Span<'a>) -> Result<Option<Self::Record<'a>>>;

    #[doc(hidden)]
    #[inline(always)]
    fn read_text<'a>(&'a mut self, record: Text<'a>) -> Result<Option<Self::Record<'a>>> {
        self.read(record.span())
    }

    #[doc(hidden)]
    fn read_header(&mut self, _file: &ByteString, _header: &[u8]) -> Result<()> {
        Ok(())
    }

    #[doc(hidden)]
    fn show(record: &[u8]) -> Vec<u8> {
        record.into()
    }
}

fn text(record: Span<'_>) -> Result<Text<'_>> {
    Text::checked(record)
        .ok_or_else(|| anyhow!("a record is not UTF-8; convert the file, or read it with byte_lines()"))
}

/// The source of [`lines`].
#[derive(Debug)]
pub struct Lines;

impl Source for Lines {
    type Record<'a> = Text<'a>;

    const IS_TEXT: bool = true;

    #[inline]
    fn read<'a>(&mut self, record: Span<'a>) -> Result<Option<Text<'a>>> {
        text(record).map(Some)
    }

    #[inline(always)]
    fn read_text<'a>(&mut self, record: Text<'a>) -> Result<Option<Text<'a>>> {
        Ok(Some(record))
    }
}

/// The source of [`byte_lines`].
#[derive(Debug)]
pub struct ByteLines;

impl Source for ByteLines {
    type Record<'a> = &'a [u8];

    #[inline(always)]
    fn read<'a>(&mut self, record: Span<'a>) -> Result<Option<&'a [u8]>> {
        Ok(Some(record.bytes()))
    }
}

/// The source of [`files`].
#[derive(Debug)]
pub struct Files;

impl Source for Files {
    type Record<'a> = &'a Path;

    fn read<'a>(&mut self, record: Span<'a>) -> Result<Option<&'a Path>> {
        Ok(Some(Path::new(OsStr::from_bytes(record.bytes()))))
    }
}

/// The source of [`records`].
#[derive(Debug)]
pub struct Records<T> {
    value: Option<T>,
    type_name: Option<String>,
}

impl<T: Datum> Source for Records<T> {
    type Record<'a> = T::Ref<'a>;

    #[inline(always)]
    fn read<'a>(&'a mut self, record: Span<'a>) -> Result<Option<T::Ref<'a>>> {
        match file::value_in(record) {
            Some(value) => T::read_ref(value, &mut self.value).map(Some).ok_or_else(undecodable::<T>),
            None => self.read_header(&"a joined part".into(), &record).map(|()| None),
        }
    }

    fn read_header(&mut self, path: &ByteString, header: &[u8]) -> Result<()> {
        let wanted = self.type_name.get_or_insert_with(T::type_name);
        file::check_header(header, wanted).map_err(|problem| fault::refused(format_args!("{path} {problem}")))
    }

    fn show(record: &[u8]) -> Vec<u8> {
        show::<T>(file::value_in(record.into()).unwrap_or_default())
    }
}

/// The source of [`json_lines`].
#[derive(Debug)]
pub struct JsonLines<T>(PhantomData<T>);

impl<T: DeserializeOwned + 'static> Source for JsonLines<T> {
    type Record<'a> = T;

    fn read(&mut self, record: Span) -> Result<Option<T>> {
        if record.trim_ascii().is_empty() {
            return Ok(None);
        }
        serde_json::from_slice(&record).map(Some).context("a record is not the JSON that the job reads")
    }
}

/// The source of [`csv`].
pub struct Csv {
    splitter: Splitter,
    columns: Vec<ByteString>,
    /// The names that have been asked for in this file.
    places: RefCell<Vec<(String, usize)>>,
}

impl Csv {
    #[inline]
    fn place_of(&self, name: &str) -> Result<usize> {
        let mut places = self.places.borrow_mut();
        if let Some(&(_, place)) = places.iter().find(|(known, _)| known == name) {
            return Ok(place);
        }
        find_column(&self.columns, name).inspect(|&place| places.push((name.into(), place)))
    }
}

/// A row of a CSV file, with its fields unquoted.
#[derive(Clone, Copy)]
pub struct CsvRow<'a> {
    line: Span<'a>,
    source: &'a Csv,
}

impl<'a> CsvRow<'a> {
    /// The field under a name in this file's header, in another case if none matches exactly.
    #[inline]
    pub fn column(&self, name: &str) -> Result<Text<'a>> {
        let index = self.source.place_of(name)?;
        self.field(index).with_context(|| format!("column {name:?}"))
    }

    /// A field by its place, from 0.
    #[inline]
    pub fn field(&self, index: usize) -> Result<Text<'a>> {
        let splitter = &self.source.splitter;
        if index >= splitter.len() {
            return Err(anyhow!("the row ends after field {}", splitter.len()));
        }
        text(splitter.get(self.line, &FieldRange::fields(index as u32 + 1, index as u32 + 1)))
    }
}

impl Source for Csv {
    type Record<'a> = CsvRow<'a>;

    #[inline]
    fn read<'a>(&'a mut self, line: Span<'a>) -> Result<Option<CsvRow<'a>>> {
        self.splitter.split(line)?;
        Ok((!line.iter().all(|&byte| byte == b' ')).then_some(CsvRow { line, source: self }))
    }

    fn read_header(&mut self, _: &ByteString, header: &[u8]) -> Result<()> {
        self.columns = self.splitter.columns(header)?;
        self.places.get_mut().clear();
        Ok(())
    }
}
