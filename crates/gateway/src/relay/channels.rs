//! One channel's share of the batches. They take turns, so that a long or a bad one holds up no other.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::amqp::{Accepted, ConfirmChannel, Connection};
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::{History, Outbox, Parcel};

/// The most messages of a batch in one turn. One that has to travel alone is a turn by itself.
const TURN: usize = 64;
/// While a confirm is due, a few small messages wait this long at most for others to join them,
/// since the broker spends far less on a message that comes in a group.
const GATHER_TIME: Duration = Duration::from_millis(1);
const GATHER_MESSAGES: usize = 32;
const GATHER_BODY: usize = 16 << 10;

pub struct BatchPosition {
    pub batch: u64,
    pub index: usize,
}

pub struct SharedChannel {
    pub confirms: ConfirmChannel<BatchPosition>,
    pub outbox: Outbox<BatchPosition>,
    /// What is left of each batch, until its turn brings it to the outbox.
    queued: VecDeque<VecDeque<Parcel<BatchPosition>>>,
    last_sent: Option<Instant>,
}

impl SharedChannel {
    pub fn new(channel: u16) -> Self {
        Self {
            confirms: ConfirmChannel::new(channel),
            outbox: Outbox::default(),
            queued: VecDeque::new(),
            last_sent: None,
        }
    }

    pub fn push(&mut self, batch: u64, messages: Vec<Message>) {
        let parcel =
            |(index, message)| Parcel { message, id: BatchPosition { batch, index }, history: History::Unsent };
        self.queued.push_back(messages.into_iter().enumerate().map(parcel).collect());
    }

    pub fn send(&mut self, connection: &mut Connection, accepted: &Accepted, now: Instant) -> bool {
        self.take_turns(accepted);
        let has_sent = self.gathers_until(now).is_none() && self.confirms.send(connection, &mut self.outbox, accepted);
        if has_sent {
            self.last_sent = Some(now);
        }
        has_sent
    }

    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        let waiting = &self.outbox.waiting;
        let is_few = (1..GATHER_MESSAGES).contains(&waiting.len())
            && waiting.iter().all(|parcel| parcel.message.body().len() < GATHER_BODY);
        Some(self.last_sent? + GATHER_TIME).filter(|until| *until > now && !self.confirms.is_idle() && is_few)
    }

    /// Fails what is not in flight of the batches that `chosen` picks.
    pub fn give_up(&mut self, error: &Error, chosen: impl Fn(&BatchPosition) -> bool) {
        self.queued.retain_mut(|batch| {
            if batch.front().is_some_and(|first| chosen(&first.id)) {
                self.outbox.waiting.append(batch);
            }
            !batch.is_empty()
        });
        self.outbox.give_up(error, |parcel| chosen(&parcel.id));
    }

    /// Takes all that `other` has yet to send.
    pub fn take_over(&mut self, other: &mut Self) {
        self.outbox.waiting.append(&mut other.outbox.waiting);
        self.queued.append(&mut other.queued);
    }

    fn take_turns(&mut self, accepted: &Accepted) {
        let (waiting, is_accepted) =
            (&mut self.outbox.waiting, |parcel: &Parcel<BatchPosition>| accepted.covers(&parcel.message));
        while waiting.len() < TURN
            && waiting.back().is_none_or(is_accepted)
            && let Some(mut batch) = self.queued.pop_front()
        {
            let turn = batch.iter().take(TURN).take_while(|parcel| is_accepted(parcel)).count();
            waiting.extend(batch.drain(..turn.max(1)));
            if !batch.is_empty() {
                self.queued.push_back(batch);
            }
        }
    }
}
