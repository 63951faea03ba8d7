//! Which of several queues is served next.

use std::cmp::Reverse;
use std::time::Instant;

use super::inbox::Inbox;
use super::queue_channel::QueueChannel;
use super::supply::Availability;
use crate::amqp::Connection;

/// An earlier queue has to be dry before a later one is served. The exception is a worn message: it goes first,
/// once every queue has shown whether it has one too.
pub fn choose(
    queues: &mut [QueueChannel],
    connection: &mut Connection,
    left: u64,
    must_know: bool,
    now: Instant,
) -> Result<usize, Availability> {
    let inboxes = || queues.iter().enumerate().filter_map(|(at, channel)| Some((at, &channel.supply.as_ref()?.inbox)));
    let wear = |(at, inbox): (usize, &Inbox)| Some((inbox.worst_wear()?, Reverse(at)));
    let most_worn = inboxes().filter_map(wear).max().map(|(_, Reverse(at))| at);
    let last_stocked = inboxes().rfind(|(_, inbox)| inbox.len() > 0).map_or(0, |(at, _)| at);
    // It is released if it can be, and otherwise goes ahead, before the consumer timeout ends its channel.
    let starved = inboxes().find(|(_, inbox)| most_worn.is_none() && inbox.is_too_old(now));
    let first = starved.map_or(0, |(at, _)| at);

    let mut verdict = Availability::Dry;
    for (at, channel) in queues.iter_mut().enumerate().skip(first) {
        let Some(supply) = &mut channel.supply else { continue };
        let holds_up_another = most_worn.is_some() || at < last_stocked;
        match supply.poll(connection, left, must_know || holds_up_another, now) {
            Availability::Ready if most_worn.is_none() => return Ok(at),
            Availability::Pending if holds_up_another => return Err(Availability::Pending),
            Availability::Pending => verdict = Availability::Pending,
            Availability::Unknown if verdict == Availability::Dry => verdict = Availability::Unknown,
            _ => {}
        }
    }
    most_worn.ok_or(verdict)
}
