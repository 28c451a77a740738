//! Numbers as data. An integer is a byte for its sign and length, then only the bytes that it needs.

use anyhow::Result;

use super::{Datum, Key};
use crate::keys::encode::ordered_bits;
use crate::span::{Packed, Span, append_packed};

#[inline(always)]
fn significant_bytes(value: u64) -> u32 {
    (71 - value.leading_zeros()) / 8
}

#[inline(always)]
fn pack(lead: u8, value: u64, len: u32) -> Packed {
    let digits = value.unbounded_shl(64 - 8 * len).swap_bytes();
    (u128::from(lead) | u128::from(digits) << 8, 1 + len as usize)
}

#[inline(always)]
fn digits(head: u128, len: u32) -> Option<u64> {
    (len <= 8).then(|| ((head >> 8) as u64).swap_bytes().unbounded_shr(64 - 8 * len))
}

#[inline(always)]
fn pack_unsigned(value: u64) -> Packed {
    let len = significant_bytes(value);
    pack(len as u8, value, len)
}

#[inline(always)]
fn unpack_unsigned(head: u128) -> Option<(u64, usize)> {
    let len = u32::from(head as u8);
    Some((digits(head, len)?, 1 + len as usize))
}

/// A negative number is the complement of the encoding of its complement.
#[inline(always)]
fn pack_signed(value: i64) -> Packed {
    let sign = (value >> 63) as u64;
    let len = significant_bytes(value as u64 ^ sign);
    pack((0x80 | len as u8) ^ sign as u8, value as u64, len)
}

#[inline(always)]
fn unpack_signed(head: u128) -> Option<(i64, usize)> {
    let sign = i64::from(!(head as i8) >> 7);
    let head = head ^ i128::from(sign) as u128;
    let len = u32::from(head as u8 & 0x7f);
    Some((digits(head, len)? as i64 ^ sign, 1 + len as usize))
}

#[inline(always)]
fn pack_float(value: f64) -> Packed {
    (ordered_bits(value).swap_bytes().into(), 8)
}

#[inline(always)]
fn unpack_float(head: u128) -> Option<(f64, usize)> {
    let bits = (head as u64).swap_bytes();
    Some((f64::from_bits(bits ^ ((!bits as i64 >> 63) as u64 | 1 << 63)), 8))
}

macro_rules! numbers {
    ($($number:ty: $pack:expr, $unpack:expr, $narrow:expr $(, { $($extra:item)* })?;)*) => {$(
        impl Datum for $number {
            type Ref<'a> = Self;

            #[inline(always)]
            fn lend(&self) -> Self {
                *self
            }

            #[inline(always)]
            fn own(value: Self) -> Self {
                value
            }

            fn type_name() -> String {
                stringify!($number).into()
            }

            #[inline(always)]
            fn encode(value: Self, out: &mut Vec<u8>) -> Result<()> {
                append_packed($pack(value), out);
                Ok(())
            }

            #[inline(always)]
            fn pack(value: Self) -> Option<Packed> {
                Some($pack(value))
            }

            #[inline(always)]
            fn decode(bytes: &mut &[u8]) -> Option<Self> {
                let (value, len) = $unpack(Span::from(*bytes).head())?;
                *bytes = bytes.get(len..)?;
                $narrow(value)
            }

            #[inline(always)]
            fn read(bytes: Span) -> Option<Self> {
                let (value, len) = $unpack(bytes.head())?;
                $narrow(value).filter(|_| len == bytes.len())
            }

            $($($extra)*)?
        }

        impl Key for $number {}
    )*};
}

fn narrow<Wide: TryInto<T>, T>(value: Wide) -> Option<T> {
    value.try_into().ok()
}

numbers! {
    u8: |value| pack_unsigned(u64::from(value)), unpack_unsigned, narrow, {
        #[inline(always)]
        fn as_byte_slice(items: &[u8]) -> Option<&[u8]> {
            Some(items)
        }

        #[inline(always)]
        fn from_byte_slice(bytes: &[u8]) -> Option<&[u8]> {
            Some(bytes)
        }
    };
    u16: |value| pack_unsigned(u64::from(value)), unpack_unsigned, narrow;
    u32: |value| pack_unsigned(u64::from(value)), unpack_unsigned, narrow;
    u64: pack_unsigned, unpack_unsigned, Some;
    usize: |value| pack_unsigned(value as u64), unpack_unsigned, narrow;
    i8: |value| pack_signed(i64::from(value)), unpack_signed, narrow;
    i16: |value| pack_signed(i64::from(value)), unpack_signed, narrow;
    i32: |value| pack_signed(i64::from(value)), unpack_signed, narrow;
    i64: pack_signed, unpack_signed, Some;
    isize: |value| pack_signed(value as i64), unpack_signed, narrow;
    u128: |value: u128| (value.swap_bytes(), 16), |head: u128| Some((head.swap_bytes(), 16)), Some;
    i128: |value: i128| ((value ^ i128::MIN).swap_bytes() as u128, 16),
        |head: u128| Some((head.swap_bytes() as i128 ^ i128::MIN, 16)), Some;
    f32: |value| pack_float(f64::from(value)), unpack_float, |value| Some(value as f32);
    f64: pack_float, unpack_float, Some;
    bool: |value| pack_unsigned(u64::from(value)), unpack_unsigned, |value| Some(value != 0);
    char: |value| pack_unsigned(u64::from(value)), unpack_unsigned, |value| char::from_u32(narrow(value)?);
    (): |()| (0, 0), |_| Some(((), 0)), Some;
}
