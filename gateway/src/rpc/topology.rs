//! Which AMQP methods a session may send over a connection that it shares.

use serde_json::json;
use vorpal_bunny_client::amqp::{FieldWriter, Method};
use vorpal_bunny_client::jsonrpc::Fault;
use vorpal_bunny_client::message::Table;
use vorpal_bunny_client::{Error, Result, topology};

pub fn not_allowed(method: &str) -> Fault {
    let advice =
        "the gateway serves publishing and topology only; to consume, connect to the broker over AMQP (amqp://)";
    Fault::new(405, format!("AMQP method not allowed: {advice}"), json!({ "method": method }))
}

/// Passes a topology method that can neither end the connection nor reach into another session.
pub fn vetted(mut method: Method) -> std::result::Result<Method, Fault> {
    use Method::*;
    match &method {
        QueueDeclare { exclusive: true, .. } => return Err(not_allowed("an exclusive queue.declare")),
        QueueDeclare { queue, passive: true, .. }
        | QueuePurge { queue, .. }
        | QueueDelete { queue, .. }
        | QueueBind { target: queue, .. }
        | QueueUnbind { target: queue, .. } => _ = topology::queue_name(queue)?,
        _ => {}
    }
    match &mut method {
        QueueUnbind { .. } => {}
        // The reply is what frees the channel for the next call.
        ExchangeDeclare { nowait, .. }
        | ExchangeDelete { nowait, .. }
        | ExchangeBind { nowait, .. }
        | ExchangeUnbind { nowait, .. }
        | QueueDeclare { nowait, .. }
        | QueueBind { nowait, .. }
        | QueuePurge { nowait, .. }
        | QueueDelete { nowait, .. } => *nowait = false,
        other => return Err(not_allowed(other.label())),
    }
    let mut checker = Checker(Vec::new());
    method.write_fields(&mut checker);
    checker.0.into_iter().collect::<Result<()>>()?;
    Ok(method)
}

struct Checker(Vec<Result<()>>);

impl FieldWriter for Checker {
    fn integer<const BYTES: usize>(&mut self, _: u64) {}

    fn bit(&mut self, _: &bool) {}

    fn text(&mut self, _: &[u8]) {}

    fn name(&mut self, name: &[u8]) {
        self.0.push(topology::name("the name", name).map(drop));
    }

    fn table(&mut self, table: &Table) {
        self.0.push(match table.has_foreign() {
            true => Err(Error::invalid("an argument has a type that the gateway does not take")),
            false => topology::arguments(table.clone()).map(drop),
        });
    }
}
