//! Declares what `listen()` needs.

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::message::Table;
use vorpal_bunny_proto::retry::queues;
use vorpal_bunny_proto::topology::{self, Binding, DURABLE};
use vorpal_bunny_proto::{Kind, Result};

use crate::session::Session;

/// With the default exchange there is nothing to bind.
pub fn declare_for_events(session: &mut Session, queue: &[u8], exchange: &[u8], patterns: &[Vec<u8>]) -> Result<()> {
    let main = queues::for_events(queue)?;
    ensure(session, &queues::dead(queue)?)?;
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
fn ensure(session: &mut Session, declaration: &Method) -> Result<()> {
    match (session.call(declaration), declaration) {
        (Err(refusal), Method::QueueDeclare { queue, .. }) if refusal.kind == Kind::Refused => {
            session.call(&topology::inspect_queue(queue)?).map(drop).map_err(|_| refusal)
        }
        (answer, _) => answer.map(drop),
    }
}
