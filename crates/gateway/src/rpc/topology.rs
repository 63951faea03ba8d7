//! Which AMQP methods a session may send over a connection that it shares.

use serde_json::json;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::jsonrpc::Fault;
use vorpal_bunny_proto::{Error, topology};

pub fn not_allowed(method: &str) -> Fault {
    let advice =
        "the gateway serves publishing and topology only; to consume, connect to the broker over AMQP (amqp://)";
    Fault::new(405, format!("AMQP method not allowed: {advice}"), json!({ "method": method }))
}

/// Passes a topology method that can neither end the connection nor reach into another session.
pub fn vetted(mut method: Method) -> Result<Method, Fault> {
    use Method::*;
    match &mut method {
        QueueDeclare { exclusive: true, .. } => return Err(not_allowed("an exclusive queue.declare")),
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
    if let ExchangeDeclare { arguments, .. }
    | ExchangeBind { arguments, .. }
    | ExchangeUnbind { arguments, .. }
    | QueueDeclare { arguments, .. }
    | QueueBind { arguments, .. }
    | QueueUnbind { arguments, .. } = &method
        && arguments.has_foreign()
    {
        return Err(Error::invalid("an argument has a type that the gateway does not take").into());
    }
    Ok(topology::checked(method)?)
}
