//! The queues that consuming declares. Their names and arguments are a stored format.

use crate::amqp::Method;
use crate::message::{Table, Value};
use crate::topology::{self, DURABLE};
use crate::{Error, Result};

const DEAD_SUFFIX: &[u8] = b".dead";
const DELIVERY_LIMIT: i64 = 10;
/// RabbitMQ 4 gives quorum queues a limit by default, and before 4 has no way to say "none".
const NO_DELIVERY_LIMIT: i64 = i32::MAX as i64;

pub fn dead_name(queue: &[u8]) -> Vec<u8> {
    [queue, DEAD_SUFFIX].concat()
}

/// The queue whose dead letters `name` holds, if it is a dead queue.
pub fn owner_of_dead(name: &[u8]) -> Option<&[u8]> {
    name.strip_suffix(DEAD_SUFFIX)
}

pub fn wait_name(queue: &[u8], delay_ms: u64) -> Vec<u8> {
    [queue, format!(".wait.{delay_ms}").as_bytes()].concat()
}

pub fn dead(queue: &[u8]) -> Result<Method> {
    // Under a policy with `max-length`, the default would be to drop the oldest dead letter for each new one.
    let arguments =
        [("x-delivery-limit", Value::Int(NO_DELIVERY_LIMIT)), ("x-overflow", Value::text("reject-publish"))];
    quorum(&dead_name(queue), arguments.into()).map_err(derived)
}

pub fn wait(queue: &[u8], delay_ms: u64) -> Result<Method> {
    quorum(&wait_name(queue, delay_ms), dead_lettering_to(queue, "x-message-ttl", delay_ms as i64)).map_err(derived)
}

/// The queue of a `listen()`.
pub fn for_events(queue: &[u8]) -> Result<Method> {
    quorum(queue, dead_lettering_to(&dead_name(queue), "x-delivery-limit", DELIVERY_LIMIT))
}

fn quorum(name: &[u8], arguments: Table) -> Result<Method> {
    topology::declare_queue(name, Some(b"quorum"), DURABLE, arguments)
}

fn dead_lettering_to(target: &[u8], trigger: &str, threshold: i64) -> Table {
    Table::from([
        (trigger, Value::Int(threshold)),
        ("x-dead-letter-exchange", Value::text("")),
        ("x-dead-letter-routing-key", Value::text(target)),
        ("x-dead-letter-strategy", Value::text("at-least-once")),
        // Without it the broker falls back to at-most-once.
        ("x-overflow", Value::text("reject-publish")),
    ])
}

fn derived(error: Error) -> Error {
    error.context("with its suffix .dead or .wait.<ms>")
}
