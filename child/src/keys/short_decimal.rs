//! [`encode::decimal`] for fields that fit a register, without a branch for each digit.

use super::encode;
use crate::span::{Span, append_packed};

/// Each byte is 1.
const ONES: u128 = u128::MAX / 0xff;

/// Appends what [`encode::decimal`] would.
#[inline(always)]
pub fn append_decimal(field: Span, out: &mut Vec<u8>) {
    if field.len() > 15 || matches!(field.first(), Some(b' ' | b'\t')) {
        return encode::decimal(&field, out);
    }
    let negative = field.first() == Some(&b'-');
    let text = field.skip(negative.into());
    // Digits become their values.
    let digits = text.head() ^ (ONES * u128::from(b'0'));
    let len = text.len() as u32;
    let is_plain_integer = others(digits) & low_bytes(len) == 0 && digits as u8 != 0;
    let (digits, whole, count) = if is_plain_integer { (digits, len, len) } else { significant(digits) };
    if count == 0 {
        return out.push(encode::ZERO);
    }
    let halves = digits.wrapping_add(ONES) & low_bytes(count);
    let packed = pack(halves as u64) | pack((halves >> 64) as u64) << 32;
    let encoded = (u128::from(packed) << 8 | u128::from(encode::ZERO + 1 + whole as u8))
        ^ u128::from(negative).wrapping_neg();
    append_packed((encoded, 2 + count as usize / 2), out);
}

/// The digits without the point and needless zeros; how many of them precede the point, and how many there are.
#[inline(always)]
fn significant(digits: u128) -> (u128, u32, u32) {
    let leading = |digits| others(digits).trailing_zeros() / 8;
    let digits = digits >> (digits.trailing_zeros() & !7);
    let whole = leading(digits);
    if (digits >> (8 * whole)) as u8 != b'.' ^ b'0' {
        return (digits, whole, whole);
    }
    let digits = digits & low_bytes(whole) | (digits >> 8) & !low_bytes(whole);
    (digits, whole, whole.max(16 - (digits & low_bytes(leading(digits))).leading_zeros() / 8))
}

/// Marks the first byte that is not below 10, and none before it.
#[inline(always)]
fn others(bytes: u128) -> u128 {
    (bytes.wrapping_add(ONES * 0x76) | bytes) & (ONES * 0x80)
}

#[inline(always)]
fn low_bytes(count: u32) -> u128 {
    Span::new(&[0xff; 16], count as usize).head()
}

/// Eight bytes below 16 as four, with the earlier of each pair in the high half.
#[inline(always)]
fn pack(bytes: u64) -> u64 {
    let pairs = (bytes << 4 | bytes >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    (quads | quads >> 16) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_general_encoding() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let letters = rng.choice([&b"0123456789"[..], b"00019.", b"0123456789.-- /:e\xff\0"]).unwrap();
            let sign = rng.bool().then_some(b'-');
            let field: Vec<u8> = sign
                .into_iter()
                .chain((0..rng.usize(..18)).map(|_| letters[rng.usize(..letters.len())]))
                .collect();
            let (mut short, mut general) = (vec![7], vec![7]);
            append_decimal(field[..].into(), &mut short);
            encode::decimal(&field, &mut general);
            assert_eq!(short, general, "{}", field.escape_ascii());
        }
    }
}
