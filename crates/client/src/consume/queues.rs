//! The queues that consuming declares. Their names and arguments are a stored format.

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::message::{Table, Value};
use vorpal_bunny_proto::topology::{self, Binding, DURABLE};
use vorpal_bunny_proto::{Error, Result};

use crate::session::Session;

const DELIVERY_LIMIT: i64 = 10;
/// RabbitMQ 4 gives quorum queues a limit by default, and before 4 has no way to say "none".
const NO_DELIVERY_LIMIT: i64 = i32::MAX as i64;

pub(super) fn dead_name(queue: &[u8]) -> Vec<u8> {
    [queue, b".dead"].concat()
}

pub(super) fn wait_name(queue: &[u8], delay_ms: u64) -> Vec<u8> {
    [queue, format!(".wait.{delay_ms}").as_bytes()].concat()
}

pub(super) fn dead(queue: &[u8]) -> Result<Method> {
    quorum(&dead_name(queue), [("x-delivery-limit", Value::Int(NO_DELIVERY_LIMIT))].into()).map_err(derived)
}

pub(super) fn wait(queue: &[u8], delay_ms: u64) -> Result<Method> {
    quorum(&wait_name(queue, delay_ms), dead_lettering_to(queue, "x-message-ttl", delay_ms as i64)).map_err(derived)
}

/// Declares what `listen()` needs. With the default exchange there is nothing to bind.
pub fn declare_for_events(session: &mut Session, queue: &[u8], exchange: &[u8], patterns: &[Vec<u8>]) -> Result<()> {
    let main = quorum(queue, dead_lettering_to(&dead_name(queue), "x-delivery-limit", DELIVERY_LIMIT))?;
    ensure(session, &dead(queue)?)?;
    ensure(session, &main)?;
    if exchange.is_empty() {
        return Ok(());
    }
    match session.call(&topology::inspect_exchange(exchange)?) {
        Err(error) if error.is_not_found() => {
            session.call(&topology::declare_exchange(exchange, b"topic", DURABLE, Table::default())?)
        }
        other => other,
    }?;
    for pattern in patterns {
        session.call(&Binding::BindQueue.method(queue, exchange, pattern, Table::default())?)?;
    }
    Ok(())
}

/// Declares a queue, unless one of that name exists, with whatever arguments.
pub(super) fn ensure(session: &mut Session, declaration: &Method) -> Result<()> {
    match (session.call(declaration), declaration) {
        (Err(refusal), Method::QueueDeclare { queue, .. }) if refusal.kind == vorpal_bunny_proto::Kind::Refused => {
            session.call(&topology::inspect_queue(queue)?).map(drop).map_err(|_| refusal)
        }
        (answer, _) => answer.map(drop),
    }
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
