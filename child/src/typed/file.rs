//! Typed output: records with LEB128 lengths, of which the first names the format and the types.
//!
//! No value looks like such a header, so parts that `cat` has joined still read as their values.

use mrexec_shared::ByteString;

use crate::span::Span;

const FORMAT: &str = "mrexec typed ";
const VERSION: &str = "2 ";
/// It has no fingerprints in its types.
const FIRST_VERSION: &str = "1 ";
/// `#` and eight digits.
const FINGERPRINT_LEN: usize = 9;
/// Stands before a value that itself starts with [`FORMAT`].
const ESCAPE: &str = "mrexec typed = ";

/// Checks the first bytes of a file.
pub(crate) fn check_start(mut bytes: &[u8]) -> Result<(), String> {
    let header = crate::varint::take(&mut bytes).and_then(|_| bytes.strip_prefix(FORMAT.as_bytes()));
    match header {
        None => Err("it is not the typed output of a job".into()),
        Some(rest) if is_known_version(rest) => Ok(()),
        Some(_) => Err("it is typed output of a later mrexec".into()),
    }
}

fn is_known_version(bytes: &[u8]) -> bool {
    [FIRST_VERSION, VERSION].iter().any(|version| bytes.starts_with(version.as_bytes()))
}

/// The first record of a file that holds values of this type.
pub(super) fn header<T: super::Datum>() -> String {
    format!("{FORMAT}{VERSION}{}", T::type_name())
}

/// Refuses a header that is not for the type named `wanted`.
pub(super) fn check_header(header: &[u8], wanted: &str) -> Result<(), String> {
    let Some(rest) = header.strip_prefix(FORMAT.as_bytes()).filter(|rest| is_known_version(rest)) else {
        return Err("is typed output of a later mrexec".into());
    };
    let stored = &rest[VERSION.len()..];
    let (mut a, mut b, mut fields_differ) = (stored, wanted.as_bytes(), false);
    // A fingerprint counts only where both have one.
    loop {
        let (of_a, of_b) = (take_fingerprint(&mut a), take_fingerprint(&mut b));
        fields_differ |= of_a.zip(of_b).is_some_and(|(a, b)| a != b);
        let problem = match (a.split_off_first(), b.split_off_first()) {
            (None, None) if !fields_differ => return Ok(()),
            (None, None) => ": its fields have changed",
            (a, b) if a != b => "",
            _ => continue,
        };
        return Err(format!(
            "holds records of {}, but the job reads {wanted}{problem}",
            ByteString::from(stored)
        ));
    }
}

fn take_fingerprint<'a>(name: &mut &'a [u8]) -> Option<&'a [u8]> {
    name.starts_with(b"#").then(|| name.split_off(..FINGERPRINT_LEN))?
}

/// The value in a record; `None` if the record is a header.
#[inline(always)]
pub(super) fn value_in(record: Span) -> Option<Span> {
    if !record.starts_with(FORMAT.as_bytes()) {
        return Some(record);
    }
    record.starts_with(ESCAPE.as_bytes()).then(|| record.skip(ESCAPE.len()))
}

#[inline(always)]
pub(super) fn append_value(value: Span, out: &mut Vec<u8>) {
    if value.starts_with(FORMAT.as_bytes()) {
        append_record([ESCAPE.as_bytes(), &value].concat()[..].into(), out);
    } else {
        append_record(value, out);
    }
}

#[inline(always)]
pub(super) fn append_record(record: Span, out: &mut Vec<u8>) {
    crate::varint::put(record.len() as u64, out);
    record.append_to(out);
}
