//! A number that stands for a serde type's fields, so that values stored by position are never read as
//! other fields. It is part of the typed output format.
//!
//! The type is deserialized from made-up values, and what it asks for is noted. A part that refuses its
//! value, as a date may, ends that pass: the fields after it then count by their names only.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::de::value::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

/// Each pass takes other variants of the enums.
const MOST_PASSES: usize = 1000;
/// A type that holds itself in a `Box` may never end.
const DEEPEST: usize = 32;

pub(super) fn of<T: DeserializeOwned>() -> u32 {
    let mut trace = Trace::default();
    for _ in 0..MOST_PASSES {
        (trace.depth, trace.is_repeat, trace.seen) = (0, false, HashSet::new());
        let _ = catch_unwind(AssertUnwindSafe(|| T::deserialize(&mut trace).map(drop)));
        if trace.enums.values().all(|&(taken, variants)| taken >= variants) {
            break;
        }
    }
    trace.notes.finalize()
}

#[derive(Default)]
struct Trace {
    notes: crc32fast::Hasher,
    /// For each enum, how many variants have been taken, and how many it has.
    enums: HashMap<&'static str, (usize, usize)>,
    /// The types of this pass. Inside one that came before, all that can be empty is.
    seen: HashSet<&'static str>,
    is_repeat: bool,
    depth: usize,
}

impl Trace {
    fn note(&mut self, words: &[&str]) -> &mut Self {
        self.notes.update(format!("{};", words.join(",")).as_bytes());
        self
    }

    fn inside<T>(&mut self, visit: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == DEEPEST {
            return Err(de::Error::custom("too deep"));
        }
        let was_repeat = self.is_repeat;
        self.is_repeat |= !self.seen.insert(std::any::type_name::<T>());
        self.depth += 1;
        let value = visit(self)?;
        (self.depth, self.is_repeat) = (self.depth - 1, was_repeat);
        Ok(value)
    }

    fn fields<'de, V: Visitor<'de>>(&mut self, len: usize, visitor: V) -> Result<V::Value, Error> {
        let value = visitor.visit_seq(Items(self, len));
        self.note(&["end"]);
        value
    }

    fn one_item(&self) -> usize {
        usize::from(!self.is_repeat)
    }
}

macro_rules! plain {
    ($($method:ident $note:literal $visit:ident($($value:expr)?);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.note(&[$note]);
            visitor.$visit($($value)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Trace {
    type Error = Error;

    plain! {
        deserialize_bool "bool" visit_bool(false);
        deserialize_u8 "u8" visit_u8(1);
        deserialize_u16 "u16" visit_u16(1);
        deserialize_u32 "u32" visit_u32(1);
        deserialize_u64 "u64" visit_u64(1);
        deserialize_u128 "u128" visit_u128(1);
        deserialize_i8 "i8" visit_i8(1);
        deserialize_i16 "i16" visit_i16(1);
        deserialize_i32 "i32" visit_i32(1);
        deserialize_i64 "i64" visit_i64(1);
        deserialize_i128 "i128" visit_i128(1);
        deserialize_f32 "f32" visit_f32(1.0);
        deserialize_f64 "f64" visit_f64(1.0);
        deserialize_char "char" visit_char('1');
        deserialize_str "str" visit_str("1");
        deserialize_string "str" visit_str("1");
        deserialize_bytes "bytes" visit_bytes(&[1; 16]);
        deserialize_byte_buf "bytes" visit_bytes(&[1; 16]);
        deserialize_unit "unit" visit_unit();
        deserialize_any "any" visit_unit();
        deserialize_identifier "any" visit_unit();
        deserialize_ignored_any "any" visit_unit();
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.note(&["option"]).is_repeat { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let len = self.note(&["seq"]).one_item();
        self.fields(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let len = self.note(&["map"]).one_item();
        visitor.visit_map(Items(self, len))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.note(&["tuple"]).fields(len, visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.inside(|trace| visitor.visit_newtype_struct(trace))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.inside(|trace| trace.deserialize_tuple(len, visitor))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.note(names).inside(|trace| trace.fields(names.len(), visitor))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let (taken, _) = self.enums.entry(std::any::type_name::<V::Value>()).or_insert((0, names.len()));
        let variant = *taken % names.len().max(1);
        *taken += 1;
        self.note(names).inside(|trace| visitor.visit_enum(Variant(trace, variant as u32)))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// So many more items or pairs.
struct Items<'t>(&'t mut Trace, usize);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.1.checked_sub(1) else { return Ok(None) };
        self.1 = left;
        seed.deserialize(&mut *self.0).map(Some)
    }
}

impl<'de> de::MapAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.0)
    }
}

struct Variant<'t>(&'t mut Trace, u32);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        seed.deserialize(self.1.into_deserializer()).map(|variant| (variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.0.note(&["unit"]);
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self.0)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Error> {
        self.0.note(&["tuple"]).fields(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, names: &[&str], visitor: V) -> Result<V::Value, Error> {
        self.0.note(names).fields(names.len(), visitor)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;

    use super::*;

    /// The fingerprint of the type `T` among these.
    macro_rules! of {
        ($($item:item)*) => {{
            $(#[derive(Deserialize)] #[allow(dead_code)] $item)*
            of::<T>()
        }};
    }

    #[test]
    fn any_change_of_fields_shows() {
        let all = [
            of! { struct T { a: u32, b: u32 } },
            of! { struct T { b: u32, a: u32 } },
            of! { struct T { a: u32, b: i32 } },
            of! { struct T { a: u32, b: Option<u32> } },
            of! { struct T { a: u32, b: Option<i32> } },
            of! { struct T { a: u32, b: BTreeMap<String, Vec<u8>> } },
            of! { struct T { a: u32, b: BTreeMap<String, Vec<i8>> } },
            of! { struct T(Vec<(u8, u8)>, u8); },
            of! { struct T(Vec<(u8, u8, u8)>); },
            of! { struct T(U, u8); enum U { A, B(V) } enum V { A, B, C { x: u8 } } },
            of! { struct T(U, u8); enum U { A, B(V) } enum V { A, B, C { x: i8 } } },
            of! { struct T(U, u8); enum U { B(V), A } enum V { A, B, C { x: u8 } } },
            of! { struct T(Vec<T>, Option<Box<T>>, u8); },
            of! { struct T(Vec<T>, Option<Box<T>>, i8); },
            of! { enum T { Sum(Box<T>, Box<T>), Number(u8) } },
            of! { enum T { Sum(Box<T>, Box<T>), Number(i8) } },
            of! { struct T(Box<T>); },
        ];
        assert_eq!(HashSet::from(all).len(), all.len(), "{all:x?}");
    }

    #[test]
    fn the_names_of_types_do_not_show() {
        assert_eq!(of! { struct T(U, u8); struct U { a: u8 } }, of! { struct T(V, u8); struct V { a: u8 } });
    }

    #[test]
    fn a_part_that_panics_on_its_value_leaves_the_names() {
        fn date<'de, D: de::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
            Ok(String::deserialize(from)?[..4].into())
        }
        assert_ne!(
            of! { struct T { #[serde(deserialize_with = "date")] year: String, a: u8, b: u8 } },
            of! { struct T { #[serde(deserialize_with = "date")] year: String, b: u8, a: u8 } },
        );
    }
}
