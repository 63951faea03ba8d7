//! The messages of each request, from its arrival to its answer. Batches take turns, so that a long or a bad one
//! holds up no other.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Accepted, Connection, Event};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::{Outbox, Parcel};
use vorpal_bunny_proto::{Error, Kind};

use super::channel_numbers::ChannelNumbers;
use super::channel_pool::{ChannelPool, NextTurn};
use super::job::{Caller, TimeLimit};
use super::pooled_channel::{BatchPosition, PooledChannel, Routes};
use crate::budget::HeldBytes;
use crate::metrics::Metrics;

/// The most messages of a batch in one turn.
const TURN: usize = 64;
/// While a confirm is due, a few small messages wait this long at most for others to join them,
/// since the broker spends far less on a message that comes in a group.
const GATHER_TIME: Duration = Duration::from_millis(1);
const GATHER_MESSAGES: usize = 32;
const GATHER_BODY: usize = 16 << 10;

struct Batch {
    count: usize,
    unfinished: usize,
    /// Those that are not in flight.
    unsent: Outbox<BatchPosition>,
    routes: Routes,
    /// Where in the pool its latest messages went.
    channel: usize,
    failures: Vec<ReportedFailure>,
    /// Its time limit starts again whenever one of the messages is finished.
    caller: Caller<Vec<ReportedFailure>>,
    _held: HeldBytes,
}

impl Batch {
    /// Its next messages then have to take the same channel, or they could overtake.
    fn is_in_flight(&self) -> bool {
        self.unfinished > self.unsent.waiting.len()
    }
}

pub struct Batches {
    by_number: BTreeMap<u64, Batch>,
    last_number: u64,
    /// The batches that have unsent messages. One that has had its turn goes to the back.
    turns: VecDeque<u64>,
    pool: ChannelPool,
    accepted: Accepted,
    /// What the channels have finished or put back, on its way to its batch.
    returned: Outbox<BatchPosition>,
    /// The broker closed the last connection over something while the batches up to this one were waiting. Until
    /// they are finished all use one channel, so that a second close shows its cause.
    last_suspect: u64,
    /// When messages last went out, and on which channel of the pool.
    last_sent: Option<(Instant, usize)>,
    metrics: Rc<Metrics>,
}

impl Batches {
    pub fn new(metrics: Rc<Metrics>) -> Self {
        Self {
            by_number: BTreeMap::new(),
            last_number: 0,
            turns: VecDeque::new(),
            pool: ChannelPool::default(),
            accepted: Accepted::default(),
            returned: Outbox::default(),
            last_suspect: 0,
            last_sent: None,
            metrics,
        }
    }

    pub fn count(&self) -> usize {
        self.by_number.len()
    }

    pub fn limits(&self) -> impl Iterator<Item = TimeLimit> {
        self.by_number.values().map(|batch| batch.caller.limit)
    }

    pub fn busy_channels(&self) -> usize {
        self.pool.channels.iter().filter(|channel| !channel.confirms.is_idle()).count()
    }

    /// Whether the broker may have stopped reading the connection, because a batch went past its window.
    pub fn is_overfull(&self) -> bool {
        self.pool.channels.iter().any(PooledChannel::is_overfull)
    }

    pub fn is_out_of_channels(&self, now: Instant) -> bool {
        self.pool.is_exhausted(now)
    }

    pub fn has_unstarted(&self) -> bool {
        self.by_number.values().any(|batch| !batch.is_in_flight())
    }

    pub fn forget_accepted(&mut self) {
        self.accepted = Accepted::default();
    }

    pub fn push(&mut self, messages: Vec<Message>, held: HeldBytes, caller: Caller<Vec<ReportedFailure>>) {
        if messages.is_empty() {
            return caller.answer(Vec::new());
        }
        self.last_number += 1;
        let (number, count, mut unsent) = (self.last_number, messages.len(), Outbox::default());
        let routes = routes_of(&messages);
        unsent.waiting.reserve_exact(count);
        for (index, message) in messages.into_iter().enumerate() {
            unsent.push(message, BatchPosition { batch: number, index });
        }
        let batch =
            Batch { count, unfinished: count, unsent, routes, channel: 0, failures: Vec::new(), caller, _held: held };
        self.by_number.insert(number, batch);
        self.turns.push_back(number);
    }

    /// Gives each batch one turn, and returns whether anything went out. A batch that has the connection to
    /// itself harms nobody by going past its channel's window, and with `may_overfill` it does.
    pub fn send(
        &mut self,
        connection: &mut Connection,
        numbers: &mut ChannelNumbers,
        may_overfill: bool,
        now: Instant,
    ) -> bool {
        if self.turns.is_empty() || self.gathers_until(now).is_some() {
            return false;
        }
        if self.pool.channels.is_empty() && self.pool.grow(numbers, connection, now).is_none() {
            return false;
        }
        let is_overfull = self.is_overfull();
        let has_one_channel = self.by_number.first_key_value().is_some_and(|(first, _)| *first <= self.last_suspect)
            || (self.pool.channels.len() == 1 && !numbers.has_more(1, connection));
        let (mut has_sent, mut place) = (false, 0);
        for _ in 0..self.turns.len() {
            let number = self.turns[place];
            let Some(batch) = self.by_number.get_mut(&number).filter(|batch| !batch.unsent.waiting.is_empty()) else {
                self.turns.remove(place);
                continue;
            };
            if !connection.wants_messages() || (is_overfull && !(may_overfill && batch.is_in_flight())) {
                break;
            }
            if has_one_channel && !batch.is_in_flight() {
                batch.channel = 0;
            } else if !batch.is_in_flight() {
                let turn = NextTurn {
                    parcel: &batch.unsent.waiting[0],
                    routes: batch.routes,
                    is_long: batch.unfinished > TURN,
                    waiting_since: batch.caller.limit.since,
                };
                let Some(channel) = self.pool.choose(turn, &self.accepted, (numbers, connection), now) else {
                    if self.pool.channels.iter().all(|channel| channel.window() == 0) {
                        break;
                    }
                    place += 1;
                    continue;
                };
                batch.channel = channel;
            }
            let (channel, before) = (&mut self.pool.channels[batch.channel], batch.unsent.waiting.len());
            let limit = if may_overfill { usize::MAX } else { channel.window().min(TURN) };
            has_sent |= channel.send(limit, (&mut batch.unsent, batch.routes), connection, &self.accepted, now);
            self.returned.finished.append(&mut batch.unsent.finished);
            if batch.unsent.waiting.len() < before {
                self.last_sent = Some((now, batch.channel));
                self.turns.remove(place);
                self.turns.extend((!batch.unsent.waiting.is_empty()).then_some(number));
            } else if has_one_channel {
                // It may be waiting for the channel to fall idle, which it never would if others went ahead.
                break;
            } else {
                place += 1;
            }
        }
        self.collect(now);
        has_sent
    }

    /// When to send again, where a few small messages are waiting for company.
    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        let (last_sent, channel) = self.last_sent.filter(|(last_sent, _)| now < *last_sent + GATHER_TIME)?;
        if self.pool.channels[channel].confirms.is_idle() || !(1..GATHER_MESSAGES).contains(&self.turns.len()) {
            return None;
        }
        let waiting = self.turns.iter().flat_map(|number| self.by_number.get(number));
        let is_few = (waiting.flat_map(|batch| &batch.unsent.waiting).enumerate())
            .all(|(earlier, parcel)| earlier + 1 < GATHER_MESSAGES && parcel.message.body().len() < GATHER_BODY);
        is_few.then_some(last_sent + GATHER_TIME)
    }

    /// Gives the event back if it is for none of these channels.
    pub fn handle(&mut self, event: Event, now: Instant) -> Option<Event> {
        match self.pool.channels.iter_mut().find(|channel| channel.confirms.number() == event.channel) {
            Some(channel) => channel.handle(event, &mut self.returned, &mut self.accepted, now),
            None => return Some(event),
        }
        self.collect(now);
        None
    }

    pub fn tick(&mut self, connection: &mut Connection, now: Instant) {
        self.pool.tick(connection, now);
    }

    /// Fails the unsent messages of the batches that `chosen` picks.
    pub fn fail_waiting(&mut self, error: &Error, chosen: impl Fn(TimeLimit) -> bool, now: Instant) {
        for batch in self.by_number.values_mut().filter(|batch| chosen(batch.caller.limit)) {
            self.returned.finished.extend(batch.unsent.waiting.drain(..).map(|parcel| (parcel, Err(error.clone()))));
        }
        self.turns.retain(|number| self.by_number.get(number).is_some_and(|batch| !batch.unsent.waiting.is_empty()));
        self.collect(now);
    }

    /// Stops waiting for the confirms of the batches that are past their deadline.
    pub fn recall_expired(&mut self, now: Instant) {
        let is_expired = |(_, batch): &(&u64, &Batch)| batch.caller.limit.deadline() <= now;
        let expired: BTreeSet<_> = self.by_number.iter().filter(is_expired).map(|(number, _)| *number).collect();
        for channel in &mut self.pool.channels {
            channel.confirms.recall(&mut self.returned, |position| expired.contains(&position.batch));
        }
        self.collect(now);
    }

    /// `is_alone` says that only one channel of the connection had anything in flight.
    pub fn connection_ended(&mut self, error: &Error, is_alone: bool, now: Instant) {
        for mut channel in std::mem::take(&mut self.pool).channels {
            channel.confirms.connection_ended(error, is_alone, &mut self.returned, &mut self.accepted);
        }
        if error.kind == Kind::Refused {
            self.last_suspect = self.last_number;
        }
        (self.accepted, self.last_sent) = (Accepted::default(), None);
        self.collect(now);
    }

    /// Takes out the batches that have nothing in flight, to go on another connection.
    pub fn split_off_unstarted(&mut self) -> Self {
        let by_number: BTreeMap<_, _> = self.by_number.extract_if(.., |_, batch| !batch.is_in_flight()).collect();
        let turns = by_number.keys().copied().collect();
        Self { by_number, turns, last_number: self.last_number, ..Self::new(self.metrics.clone()) }
    }

    /// Brings what the channels have returned to its batch, and answers the batches that this finishes.
    fn collect(&mut self, now: Instant) {
        while let Some(parcel) = self.returned.waiting.pop_back() {
            let Some(batch) = self.by_number.get_mut(&parcel.id.batch) else { continue };
            self.turns.extend(batch.unsent.waiting.is_empty().then_some(parcel.id.batch));
            batch.unsent.waiting.push_front(parcel);
        }
        for (Parcel { id, history, .. }, outcome) in self.returned.finished.drain(..) {
            let Entry::Occupied(mut entry) = self.by_number.entry(id.batch) else { continue };
            let batch = entry.get_mut();
            batch.failures.extend(outcome.err().map(|error| ReportedFailure::new(id.index, history, error)));
            batch.unfinished -= 1;
            batch.caller.limit.since = now;
            if batch.unfinished == 0 {
                let Batch { count, mut failures, caller, routes, channel, .. } = entry.remove();
                if let Some(channel) = self.pool.channels.get_mut(channel).filter(|_| failures.is_empty()) {
                    channel.learn(routes);
                }
                self.metrics.confirmed.inc_by((count - failures.len()) as u64);
                self.metrics.failed.inc_by(failures.len() as u64);
                failures.sort_by_key(|failure| failure.index);
                caller.answer(failures);
            }
        }
    }
}

/// A batch of any length on one route has the same as a single message on it.
fn routes_of(messages: &[Message]) -> Routes {
    let mut hasher = DefaultHasher::new();
    for run in messages.chunk_by(|one, next| one.publish_arguments() == next.publish_arguments()) {
        hasher.write(run[0].publish_arguments());
    }
    Routes(hasher.finish())
}
