//! The arguments of queues, exchanges and bindings, as callers write them.

use crate::message::{Table, Value};
use crate::{Error, Quoted, Result};

/// RabbitMQ refuses any other type for these, and settings from the environment or a URL are strings.
const INTEGERS: [&str; 18] = [
    "x-consumer-disconnected-timeout",
    "x-consumer-timeout",
    "x-delayed-retry-max",
    "x-delayed-retry-min",
    "x-delivery-limit",
    "x-expires",
    "x-initial-cluster-size",
    "x-max-in-memory-bytes",
    "x-max-in-memory-length",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-message-ttl",
    "x-queue-version",
    "x-quorum-initial-group-size",
    "x-quorum-target-group-size",
    "x-stream-filter-size-bytes",
    "x-stream-max-segment-size-bytes",
];

/// Makes integers of those of a queue's arguments that RabbitMQ takes only as such.
pub fn with_integers(mut arguments: Table) -> Result<Table> {
    for (name, value) in
        arguments.0.iter_mut().filter(|(name, _)| INTEGERS.iter().any(|known| known.as_bytes() == name))
    {
        let whole = |number: f64| (number.fract() == 0.0 && number.abs() < 2f64.powi(53)).then_some(number as i64);
        let number = match value {
            Value::Text(text) => str::from_utf8(text.trim_ascii())
                .ok()
                .and_then(|text| text.parse().ok().or_else(|| whole(text.parse().ok()?))),
            Value::Float(number) => whole(*number),
            _ => continue,
        };
        *value = Value::Int(
            number.ok_or_else(|| Error::invalid(format!("the argument {} must be a whole number", Quoted(name))))?,
        );
    }
    Ok(arguments)
}

/// php-amqplib writes a value as a list of its type's letter and itself. The broker would take that for a list, and
/// a binding with it would silently match nothing.
pub fn refuse_typed_pairs(arguments: &Table) -> Result<()> {
    match arguments.0.iter().find(|(_, value)| is_typed_pair(value)) {
        None => Ok(()),
        Some((name, _)) => Err(Error::invalid(format!(
            "the argument {} looks like php-amqplib's pair of a type and a value, such as ['S', 'pdf']: give the value alone",
            Quoted(name)
        ))),
    }
}

fn is_typed_pair(value: &Value) -> bool {
    let Value::List(items) = value else { return false };
    let [Value::Text(letter), typed] = &items[..] else { return false };
    let letters: &[u8] = match typed {
        Value::Text(_) => b"Ssx",
        Value::Int(_) => b"bBsuUIilLT",
        Value::Float(_) => b"fd",
        Value::Bool(_) => b"t",
        Value::List(_) | Value::Table(_) => b"AF",
        _ => b"VT",
    };
    matches!(&letter[..], [letter] if letters.contains(letter))
}
