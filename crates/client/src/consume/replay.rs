//! Moves dead letters back to their queue.

use std::time::Instant;

use vorpal_bunny_proto::amqp::{CallChannel, Method};
use vorpal_bunny_proto::{Result, topology};

use super::{Delivery, Original, queues};
use crate::config::Config;
use crate::net::Rotation;
use crate::session::Session;
use crate::socket::Socket;

/// Each is acked once its copy is confirmed. Returns how many were moved.
pub fn replay(config: &Config, queue: &[u8], limit: Option<u64>) -> Result<u64> {
    let config = config.for_amqp()?;
    let deadline = || Instant::now() + config.call_timeout;
    topology::queue_name(queue)?;
    queues::dead(queue)?;
    let get = Method::Get { ticket: 0, queue: queues::dead_name(queue), no_ack: false };
    let mut socket = Socket::open(&config, 0, &mut Rotation::default(), deadline())?;
    let (mut caller, mut copier) = (CallChannel::new(1), Session::new(config.clone().into()));
    let (mut moved, mut limit) = (0, limit.unwrap_or(u64::MAX));
    let mut move_all = || {
        while moved < limit {
            let event = match socket.call(&mut caller, &get, deadline(), drop)? {
                Err(error) if error.is_not_found() => break,
                answer => answer?,
            };
            if let (0, Method::GetOk { messages, .. }) = (moved, &event.method) {
                // Those that fail again meanwhile wait for the next replay.
                limit = limit.min(u64::from(*messages) + 1);
            }
            let Some(delivery) = Delivery::from_event(event, 0) else { break };
            let copy = Original::of(&delivery).copy_to(queue, None, false);
            copier
                .publish(copy.or_else(|_| Original::of(&delivery).bare_copy_to(queue))?)
                .map_err(|failure| failure.error.clone())?;
            caller.send(&mut socket.connection, &Method::Ack { tag: delivery.tag, multiple: false });
            moved += 1;
        }
        Ok(moved)
    };
    let outcome = move_all();
    let close_by = if outcome.is_ok() { deadline() } else { Instant::now() + crate::net::CLOSE_TIMEOUT };
    socket.close(close_by);
    copier.close(close_by);
    outcome
}
