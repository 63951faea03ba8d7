//! Requests. A reply's address belongs to a channel, so each request has one to itself until its reply has come.
//! The channel then serves the next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::amqp::{Connection, Event, RequestChannel};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::History;

use super::channel_numbers::ChannelNumbers;
use super::job::{Caller, RequestOutcome, TimeLimit};
use crate::budget::HeldBytes;

/// Beyond this, requests wait for a channel. It leaves the other jobs half of RabbitMQ's default of 2,047.
const MAX_CHANNELS: usize = 1024;
/// So many channels stay open however long they are idle.
const USUAL_CHANNELS: usize = 4;
const IDLE_TIME: Duration = Duration::from_secs(60);

struct Requester {
    caller: Caller<RequestOutcome>,
    _held: HeldBytes,
}

impl Requester {
    fn fail(self, history: History, error: Error) {
        self.caller.answer(Err(ReportedFailure::new(0, history, error)));
    }
}

struct Slot {
    channel: RequestChannel,
    requester: Option<Requester>,
    last_used: Instant,
}

#[derive(Default)]
pub struct Requests {
    waiting: VecDeque<(Message, Requester)>,
    slots: Vec<Slot>,
}

impl Requests {
    pub fn push(&mut self, request: Message, held: HeldBytes, caller: Caller<RequestOutcome>) {
        self.waiting.push_back((request, Requester { caller, _held: held }));
    }

    pub fn unconfirmed_limits(&self) -> impl Iterator<Item = TimeLimit> {
        self.waiting.iter().map(|(_, requester)| requester.caller.limit).chain(self.sent_limits(false))
    }

    pub fn confirmed_limits(&self) -> impl Iterator<Item = TimeLimit> {
        self.sent_limits(true)
    }

    fn sent_limits(&self, is_confirmed: bool) -> impl Iterator<Item = TimeLimit> {
        let slots = self.slots.iter().filter(move |slot| slot.channel.is_confirmed() == is_confirmed);
        slots.flat_map(|slot| &slot.requester).map(|requester| requester.caller.limit)
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Those whose request the broker has yet to confirm.
    pub fn busy_channels(&self) -> usize {
        self.sent_limits(false).count()
    }

    /// Whether requests wait because most channels are taken by a stuck queue, and cannot even be closed.
    pub fn is_out_of_channels(&self) -> bool {
        self.has_waiting() && self.slots.iter().filter(|slot| slot.requester.is_none()).count() > MAX_CHANNELS / 2
    }

    /// Returns whether it gave the connection anything.
    pub fn send(&mut self, connection: &mut Connection, numbers: &mut ChannelNumbers, now: Instant) -> bool {
        let mut has_sent = false;
        while self.has_waiting() && connection.wants_messages() {
            let free = self.slots.iter_mut().position(|slot| slot.channel.make_ready(connection));
            let Some(index) = free.or_else(|| self.grow(numbers, connection, now)) else { break };
            let Some((request, requester)) = self.waiting.pop_front() else { break };
            let (slot, time_left) = (&mut self.slots[index], requester.caller.limit.deadline() - now);
            match slot.channel.send(connection, &request, time_left) {
                Ok(()) => (slot.requester, slot.last_used) = (Some(requester), now),
                Err(error) => requester.fail(History::Unsent, error),
            }
            has_sent = true;
        }
        has_sent
    }

    fn grow(&mut self, numbers: &mut ChannelNumbers, connection: &Connection, now: Instant) -> Option<usize> {
        let count = Some(self.slots.len()).filter(|count| *count < MAX_CHANNELS)?;
        let channel = RequestChannel::new(numbers.take(count, connection)?);
        self.slots.push(Slot { channel, requester: None, last_used: now });
        Some(count)
    }

    /// Gives the event back if it is for none of these channels.
    pub fn handle(&mut self, event: Event) -> Option<Event> {
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.channel.number() == event.channel) else {
            return Some(event);
        };
        match (slot.channel.handle(event)?, slot.requester.take()?) {
            (Ok(reply), requester) => requester.caller.answer(Ok(reply)),
            (Err(refusal), requester) => requester.fail(History::Unsent, refusal),
        }
        None
    }

    /// Closes the channels that a busy time has left behind.
    pub fn tick(&mut self, connection: &mut Connection, now: Instant) {
        for slot in self.slots.iter_mut().skip(USUAL_CHANNELS).filter(|slot| now > slot.last_used + IDLE_TIME) {
            slot.channel.close(connection);
        }
    }

    pub fn fail_waiting(&mut self, error: &Error, chosen: impl Fn(TimeLimit) -> bool) {
        for (request, requester) in std::mem::take(&mut self.waiting) {
            match chosen(requester.caller.limit) {
                true => requester.fail(History::Unsent, error.clone()),
                false => self.waiting.push_back((request, requester)),
            }
        }
    }

    /// Stops waiting for the replies to the requests that `chosen` picks.
    pub fn give_up(&mut self, cause: &Error, chosen: impl Fn(TimeLimit) -> bool) {
        for Slot { channel, requester, .. } in &mut self.slots {
            if let Some(requester) = requester.take_if(|requester| chosen(requester.caller.limit)) {
                requester.fail(History::Unanswered, channel.give_up(cause.clone()));
            }
        }
    }

    /// The reply addresses are gone. The client may send an unconfirmed request again, unless it may be what made the
    /// broker close the connection.
    pub fn connection_ended(&mut self, error: &Error) {
        self.give_up(error, |_| true);
        self.slots.clear();
    }

    /// Takes out the requests that have not been sent, to go on another connection.
    pub fn split_off_unstarted(&mut self) -> Self {
        Self { waiting: std::mem::take(&mut self.waiting), slots: Vec::new() }
    }
}
