//! The methods that declare, bind, inspect and delete, built from a caller's input.

use crate::amqp::Method;
use crate::arguments::{refuse_typed_pairs, with_integers};
use crate::message::{Table, Value};
use crate::wire::{FRAME_MAX, check_short};
use crate::{Error, Quoted, Result};

/// The broker closes the whole connection on a name that is not UTF-8.
pub fn name(what: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    check_short(what, bytes)?;
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("{what} {} is not UTF-8", Quoted(bytes))))?;
    Ok(bytes.to_vec())
}

/// To the broker an empty name means the channel's last queue, which may be another request's.
pub fn queue_name(bytes: &[u8]) -> Result<Vec<u8>> {
    if bytes.is_empty() {
        return Err(Error::invalid("the queue name is empty"));
    }
    one_line_name("the queue name", bytes)
}

pub fn exchange_name(bytes: &[u8]) -> Result<Vec<u8>> {
    one_line_name("the exchange name", bytes)
}

/// The broker drops line breaks as it declares, and keeps them as it routes.
fn one_line_name(what: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    if bytes.iter().any(|byte| b"\r\n".contains(byte)) {
        return Err(Error::invalid(format!("{what} {} has a line break", Quoted(bytes))));
    }
    name(what, bytes)
}

pub fn check_arguments(table: &Table) -> Result<()> {
    // Leaves room for the three names that a method can hold.
    const LIMIT: usize = FRAME_MAX - 1024;
    table.check().map_err(|error| error.context("arguments"))?;
    let mut encoded = Vec::new();
    table.write(&mut encoded);
    if encoded.len() > LIMIT {
        return Err(Error::invalid(format!("the arguments do not fit one frame; the limit is {LIMIT} bytes")));
    }
    Ok(())
}

/// Passes a method whose names and arguments the broker will take as they are meant. Every method that is built
/// here has been through it, and the gateway puts through it those that its clients built.
pub fn checked(method: Method) -> Result<Method> {
    use Method::*;
    let check_binding = |source: &[u8], routing_key: &[u8], table| {
        exchange_name(source)?;
        name("the routing key", routing_key)?;
        check_arguments(table)
    };
    match &method {
        ExchangeDeclare { exchange, kind, arguments, .. } => {
            exchange_name(exchange)?;
            name("the exchange type", kind)?;
            check_arguments(arguments)?;
        }
        ExchangeDelete { exchange, .. } => _ = exchange_name(exchange)?,
        ExchangeBind { target, source, routing_key, arguments, .. }
        | ExchangeUnbind { target, source, routing_key, arguments, .. } => {
            exchange_name(target)?;
            check_binding(source, routing_key, arguments)?;
        }
        QueueBind { target, source, routing_key, arguments, .. }
        | QueueUnbind { target, source, routing_key, arguments, .. } => {
            queue_name(target)?;
            check_binding(source, routing_key, arguments)?;
        }
        // This asks the broker to choose the name, as the plain protocol's clients may.
        QueueDeclare { queue, passive: false, arguments, .. } if queue.is_empty() => check_arguments(arguments)?,
        QueueDeclare { queue, arguments, .. } => {
            queue_name(queue)?;
            check_arguments(arguments)?;
        }
        QueuePurge { queue, .. } | QueueDelete { queue, .. } => _ = queue_name(queue)?,
        other => return Err(Error::invalid(format!("{} is no topology method", other.label()))),
    }
    Ok(method)
}

#[derive(Clone, Copy)]
pub struct Lifetime {
    pub durable: bool,
    pub auto_delete: bool,
}

pub const DURABLE: Lifetime = Lifetime { durable: true, auto_delete: false };

pub fn declare_exchange(exchange: &[u8], kind: &[u8], lifetime: Lifetime, table: Table) -> Result<Method> {
    refuse_typed_pairs(&table)?;
    checked(Method::ExchangeDeclare {
        ticket: 0,
        exchange: exchange.into(),
        kind: kind.trim_ascii().to_ascii_lowercase(),
        passive: false,
        durable: lifetime.durable,
        auto_delete: lifetime.auto_delete,
        internal: false,
        nowait: false,
        arguments: table,
    })
}

pub fn inspect_exchange(exchange: &[u8]) -> Result<Method> {
    declare_exchange(exchange, b"direct", DURABLE, Table::default()).map(passive)
}

pub fn delete_exchange(exchange: &[u8]) -> Result<Method> {
    checked(Method::ExchangeDelete { ticket: 0, exchange: exchange.into(), if_unused: false, nowait: false })
}

pub fn declare_queue(queue: &[u8], kind: Option<&[u8]>, lifetime: Lifetime, mut table: Table) -> Result<Method> {
    if let Some(given) = kind {
        let kind = given.trim_ascii().to_ascii_lowercase();
        if !matches!(&kind[..], b"classic" | b"quorum" | b"stream") {
            return Err(Error::invalid(format!(
                "the queue type must be classic, quorum or stream, not {}",
                Quoted(given)
            )));
        }
        let kind = Value::Text(kind);
        if table.get("x-queue-type").is_some_and(|other| *other != kind) {
            return Err(Error::invalid("the queue type and the argument x-queue-type disagree"));
        }
        table.set("x-queue-type", kind);
    }
    refuse_typed_pairs(&table)?;
    queue_declaration(queue, lifetime, false, with_integers(table)?)
}

/// A queue that only the declaring connection can use, and that goes with it.
pub fn declare_private_queue(queue: &[u8]) -> Result<Method> {
    let classic = Table::from([("x-queue-type", Value::text("classic"))]);
    queue_declaration(queue, Lifetime { durable: false, auto_delete: false }, true, classic)
}

fn queue_declaration(queue: &[u8], lifetime: Lifetime, exclusive: bool, table: Table) -> Result<Method> {
    checked(Method::QueueDeclare {
        ticket: 0,
        queue: queue_name(queue)?,
        passive: false,
        durable: lifetime.durable,
        exclusive,
        auto_delete: lifetime.auto_delete,
        nowait: false,
        arguments: table,
    })
}

pub fn inspect_queue(queue: &[u8]) -> Result<Method> {
    declare_queue(queue, None, DURABLE, Table::default()).map(passive)
}

fn passive(mut method: Method) -> Method {
    if let Method::QueueDeclare { passive, .. } | Method::ExchangeDeclare { passive, .. } = &mut method {
        *passive = true;
    }
    method
}

pub fn purge_queue(queue: &[u8]) -> Result<Method> {
    checked(Method::QueuePurge { ticket: 0, queue: queue.into(), nowait: false })
}

pub fn delete_queue(queue: &[u8]) -> Result<Method> {
    checked(Method::QueueDelete { ticket: 0, queue: queue.into(), if_unused: false, if_empty: false, nowait: false })
}

#[derive(Clone, Copy)]
pub enum Binding {
    BindQueue,
    UnbindQueue,
    BindExchange,
    UnbindExchange,
}

impl Binding {
    pub fn method(self, target: &[u8], source: &[u8], routing_key: &[u8], arguments: Table) -> Result<Method> {
        // A binding that was made with such a pair can still be removed.
        if matches!(self, Self::BindQueue | Self::BindExchange) {
            refuse_typed_pairs(&arguments)?;
        }
        let (ticket, nowait, target, source, routing_key) =
            (0, false, target.into(), source.into(), routing_key.into());
        checked(match self {
            Self::BindQueue => Method::QueueBind { ticket, target, source, routing_key, nowait, arguments },
            Self::UnbindQueue => Method::QueueUnbind { ticket, target, source, routing_key, arguments },
            Self::BindExchange => Method::ExchangeBind { ticket, target, source, routing_key, nowait, arguments },
            Self::UnbindExchange => Method::ExchangeUnbind { ticket, target, source, routing_key, nowait, arguments },
        })
    }
}
