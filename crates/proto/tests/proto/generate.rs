//! Inputs for property tests.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use vorpal_bunny_proto::message::{Table, Value};

/// The same cases on every run, so that a failure can be repeated and no run fails by chance.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(2011), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn bytes(longest: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..=longest)
}

pub fn table() -> impl Strategy<Value = Table> {
    let table_of = |value| vec((bytes(12), value), 0..5).prop_map(Table);
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Int),
        (-1e9..1e9).prop_map(Value::Float),
        bytes(40).prop_map(Value::Text),
        any::<u64>().prop_map(Value::Timestamp),
    ];
    let nest = move |inner: BoxedStrategy<Value>| {
        prop_oneof![vec(inner.clone(), 0..4).prop_map(Value::List), table_of(inner).prop_map(Value::Table)]
    };
    table_of(scalar.prop_recursive(3, 12, 4, nest).boxed())
}

/// A valid input, in which up to three short stretches have been replaced by any byte or by a piece of a valid input.
pub fn damaged(valid: impl Strategy<Value = Vec<u8>> + Clone) -> impl Strategy<Value = Vec<u8>> {
    let piece = (valid.clone(), any::<Index>())
        .prop_map(|(other, at)| other.iter().skip(at.index(other.len() + 1)).take(6).copied().collect());
    let edit = (any::<Index>(), 0..3usize, prop_oneof![vec(any::<u8>(), 1), piece]);
    (valid, vec(edit, 0..4)).prop_map(|(mut input, edits)| {
        for (at, length, replacement) in edits {
            let at = at.index(input.len() + 1);
            input.splice(at..input.len().min(at + length), replacement);
        }
        input
    })
}

/// Up to `most` of `parts`, in any order and with repeats.
pub fn words(parts: &'static [&'static str], most: usize) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(parts), 0..=most)
}
