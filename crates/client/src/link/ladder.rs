//! Drives the repair of a delay ladder, on each of the two routes that have delays.

use std::time::Instant;

use vorpal_bunny_proto::amqp::{CallChannel, Connection, Event};
use vorpal_bunny_proto::delay::Repair;
use vorpal_bunny_proto::outbox::Outbox;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::interface::{Link, PublishId};

/// A repair on a channel of its own, so that nothing has to wait for it but the next message.
pub struct RepairChannel {
    pub repair: Repair<PublishId>,
    channel: CallChannel,
}

impl RepairChannel {
    pub fn new(number: u16) -> Self {
        Self { repair: Repair::default(), channel: CallChannel::new(number) }
    }

    pub fn number(&self) -> u16 {
        self.channel.number()
    }

    pub fn handle(&mut self, event: Event, outbox: &mut Outbox<PublishId>) {
        if let Some(answer) = self.channel.handle(event) {
            self.repair.answer(answer.map(drop), outbox);
        }
    }

    /// Takes up messages that have just been returned, and sends the next call.
    pub fn advance(&mut self, connection: &mut Connection, outbox: &mut Outbox<PublishId>) {
        self.repair.take_returned(outbox);
        if let Some(method) = self.repair.next_call(outbox) {
            self.channel.send(connection, &method);
        }
    }
}

/// Makes the whole repair, after a batch that has ended with `outcome`. No message may be in flight.
pub fn repair_by_calls(
    link: &mut impl Link,
    outcome: Result<()>,
    outbox: &mut Outbox<PublishId>,
    deadline: Instant,
) -> Result<()> {
    let mut repair = Repair::default();
    let outcome = outcome.and_then(|()| {
        repair.take_returned(outbox);
        while let Some(method) = repair.next_call(outbox) {
            match link.call(&method, deadline) {
                // That is about the declaration. The messages are known not to have arrived.
                Err(error) if error.kind == Kind::Unconfirmed => return Err(Error::timed_out()),
                Err(error) if error.kind.is_outage() => return Err(error),
                answer => repair.answer(answer.map(drop), outbox),
            }
        }
        Ok(())
    });
    repair.abandon(outbox);
    outcome
}
