//! Confirmed publishing on one channel.
//!
//! A bad message makes the broker close the channel without saying which it was. So a message travels alone
//! unless one like it has been [`Accepted`]. When a channel is closed even so, its [`Checkpoints`] narrow down the
//! cause. What is left in doubt is sent again with a checkpoint around each message, so that a second close shows
//! the cause exactly. It starts with one message and doubles with each round trip, so that a second close
//! duplicates few, and thousands still take only a dozen round trips.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::accepted::Accepted;
use super::checkpoints::Checkpoints;
use super::connection::{Connection, Content, Event, INTERNAL_ERROR};
use super::method::Method;
use crate::message::{Message, Properties};
use crate::outbox::{History, Outbox, Parcel};
use crate::{Error, Kind};

/// A channel that has been nacked is replaced, but not more often than this.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const CHANNEL_ERRORS: RangeInclusive<u16> = 403..=406;

struct InFlight<T> {
    parcel: Parcel<T>,
    /// Nothing may follow it yet.
    alone: bool,
    returned: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Closed,
    Open { since: Instant, was_nacked: bool },
    Closing,
}

pub struct ConfirmChannel<T> {
    number: u16,
    state: State,
    in_flight: BTreeMap<u64, InFlight<T>>,
    last_tag: u64,
    last_returned: u64,
    /// The tags of the messages that were given up on, and that the broker has yet to answer. One of them may still
    /// close the channel.
    abandoned: BTreeSet<u64>,
    checkpoints: Checkpoints,
}

impl<T> ConfirmChannel<T> {
    pub fn new(number: u16) -> Self {
        Self {
            number,
            state: State::Closed,
            in_flight: BTreeMap::new(),
            last_tag: 0,
            last_returned: 0,
            abandoned: BTreeSet::new(),
            checkpoints: Checkpoints::default(),
        }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// How many messages the broker has yet to answer, with those that were given up on.
    pub fn unanswered(&self) -> usize {
        self.in_flight.len() + self.abandoned.len()
    }

    /// Whether `parcel` may go out now, behind what is in flight.
    pub fn takes(&self, parcel: &Parcel<T>, accepted: &Accepted) -> bool {
        self.admits(parcel, parcel.travels_alone(accepted), accepted)
    }

    fn admits(&self, parcel: &Parcel<T>, alone: bool, accepted: &Accepted) -> bool {
        self.state != State::Closing
            && self.in_flight.first_key_value().is_none_or(|(_, first)| {
                let is_resending = parcel.history == History::Doubtful || first.parcel.history == History::Doubtful;
                !alone && !first.alone && (!is_resending || self.in_flight.len() <= accepted.resent)
            })
    }

    /// Hands the connection as many waiting messages as may go now. Returns whether it gave it anything.
    pub fn send(&mut self, connection: &mut Connection, outbox: &mut Outbox<T>, accepted: &Accepted) -> bool {
        self.send_up_to(usize::MAX, connection, outbox, accepted)
    }

    pub fn send_up_to(
        &mut self,
        limit: usize,
        connection: &mut Connection,
        outbox: &mut Outbox<T>,
        accepted: &Accepted,
    ) -> bool {
        let mut has_sent = self.renew(connection);
        for _ in 0..limit {
            let Some(next) = outbox.waiting.front().filter(|_| connection.wants_messages()) else { break };
            let alone = next.travels_alone(accepted);
            let Some(parcel) = outbox.waiting.pop_front_if(|next| self.admits(next, alone, accepted)) else { break };
            if self.state == State::Closed {
                connection.open_channel(self.number);
                connection.send(self.number, &Method::ConfirmSelect { nowait: true });
                self.state = State::Open { since: connection.last_heard(), was_nacked: false };
            }
            let oldest = self.in_flight.first_key_value().map_or(self.last_tag + 1, |(tag, _)| *tag);
            let is_doubtful = parcel.history == History::Doubtful;
            if is_doubtful {
                self.checkpoints.demand(self.last_tag);
            }
            self.send_due_checkpoint(connection, oldest);
            if let Err(error) = connection.publish(self.number, &parcel.message) {
                outbox.finish(parcel, Err(error));
                continue;
            }
            self.last_tag += 1;
            self.checkpoints.record_sent(&parcel.message, self.last_tag, oldest);
            // The confirm of a message that travels alone may be long in coming, if its queue is slow. The answer
            // to a checkpoint shows sooner that the broker has accepted it.
            if is_doubtful || (alone && !parcel.message.is_solitary()) {
                self.checkpoints.demand(self.last_tag);
                self.send_due_checkpoint(connection, oldest);
            }
            self.in_flight.insert(self.last_tag, InFlight { parcel, alone, returned: false });
            has_sent = true;
        }
        has_sent
    }

    /// The tag of the latest message.
    pub fn last_tag(&self) -> u64 {
        self.last_tag
    }

    /// Whether the broker is known to have routed the message with this tag, confirmed or not.
    pub fn has_passed(&self, tag: u64) -> bool {
        tag < *self.checkpoints.suspects(self.last_tag).start()
    }

    /// Asks the broker whether it has got past the latest message, unless it has been asked already.
    pub fn send_checkpoint(&mut self, connection: &mut Connection) {
        if matches!(self.state, State::Open { .. }) {
            self.checkpoints.demand(self.last_tag);
            self.send_due_checkpoint(connection, 0);
        }
    }

    fn send_due_checkpoint(&mut self, connection: &mut Connection, oldest_in_flight: u64) {
        if self.checkpoints.take_due(oldest_in_flight) {
            connection.send(self.number, &Method::ConfirmSelect { nowait: false });
        }
    }

    /// On RabbitMQ 3.10, a channel that first used a quorum queue between two leaders is nacked for good.
    fn renew(&mut self, connection: &mut Connection) -> bool {
        matches!(self.state, State::Open { since, was_nacked: true } if connection.last_heard() > since + RENEWAL_INTERVAL)
            && self.close_if_idle(connection)
    }

    /// Returns whether it did. Once the broker has answered, the next message opens the channel again.
    pub fn close_if_idle(&mut self, connection: &mut Connection) -> bool {
        let may_close = matches!(self.state, State::Open { .. }) && self.is_idle();
        if may_close {
            connection.close_channel(self.number);
            self.state = State::Closing;
        }
        may_close
    }

    pub fn handle(&mut self, event: Event, outbox: &mut Outbox<T>, accepted: &mut Accepted) {
        match event.method {
            Method::ChannelCloseOk {} if self.state == State::Closing => *self = Self::new(self.number),
            _ if self.state == State::Closing => {}
            Method::Ack { tag, multiple } => self.confirm(tag, multiple, true, outbox, accepted),
            Method::Nack { tag, multiple, .. } => {
                if let State::Open { was_nacked, .. } = &mut self.state {
                    *was_nacked = true;
                }
                self.confirm(tag, multiple, false, outbox, accepted);
            }
            Method::ConfirmSelectOk {} => {
                let passed = self.checkpoints.record_answer().and_then(|tag| self.in_flight.get_mut(&tag));
                if let Some(sent) = passed.filter(|sent| sent.alone && !sent.parcel.message.is_solitary()) {
                    accepted.learn(&sent.parcel.message);
                    sent.alone = false;
                }
            }
            Method::Return { exchange, routing_key, .. } => self.mark_returned(&exchange, &routing_key, &event.content),
            Method::ChannelClose { code, reason, .. } => {
                self.closed(Some(Error::from_broker(Kind::Refused, code, &reason)), outbox, accepted)
            }
            _ => {}
        }
    }

    /// Puts back all that was in flight on a connection that has ended with `error`. `is_alone` says that nothing
    /// else was in flight on that connection, so that a refusal can only be about one of these messages.
    pub fn connection_ended(&mut self, error: &Error, is_alone: bool, outbox: &mut Outbox<T>, accepted: &mut Accepted) {
        if error.kind == Kind::Refused {
            self.closed(is_alone.then(|| error.clone()), outbox, accepted);
        }
        self.recall(outbox, |_| true);
        *self = Self::new(self.number);
    }

    /// The broker has closed the channel or the connection, perhaps over a message. There is a `cause`
    /// only where nothing outside this channel can have been at fault.
    fn closed(&mut self, cause: Option<Error>, outbox: &mut Outbox<T>, accepted: &mut Accepted) {
        let Self { mut in_flight, abandoned, checkpoints, last_tag, .. } =
            std::mem::replace(self, Self::new(self.number));
        // A connection's close may overtake the answers to checkpoints.
        let is_in_order = cause.as_ref().is_some_and(|cause| CHANNEL_ERRORS.contains(&cause.code));
        for (_, InFlight { parcel, .. }) in in_flight.extract_if(.., |_, message| message.returned) {
            let error = Error::unroutable(parcel.message.exchange(), parcel.message.routing_key());
            outbox.finish(parcel, Err(error));
        }
        if in_flight.values().any(|message| accepted.covers(&message.parcel.message)) {
            *accepted = Accepted::default();
        }
        let suspects = if is_in_order { checkpoints.suspects(last_tag) } else { 0..=u64::MAX };
        let mut suspected = in_flight.keys().chain(&abandoned).filter(|tag| suspects.contains(tag));
        if let (Some(cause), Some(&tag), None) = (cause, suspected.next(), suspected.next())
            && let Entry::Occupied(only) = in_flight.entry(tag)
        {
            if cause.code != INTERNAL_ERROR {
                outbox.finish(only.remove().parcel, Err(cause));
            } else if only.get().parcel.history != History::Unsent {
                // One crash may be chance. Either may have come after some queue took the message.
                outbox.finish(only.remove().parcel, Err(cause.unconfirmed()));
            }
        }
        let unread = in_flight.split_off(&suspects.end().saturating_add(1));
        let likeliest = in_flight.split_off(suspects.end().max(suspects.start()));
        for (messages, history) in
            [(unread, History::Unsent), (likeliest, History::Suspect), (in_flight, History::Doubtful)]
        {
            outbox.put_back(messages.into_values().map(|message| message.parcel), history);
        }
    }

    /// Stops waiting for the messages that `chosen` picks, and puts them back as unanswered.
    pub fn recall(&mut self, outbox: &mut Outbox<T>, chosen: impl Fn(&T) -> bool) {
        let recalled: Vec<_> = self.in_flight.extract_if(.., |_, message| chosen(&message.parcel.id)).collect();
        self.abandoned.extend(recalled.iter().map(|(tag, _)| tag));
        outbox.put_back(recalled.into_iter().map(|(_, message)| message.parcel), History::Unanswered);
    }

    fn confirm(&mut self, tag: u64, multiple: bool, is_ack: bool, outbox: &mut Outbox<T>, accepted: &mut Accepted) {
        let first = if multiple { 0 } else { tag };
        self.checkpoints.record_passed(tag);
        self.abandoned.extract_if(first..=tag, |_| true).for_each(drop);
        for (_, InFlight { parcel, alone, returned }) in self.in_flight.extract_if(first..=tag, |_, _| true) {
            let message = &parcel.message;
            if alone {
                accepted.learn(message);
            }
            accepted.resent += usize::from(parcel.history == History::Doubtful);
            let outcome = match (returned, is_ack) {
                (true, _) => Err(Error::unroutable(message.exchange(), message.routing_key())),
                (false, true) => Ok(()),
                (false, false) => Err(Error::nack(message.exchange(), message.routing_key())),
            };
            outbox.finish(parcel, outcome);
        }
    }

    /// A return names no delivery tag, and callers may repeat a message id. Returns do come in order.
    fn mark_returned(&mut self, exchange: &[u8], routing_key: &[u8], content: &Content) {
        let mut candidates = (self.in_flight.range(self.last_returned + 1..))
            .map(|(tag, sent)| (*tag, &sent.parcel.message))
            .filter(|(_, sent)| {
                sent.is_mandatory()
                    && sent.exchange() == exchange
                    && sent.routing_key() == routing_key
                    && sent.body() == content.body
            });
        let found =
            candidates.clone().find(|(_, sent)| sent.encoded_properties() == content.properties).or_else(|| {
                // The broker strips BCC, and may be set to add headers.
                let returned = Properties::read(&content.properties).unwrap_or_default();
                let same_id = |sent: &Message| sent.properties().message_id == returned.message_id;
                (candidates.clone().find(|(_, sent)| same_id(sent) && has_headers_of(&returned, sent)))
                    .or_else(|| candidates.find(|(_, sent)| same_id(sent)))
            });
        if let Some((tag, _)) = found {
            self.last_returned = tag;
            self.in_flight.entry(tag).and_modify(|message| message.returned = true);
        }
    }
}

impl<T> Parcel<T> {
    /// Whether it needs a channel with nothing in flight, so that a refusal can only be about it.
    pub fn travels_alone(&self, accepted: &Accepted) -> bool {
        self.history == History::Suspect || !accepted.covers(&self.message)
    }
}

fn has_headers_of(returned: &Properties, sent: &Message) -> bool {
    let headers = returned.headers.as_ref().map_or(&[][..], |headers| &headers.0);
    sent.properties().headers.unwrap_or_default().0.iter().all(|header| headers.contains(header))
}
