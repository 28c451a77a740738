//! Tuples, vectors, options and reversed keys as data.

use std::cmp::Reverse;

use anyhow::Result;

use super::datum::{decode_all, packed_together, with_encoding};
use super::{Datum, Key, Row};
use crate::keys::encode;
use crate::span::{Packed, Span};

macro_rules! tuples {
    ($(($first:ident $(, $item:ident $index:tt)*))*) => {$(
        impl<$first: Datum, $($item: Datum),*> Datum for ($first, $($item),*) {
            type Ref<'a> = ($first::Ref<'a>, $($item::Ref<'a>),*);

            #[inline(always)]
            fn lend(&self) -> Self::Ref<'_> {
                (self.0.lend(), $(self.$index.lend()),*)
            }

            fn own(value: Self::Ref<'_>) -> Self {
                ($first::own(value.0), $($item::own(value.$index)),*)
            }

            fn type_name() -> String {
                format!("({})", [$first::type_name(), $($item::type_name()),*].join(", "))
            }

            #[inline(always)]
            fn encode(value: Self::Ref<'_>, out: &mut Vec<u8>) -> Result<()> {
                $first::encode(value.0, out)?;
                $($item::encode(value.$index, out)?;)*
                Ok(())
            }

            #[inline(always)]
            fn pack(value: Self::Ref<'_>) -> Option<Packed> {
                let packed = $first::pack(value.0)?;
                $(let packed = packed_together(packed, $item::pack(value.$index)?)?;)*
                Some(packed)
            }

            #[inline(always)]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                Some(($first::decode(bytes)?, $($item::decode(bytes)?),*))
            }

            #[inline(always)]
            fn decode_into(&mut self, bytes: &mut &[u8]) -> Option<()> {
                self.0.decode_into(bytes)?;
                $(self.$index.decode_into(bytes)?;)*
                Some(())
            }
        }

        impl<$first: Key, $($item: Key),*> Key for ($first, $($item),*) {}

        impl<$first: Row, $($item: Row),*> Row for ($first, $($item),*) {
            #[inline(always)]
            fn write_row(&self, out: &mut Vec<u8>) -> Result<()> {
                self.0.write_row(out)?;
                $(
                    out.push(b'\t');
                    self.$index.write_row(out)?;
                )*
                Ok(())
            }
        }
    )*};
}

tuples! {
    (A, B 1)
    (A, B 1, C 2)
    (A, B 1, C 2, D 3)
    (A, B 1, C 2, D 3, E 4)
    (A, B 1, C 2, D 3, E 4, F 5)
    (A, B 1, C 2, D 3, E 4, F 5, G 6)
    (A, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
    (A, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8)
    (A, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9)
    (A, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10)
    (A, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11)
}

/// Each item follows a 1, and a 0 ends them; bytes are encoded as a string's are.
impl<T: Datum> Datum for Vec<T> {
    type Ref<'a> = &'a [T];

    fn lend(&self) -> &[T] {
        self
    }

    fn own(items: &[T]) -> Self {
        items.iter().map(|item| T::own(item.lend())).collect()
    }

    fn type_name() -> String {
        format!("Vec<{}>", T::type_name())
    }

    #[inline]
    fn encode(items: &[T], out: &mut Vec<u8>) -> Result<()> {
        if let Some(bytes) = T::as_byte_slice(items) {
            encode::bytes(bytes, out);
            return Ok(());
        }
        for item in items {
            out.push(1);
            T::encode(item.lend(), out)?;
        }
        out.push(0);
        Ok(())
    }

    #[inline(always)]
    fn pack(items: &[T]) -> Option<Packed> {
        items.is_empty().then_some((0, 1))
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let mut items = Vec::new();
        items.decode_into(bytes).map(|()| items)
    }

    #[inline(always)]
    fn decode_into(&mut self, bytes: &mut &[u8]) -> Option<()> {
        self.clear();
        if T::from_byte_slice(&[]).is_some() {
            let mut field = Vec::new();
            encode::take_bytes(bytes, &mut field)?;
            *self = Self::own(T::from_byte_slice(&field)?);
            return Some(());
        }
        while *bytes.split_off_first()? != 0 {
            self.push(T::decode(bytes)?);
        }
        Some(())
    }

    #[inline(always)]
    fn with_bytes<R>(
        items: &[T],
        input: &[u8],
        scratch: &mut Vec<u8>,
        then: impl FnOnce(Span) -> Result<R>,
    ) -> Result<R> {
        if let Some(bytes) = T::as_byte_slice(items) {
            return then(Span::within(input, bytes));
        }
        with_encoding::<Self, R>(items, scratch, then)
    }

    fn read(bytes: Span) -> Option<Self> {
        T::from_byte_slice(&bytes).map(Self::own).or_else(|| decode_all(bytes, Self::decode))
    }

    #[inline(always)]
    fn read_ref<'a>(bytes: Span<'a>, holder: &'a mut Option<Self>) -> Option<&'a [T]> {
        T::from_byte_slice(bytes.bytes()).or_else(|| {
            let items = holder.get_or_insert_default();
            decode_all(bytes, |rest| items.decode_into(rest)).map(|()| &items[..])
        })
    }
}

impl<T: Key> Key for Vec<T> {}

impl<T: Datum> Datum for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;

    fn lend(&self) -> Self::Ref<'_> {
        self.as_ref().map(T::lend)
    }

    fn own(value: Self::Ref<'_>) -> Self {
        value.map(T::own)
    }

    fn type_name() -> String {
        format!("Option<{}>", T::type_name())
    }

    fn encode(value: Self::Ref<'_>, out: &mut Vec<u8>) -> Result<()> {
        out.push(value.is_some().into());
        value.map_or(Ok(()), |value| T::encode(value, out))
    }

    #[inline(always)]
    fn pack(value: Self::Ref<'_>) -> Option<Packed> {
        value.map_or(Some((0, 1)), |value| packed_together((1, 1), T::pack(value)?))
    }

    #[inline(always)]
    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        if *bytes.split_off_first()? == 0 { Some(None) } else { T::decode(bytes).map(Some) }
    }

    #[inline(always)]
    fn decode_into(&mut self, bytes: &mut &[u8]) -> Option<()> {
        match (self, bytes.split_first()?) {
            (Some(value), (1, rest)) => {
                *bytes = rest;
                value.decode_into(bytes)
            }
            (option, _) => Self::decode(bytes).map(|value| *option = value),
        }
    }
}

impl<T: Key> Key for Option<T> {}

impl<T: Key> Datum for Reverse<T> {
    type Ref<'a> = Reverse<T::Ref<'a>>;

    fn lend(&self) -> Self::Ref<'_> {
        Reverse(self.0.lend())
    }

    fn own(value: Self::Ref<'_>) -> Self {
        Reverse(T::own(value.0))
    }

    fn type_name() -> String {
        format!("Reverse<{}>", T::type_name())
    }

    #[inline]
    fn encode(value: Self::Ref<'_>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        T::encode(value.0, out)?;
        encode::reverse(&mut out[start..]);
        Ok(())
    }

    #[inline(always)]
    fn pack(value: Self::Ref<'_>) -> Option<Packed> {
        T::pack(value.0).map(|(packed, len)| (Span::new(&(!packed).to_le_bytes(), len).head(), len))
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        let len = bytes.len();
        let mut decode_from = |copy: &mut [u8]| {
            copy.copy_from_slice(bytes.get(..copy.len())?);
            encode::reverse(copy);
            let mut rest = &*copy;
            let value = T::decode(&mut rest)?;
            *bytes = &bytes[copy.len() - rest.len()..];
            Some(Reverse(value))
        };
        // Where the value ends is not known, and turning all the rest round for each item is quadratic.
        let mut longer =
            std::iter::successors(Some(64), |&tried| (tried < len).then(|| len.min(4 * tried))).skip(1);
        decode_from(&mut [0; 64][..len.min(64)])
            .or_else(|| longer.find_map(|len| decode_from(&mut vec![0; len])))
    }
}

impl<T: Key> Key for Reverse<T> {}
