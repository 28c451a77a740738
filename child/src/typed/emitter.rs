//! Where a mapper sends keys and values.

use std::rc::Rc;

use anyhow::Result;

use super::context::deref_to_context;
use super::datum::undecodable;
use super::table::{Drain, Table};
use super::{Combiner, Context, Datum, Key, NoCombiner};
use crate::fault;
use crate::shuffle::{Collector, Keyed, Record, Route};
use crate::span::{HEAD, Span};
use crate::task::Attempt;

/// Picks one of a number of reducers for a key.
pub(super) type Partitioner<K> = Rc<dyn Fn(<K as Datum>::Ref<'_>, u32) -> u32>;

/// Takes a mapper's keys and values. It derefs to the [`Context`].
pub struct Emitter<'a, 't, K: Key, V: Datum, C: Combiner<V> = NoCombiner> {
    /// The buffer that the current record lies in, and so, most likely, the keys.
    input: &'a [u8],
    context: &'a mut Context<'t>,
    state: &'a mut Emitting<'t, K, V, C>,
}

deref_to_context!(<K: Key, V: Datum, C: Combiner<V>> Emitter<'_, 't, K, V, C>);

impl<K: Key, V: Datum, C: Combiner<V>> Emitter<'_, '_, K, V, C> {
    /// Sends a value to the reducer of a key.
    #[inline(always)]
    pub fn emit(&mut self, key: K::Ref<'_>, value: V::Ref<'_>) -> Result<()> {
        let (input, Emitting { table, outlet, scratch, records }) = (self.input, &mut *self.state);
        *records += 1;
        let emitted = K::with_bytes(
            key,
            input,
            scratch,
            #[inline(always)]
            |key| {
                if C::COMBINES { table.add(key, value, outlet) } else { outlet.push::<V>(key, value, input) }
            },
        );
        emitted.map_err(|error| self.context.attempt.fail(error))
    }
}

/// What an [`Emitter`] keeps from one batch of input to the next.
pub(super) struct Emitting<'t, K: Key, V: Datum, C: Combiner<V>> {
    table: Table<V, C>,
    outlet: Outlet<'t, K>,
    scratch: Vec<u8>,
    records: u64,
}

impl<'t, K: Key, V: Datum, C: Combiner<V>> Emitting<'t, K, V, C> {
    pub fn new(
        attempt: &Attempt,
        shuffle: Collector<'t>,
        combiner: C,
        partitioner: Option<Partitioner<K>>,
    ) -> Self {
        let (reducers, max_record) = (attempt.job().reducers, attempt.max_record());
        Self {
            table: Table::new(combiner, (attempt.memory() / 2).min(1 << 30)),
            outlet: Outlet {
                is_plain: partitioner.is_none() && max_record >= HEAD,
                shuffle,
                partitioner,
                reducers,
                max_record,
                scratch: Vec::new(),
                key: None,
            },
            scratch: Vec::new(),
            records: 0,
        }
    }

    #[inline(always)]
    pub fn emitter<'a>(
        &'a mut self,
        context: &'a mut Context<'t>,
        input: &'a [u8],
    ) -> Emitter<'a, 't, K, V, C> {
        Emitter { input, context, state: self }
    }

    pub fn finish(mut self, attempt: &Attempt) -> Result<Collector<'t>> {
        attempt.update_stats(|stats| stats.records_out += self.records);
        self.table.finish(&mut self.outlet)?;
        Ok(self.outlet.shuffle)
    }
}

struct Outlet<'t, K: Key> {
    shuffle: Collector<'t>,
    partitioner: Option<Partitioner<K>>,
    reducers: u32,
    max_record: usize,
    /// Whether a short record needs neither a partitioner nor a look at its length.
    is_plain: bool,
    scratch: Vec<u8>,
    key: Option<K>,
}

impl<K: Key> Outlet<'_, K> {
    #[inline(always)]
    fn push<T: Datum>(&mut self, key: Span, value: T::Ref<'_>, input: &[u8]) -> Result<()> {
        if self.is_plain && T::pack(value).is_some_and(|value| self.shuffle.try_push_short(key, value)) {
            return Ok(());
        }
        let route = if self.partitioner.is_some() { Route::To(self.partition(key)?) } else { Route::By(key) };
        T::with_bytes(
            value,
            input,
            &mut self.scratch,
            #[inline(always)]
            |value| {
                if key.len().max(value.len()) > self.max_record {
                    return Err(fault::too_long("an emitted key or value", self.max_record));
                }
                self.shuffle.push(Keyed { record: Record { key, value }, route })
            },
        )
    }

    fn partition(&mut self, key: Span) -> Result<u32> {
        let key = K::read_ref(key, &mut self.key).ok_or_else(undecodable::<K>)?;
        let partition = self.partitioner.as_ref().map_or(0, |partitioner| partitioner(key, self.reducers));
        if partition >= self.reducers {
            return Err(fault::refused(format_args!(
                "the partitioner chose reducer {partition} of {}",
                self.reducers
            )));
        }
        Ok(partition)
    }
}

impl<K: Key, A: Datum> Drain<A> for Outlet<'_, K> {
    fn take(&mut self, key: Span, acc: &A) -> Result<()> {
        self.push::<A>(key, acc.lend(), &[])
    }
}
