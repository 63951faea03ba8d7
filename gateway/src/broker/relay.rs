//! Puts many callers' jobs on one connection and sorts out the answers. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use vorpal_bunny_client::amqp::{Connection, Event, Lane, Method, Proven};
use vorpal_bunny_client::jsonrpc::additions::Failure;
use vorpal_bunny_client::outbox::{History, Outbox};
use vorpal_bunny_client::{Error, Kind, Result};

use super::Job;
use super::calls::Calls;
use crate::metrics::Share;

/// A shorter wait is the caller's impatience, and says nothing about the connection.
pub const MEANINGFUL_WAIT: Duration = Duration::from_millis(250);

/// While a confirm is due, a few small messages wait this long at most for others to join them.
/// The broker spends a third as much on a message that comes in a group.
const GATHER_TIME: Duration = Duration::from_millis(1);
const GATHER_MESSAGES: usize = 32;
const GATHER_BODY: usize = 16 << 10;

struct Ticket {
    batch: u64,
    index: usize,
}

/// One request's messages.
struct Batch {
    unsettled: usize,
    failures: Vec<Failure>,
    /// When it came, or last had a message settled.
    started: Instant,
    deadline: Instant,
    reply: oneshot::Sender<Vec<Failure>>,
    _held: Share,
}

struct Track {
    lane: Lane<Ticket>,
    outbox: Outbox<Ticket>,
    last_sent: Instant,
}

impl Track {
    fn gathers_until(&self, now: Instant) -> Option<Instant> {
        let waiting = &self.outbox.waiting;
        let is_few = (1..GATHER_MESSAGES).contains(&waiting.len())
            && waiting.iter().all(|parcel| parcel.message.body().len() < GATHER_BODY);
        Some(self.last_sent + GATHER_TIME).filter(|until| *until > now && !self.lane.is_idle() && is_few)
    }

    fn send(&mut self, connection: &mut Connection, proven: &Proven, now: Instant) -> bool {
        let has_sent = self.gathers_until(now).is_none() && self.lane.send(connection, &mut self.outbox, proven);
        if has_sent {
            self.last_sent = now;
        }
        has_sent
    }
}

pub struct Relay {
    /// The first takes batches that are wholly proven, so that no one else's mistake holds them up.
    tracks: [Track; 2],
    proven: Proven,
    batches: BTreeMap<u64, Batch>,
    last_batch: u64,
    /// While batches up to this one remain, all share one lane, so that a second close shows its cause.
    last_restarted_batch: u64,
    calls: Calls,
    awaiting_connection: Vec<oneshot::Sender<Result<()>>>,
}

impl Default for Relay {
    fn default() -> Self {
        Self {
            tracks: [1, 2].map(|channel| Track {
                lane: Lane::new(channel),
                outbox: Outbox::default(),
                last_sent: Instant::now(),
            }),
            proven: Proven::default(),
            batches: BTreeMap::new(),
            last_batch: 0,
            last_restarted_batch: 0,
            calls: Calls::new(3),
            awaiting_connection: Vec::new(),
        }
    }
}

impl Relay {
    pub fn is_busy(&self) -> bool {
        !self.batches.is_empty() || self.calls.is_busy()
    }

    pub fn first_deadline(&self) -> Option<Instant> {
        self.batches.values().map(|batch| batch.deadline).min()
    }

    pub(super) fn accept(&mut self, job: Job) {
        match job {
            Job::Connect(reply) => self.awaiting_connection.push(reply),
            Job::Call(call) => self.calls.push(call),
            Job::Publish { messages, reply, .. } if messages.is_empty() => _ = reply.send(Vec::new()),
            Job::Publish { messages, held, deadline, reply } => {
                self.last_batch += 1;
                let batch = Batch {
                    unsettled: messages.len(),
                    failures: Vec::new(),
                    started: Instant::now(),
                    deadline,
                    reply,
                    _held: held,
                };
                self.batches.insert(self.last_batch, batch);
                let is_recovered =
                    self.batches.first_key_value().is_some_and(|(first, _)| *first > self.last_restarted_batch);
                let is_proven = is_recovered && messages.iter().all(|message| self.proven.covers(message));
                let outbox = &mut self.tracks[usize::from(!is_proven)].outbox;
                for (index, message) in messages.into_iter().enumerate() {
                    outbox.push(message, Ticket { batch: self.last_batch, index });
                }
            }
        }
    }

    /// Hands the connection what may go now. Returns whether there was anything.
    pub fn send(&mut self, connection: &mut Connection, now: Instant) -> bool {
        let is_quiet = self.tracks.iter().all(|track| track.lane.is_idle());
        if let Some(method) = self.calls.send(connection, is_quiet) {
            if matches!(method, Method::ExchangeDelete { .. }) {
                self.proven = Proven::default();
            }
            return true;
        }
        if self.calls.needs_quiet() {
            return false;
        }
        // The unproven go first, or a busy connection would never have room for them.
        self.tracks.iter_mut().rev().fold(false, |has_sent, track| track.send(connection, &self.proven, now) | has_sent)
    }

    /// When to call [`Relay::send`] again, if nothing happens before.
    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        self.tracks.iter().filter_map(|track| track.gathers_until(now)).min()
    }

    pub fn handle(&mut self, event: Event) {
        match self.tracks.iter_mut().find(|track| track.lane.channel() == event.channel) {
            Some(track) => track.lane.handle(event, &mut track.outbox, &mut self.proven),
            None => self.calls.handle(event),
        }
    }

    /// Answers whoever can be answered while there is a connection.
    pub fn answer(&mut self, blocked: Option<&Error>) {
        self.awaiting_connection.drain(..).for_each(|reply| _ = reply.send(Ok(())));
        match blocked {
            Some(error) => self.fail_waiting(error),
            None => self.collect(),
        }
    }

    /// Fails all that is not in flight.
    pub fn fail_waiting(&mut self, error: &Error) {
        self.awaiting_connection.drain(..).for_each(|reply| _ = reply.send(Err(error.clone())));
        self.tracks.iter_mut().for_each(|track| track.outbox.give_up(error, |_| true));
        self.calls.fail_waiting(error);
        self.collect();
    }

    /// Fails what is past its deadline. Returns whether that shows the connection to be of no more use.
    pub fn expire(&mut self, now: Instant, connection: Option<&Connection>) -> bool {
        let blocked = connection.and_then(Connection::blocked);
        let error =
            || blocked.cloned().unwrap_or_else(|| Error::timed_out().context("the gateway is waiting for the broker"));
        let mut is_silent = self.calls.expire(now, error);
        let mut expired = BTreeSet::new();
        for (number, batch) in self.batches.iter().filter(|(_, batch)| batch.deadline <= now) {
            expired.insert(*number);
            is_silent |= connection.is_some_and(|connection| connection.last_heard() < batch.started)
                && now > batch.started + MEANINGFUL_WAIT;
        }
        if !expired.is_empty() {
            for Track { lane, outbox, .. } in &mut self.tracks {
                lane.recall(outbox, |ticket| expired.contains(&ticket.batch));
                outbox.give_up(&error(), |parcel| expired.contains(&parcel.ticket.batch));
            }
            self.collect();
        }
        is_silent && blocked.is_none()
    }

    /// Gets ready to send on a new connection what was in flight on the one that ended with `error`.
    pub fn restart(&mut self, error: &Error) {
        let busy =
            self.tracks.iter().filter(|track| !track.lane.is_idle()).count() + usize::from(self.calls.is_in_flight());
        let (is_provoked, cause) = (error.kind == Kind::Refused, (busy == 1).then_some(error));
        self.calls.restart(is_provoked, cause);
        for Track { lane, outbox, .. } in &mut self.tracks {
            if is_provoked {
                lane.closed(cause.cloned(), outbox, &mut self.proven);
            }
            lane.recall(outbox, |_| true);
            *lane = Lane::new(lane.channel());
        }
        let [first, second] = &mut self.tracks;
        second.outbox.put_back(first.outbox.waiting.drain(..), History::Unsent);
        self.last_restarted_batch = self.last_batch;
        self.proven = Proven::default();
        self.collect();
    }

    fn collect(&mut self) {
        let now = Instant::now();
        for (parcel, outcome) in self.tracks.iter_mut().flat_map(|track| track.outbox.settled.drain(..)) {
            let std::collections::btree_map::Entry::Occupied(mut entry) = self.batches.entry(parcel.ticket.batch)
            else {
                continue;
            };
            let batch = entry.get_mut();
            batch.failures.extend(outcome.err().map(|error| Failure {
                index: parcel.ticket.index,
                sent: parcel.history != History::Unsent,
                // After an outage the caller may try again, and gives the verdict itself.
                error: if error.kind.is_outage() { error } else { parcel.history.verdict(error) },
            }));
            batch.unsettled -= 1;
            (batch.started, batch.deadline) = (now, now + batch.deadline.saturating_duration_since(batch.started));
            if batch.unsettled == 0 {
                let Batch { mut failures, reply, .. } = entry.remove();
                failures.sort_by_key(|failure| failure.index);
                reply.send(failures).ok();
            }
        }
    }
}
