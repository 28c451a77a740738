//! Types that can be shuffled and stored. Their encodings are part of the typed output format.

use anyhow::Result;
use mrexec_shared::Cause;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Row, fingerprint};
use crate::keys::encode;
use crate::span::{CHUNK, HEAD, Packed, Span, with_room};

/// A type that a job can shuffle or store: numbers, `bool`, `char`, `String`, `()`, your own
/// [`Value`]s, and tuples, `Vec`s, `Option`s and `Reverse`s of these.
///
/// Types are named in their owned form and passed in their borrowed one, so records cost no
/// allocation: `String` as `&str`, `Vec<T>` as `&[T]`, a [`Value`] by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shuffled or stored",
    note = "name owned types, such as `String`; a serde type of yours needs `impl mrexec::Value for {Self} {{}}`"
)]
pub trait Datum: Sized + 'static {
    /// The borrowed form.
    type Ref<'a>: Copy + Row;

    /// Borrows a value.
    fn lend(&self) -> Self::Ref<'_>;

    /// Copies a borrowed value.
    fn own(value: Self::Ref<'_>) -> Self;

    #[doc(hidden)]
    fn type_name() -> String;

    #[doc(hidden)]
    #[inline(always)]
    fn write_text(&self, out: &mut Vec<u8>) -> Result<()> {
        self.lend().write_row(out)
    }

    /// Appends an encoding that marks its own end.
    #[doc(hidden)]
    fn encode(value: Self::Ref<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// What `encode` would append, if that can be made in registers. The other bytes are zero.
    #[doc(hidden)]
    #[inline(always)]
    fn pack(_value: Self::Ref<'_>) -> Option<Packed> {
        None
    }

    #[doc(hidden)]
    fn decode(bytes: &mut &[u8]) -> Option<Self>;

    /// As `decode`, reusing what `self` has allocated.
    #[doc(hidden)]
    #[inline(always)]
    fn decode_into(&mut self, bytes: &mut &[u8]) -> Option<()> {
        Self::decode(bytes).map(|value| *self = value)
    }

    /// Calls `then` with the encoding of a value that stands alone, whose length is stored anyway.
    /// If the value borrows from `input`, that gives it room.
    #[doc(hidden)]
    #[inline(always)]
    fn with_bytes<R>(
        value: Self::Ref<'_>,
        _input: &[u8],
        scratch: &mut Vec<u8>,
        then: impl FnOnce(Span) -> Result<R>,
    ) -> Result<R> {
        with_encoding::<Self, R>(value, scratch, then)
    }

    /// Undoes `with_bytes`.
    #[doc(hidden)]
    #[inline(always)]
    fn read(bytes: Span) -> Option<Self> {
        decode_all(bytes, Self::decode)
    }

    /// As `read`, borrowing from `bytes` where it can and from `holder` otherwise.
    #[doc(hidden)]
    #[inline(always)]
    fn read_ref<'a>(bytes: Span<'a>, holder: &'a mut Option<Self>) -> Option<Self::Ref<'a>> {
        match holder {
            Some(value) if std::mem::needs_drop::<Self>() => {
                decode_all(
                    bytes,
                    #[inline(always)]
                    |rest| value.decode_into(rest),
                )?;
            }
            _ => *holder = Self::read(bytes),
        }
        holder.as_ref().map(Self::lend)
    }

    /// With `from_byte_slice`, lets `Vec<u8>` be plain bytes.
    #[doc(hidden)]
    #[inline(always)]
    fn as_byte_slice(_items: &[Self]) -> Option<&[u8]> {
        None
    }

    #[doc(hidden)]
    #[inline(always)]
    fn from_byte_slice(_bytes: &[u8]) -> Option<&[Self]> {
        None
    }
}

/// One encoding after another, if they fit.
#[inline(always)]
pub(super) fn packed_together((first, len): Packed, (second, more): Packed) -> Option<Packed> {
    (len + more <= HEAD).then(|| (first | second.unbounded_shl(8 * len as u32), len + more))
}

/// Calls `then` with what `encode` makes of a value.
#[inline(always)]
pub(super) fn with_encoding<T: Datum, R>(
    value: T::Ref<'_>,
    scratch: &mut Vec<u8>,
    then: impl FnOnce(Span) -> Result<R>,
) -> Result<R> {
    let mut room = [0; CHUNK];
    then(match T::pack(value) {
        Some((packed, len)) => {
            room[..HEAD].copy_from_slice(&packed.to_le_bytes());
            Span::new(&room, len)
        }
        None => {
            scratch.clear();
            T::encode(value, scratch)?;
            with_room(scratch)
        }
    })
}

/// Runs a decoder that must take exactly `bytes`. It sees a little beyond them, which lets it load
/// whole words.
#[inline(always)]
pub(super) fn decode_all<T>(bytes: Span, decode: impl FnOnce(&mut &[u8]) -> Option<T>) -> Option<T> {
    let mut rest = &bytes.room()[..bytes.room().len().min(bytes.len() + HEAD)];
    let beyond = rest.len() - bytes.len();
    decode(&mut rest).filter(|_| rest.len() == beyond)
}

/// A [`Datum`] that can be sorted: any that holds no [`Value`]. Strings order by their bytes, floats
/// as `total_cmp` has them, tuples and vectors item by item.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sorted by the shuffle",
    note = "keys are numbers, `String`s and tuples of these; use a tuple of a struct's fields"
)]
pub trait Key: Datum {}

/// Makes a serde type usable as a value: `impl mrexec::Value for Visit {}`.
///
/// Its fields are stored by position, without their names. As text it is JSON.
pub trait Value: Serialize + DeserializeOwned + Clone + 'static {
    /// Stores the type as JSON, which is slower. Serde needs this for `skip_serializing_if`, `flatten`,
    /// `tag` and `untagged`, and for a field that holds a `serde_json::Value`.
    const AS_JSON: bool = false;

    /// Whether typed output is refused if it was written when the type had other fields or variants.
    /// Turn this off to read it after a change that moves nothing, such as a new last variant.
    const CHECKS_FIELDS: bool = true;

    /// The name that typed output records, and that a job which reads it checks.
    fn name() -> String {
        let paths = std::any::type_name::<Self>().split_inclusive(['<', '(', '[', ' ']);
        paths.map(|path| path.rsplit_once("::").map_or(path, |(_, name)| name)).collect()
    }
}

impl Value for serde_json::Value {
    const AS_JSON: bool = true;
}

impl<T: Value> Datum for T {
    type Ref<'a> = &'a T;

    fn lend(&self) -> &T {
        self
    }

    fn own(value: &T) -> T {
        value.clone()
    }

    fn type_name() -> String {
        match (T::AS_JSON, T::CHECKS_FIELDS) {
            (true, _) => format!("Json<{}>", T::name()),
            (false, true) => format!("{}#{:08x}", T::name(), fingerprint::of::<T>()),
            (false, false) => T::name(),
        }
    }

    fn write_text(&self, out: &mut Vec<u8>) -> Result<()> {
        Ok(serde_json::to_writer(out, self)?)
    }

    fn encode(value: &T, out: &mut Vec<u8>) -> Result<()> {
        let refused = |why: String| Cause::Refused(format!("a {} cannot be stored: {why}", T::name()));
        if T::AS_JSON {
            serde_json::to_writer(&mut *out, value).map_err(|error| refused(error.to_string()))?;
            out.push(0);
        } else {
            *out = postcard::to_extend(value, std::mem::take(out))
                .map_err(|error| refused(format!("{error}; {JSON_ADVICE}")))?;
        }
        Ok(())
    }

    fn decode(bytes: &mut &[u8]) -> Option<T> {
        if T::AS_JSON {
            let json = bytes.split_off(..=memchr::memchr(0, bytes)?)?;
            return serde_json::from_slice(&json[..json.len() - 1]).ok();
        }
        let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
        *bytes = rest;
        Some(value)
    }
}

impl Datum for String {
    type Ref<'a> = &'a str;

    #[inline(always)]
    fn lend(&self) -> &str {
        self
    }

    fn own(value: &str) -> Self {
        value.into()
    }

    fn type_name() -> String {
        "String".into()
    }

    #[inline]
    fn encode(value: &str, out: &mut Vec<u8>) -> Result<()> {
        encode::bytes(value.as_bytes(), out);
        Ok(())
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let mut text = Self::new();
        text.decode_into(bytes).map(|()| text)
    }

    #[inline]
    fn decode_into(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let mut field = std::mem::take(self).into_bytes();
        field.clear();
        encode::take_bytes(bytes, &mut field)?;
        Self::from_utf8(field).ok().map(|text| *self = text)
    }

    #[inline(always)]
    fn with_bytes<R>(
        value: &str,
        input: &[u8],
        _: &mut Vec<u8>,
        then: impl FnOnce(Span) -> Result<R>,
    ) -> Result<R> {
        then(Span::within(input, value.as_bytes()))
    }

    fn read(bytes: Span) -> Option<Self> {
        Self::read_ref(bytes, &mut None).map(Into::into)
    }

    #[inline(always)]
    fn read_ref<'a>(bytes: Span<'a>, _: &'a mut Option<Self>) -> Option<&'a str> {
        simdutf8::basic::from_utf8(bytes.bytes()).ok()
    }
}

impl Key for String {}

const JSON_ADVICE: &str = "a type whose fields serde skips, flattens or tags needs Value::AS_JSON";

#[cold]
pub(super) fn undecodable<T: Datum>() -> anyhow::Error {
    let name = T::type_name();
    Cause::Refused(format!("a stored {name} cannot be read back: has it changed? Otherwise, {JSON_ADVICE}"))
        .into()
}

/// A stored value as text, or its bytes if it has been cut short.
pub(super) fn show<T: Datum>(bytes: Span) -> Vec<u8> {
    let mut text = Vec::new();
    match T::read_ref(bytes, &mut None) {
        Some(value) if value.write_row(&mut text).is_ok() => text,
        _ => bytes.to_vec(),
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::fmt::Debug;

    use super::*;

    fn stored<T: Datum>(value: &T) -> Vec<u8> {
        T::with_bytes(value.lend(), &[], &mut Vec::new(), |bytes| Ok(bytes.to_vec())).unwrap()
    }

    fn assert_ascending<T: Key + PartialEq + Debug>(values: &[T]) {
        for value in values {
            assert_eq!(T::read(stored(value)[..].into()).as_ref(), Some(value));
        }
        for pair in values.windows(2) {
            assert!(stored(&pair[0]) < stored(&pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn keys_come_back_and_keep_their_order() {
        assert_ascending(&[0, 1, 255, 256, 1 << 56, u64::MAX]);
        assert_ascending(&[i64::MIN, -257, -256, -2, -1, 0, 1, 255, 256, i64::MAX]);
        assert_ascending(&[i8::MIN, -1, 0, i8::MAX]);
        assert_ascending(&[i128::MIN, -1, 0, i128::MAX]);
        assert_ascending(&[f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY]);
        assert_ascending(&[-1.5f32, 0.0, 2.5]);
        assert_ascending(&["", "\0", "a", "a\0", "é"].map(String::from));
        assert_ascending(
            &[("", 9), ("\0", 0), ("a", -1), ("a", 300), ("a\x01", 0)].map(|(a, b)| (a.to_owned(), b)),
        );
        assert_ascending(&[("ab", 1), ("a", 0), ("a", 1), ("", 0)].map(|(a, b)| (Reverse(a.to_owned()), b)));
        assert_ascending(&[vec![], vec![0u32], vec![0, 0], vec![1]]);
        assert_ascending(&[(vec![0u8], true), (vec![0, 0], false), (vec![255], false)]);
        assert_ascending(&[None, Some('a'), Some('é')]);
        assert_ascending(&[1000, 65, 64, 63, 0].map(|len| vec![Reverse("x".repeat(len)); 3]));
    }

    #[test]
    fn a_packed_value_is_its_encoding() {
        fn check<T: Datum>(value: T) {
            let mut encoded = Vec::new();
            T::encode(value.lend(), &mut encoded).unwrap();
            assert_eq!(stored(&value), encoded);
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut number = || random.i64(..) >> random.u32(..64);
            let (a, b, c) = (number(), number(), number());
            check((a, b as u64 >> 1, c as i8));
            check((Reverse(a), (b % 2 == 0).then_some(c), ()));
            check((a as f64, vec![b; c as usize % 2], Vec::<u8>::new()));
            check((Reverse(((), Some(a as i16), b < 0)), Reverse(c as u32)));
            check((i128::from(a), ()));
            check(((), Reverse(a as u128)));
        }
    }

    #[test]
    fn the_stored_form_never_changes() {
        #[derive(Clone, Serialize, serde::Deserialize)]
        struct Visit(u16, String);
        impl Value for Visit {}

        let value = ("a\0".to_owned(), 258u32, -2i64, vec![Visit(300, "x".into())]);
        assert_eq!(stored(&value), b"a\x01\x01\0\x02\x01\x02\x7e\xfe\x01\xac\x02\x01x\0");
        assert_eq!(<(String, u32, i64, Vec<Visit>)>::type_name(), "(String, u32, i64, Vec<Visit#cdee6de8>)");

        #[derive(Clone, Serialize, serde::Deserialize)]
        struct Wrapper<T>(T);
        impl Value for Wrapper<(Visit, Vec<String>)> {}
        type Wrapped = Wrapper<(Visit, Vec<String>)>;
        assert_eq!(
            Wrapped::type_name(),
            format!("Wrapper<(Visit, Vec<String>)>#{:08x}", fingerprint::of::<Wrapped>())
        );
    }
}
