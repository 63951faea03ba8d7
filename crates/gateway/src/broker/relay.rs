//! Puts many callers' jobs on one connection and sorts out the answers. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use vorpal_bunny_proto::amqp::{Accepted, Connection, Event, Method};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::outbox::History;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::Job;
use super::calls::Calls;
use super::track::Track;
use crate::metrics::Share;

/// A shorter wait is the caller's impatience, and says nothing about the connection.
pub const MEANINGFUL_WAIT: Duration = Duration::from_millis(250);

/// One request's messages.
struct Batch {
    unsettled: usize,
    failures: Vec<ReportedFailure>,
    /// When it came, or last had a message settled.
    started: Instant,
    deadline: Instant,
    reply: oneshot::Sender<Vec<ReportedFailure>>,
    _held: Share,
}

pub struct Relay {
    /// The first takes batches that are wholly proven, so that no one else's mistake holds them up.
    tracks: [Track; 2],
    proven: Accepted,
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
            tracks: [1, 2].map(Track::new),
            proven: Accepted::default(),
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
                self.tracks[usize::from(!is_proven)].push(self.last_batch, messages);
            }
        }
    }

    /// Hands the connection what may go now. Returns whether there was anything.
    pub fn send(&mut self, connection: &mut Connection, now: Instant) -> bool {
        let is_quiet = self.tracks.iter().all(|track| track.lane.is_idle());
        if let Some(method) = self.calls.send(connection, is_quiet, now) {
            if matches!(method, Method::ExchangeDelete { .. }) {
                self.proven = Accepted::default();
            }
            return true;
        }
        if self.calls.needs_quiet(now) {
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
        match self.tracks.iter_mut().find(|track| track.lane.number() == event.channel) {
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
        self.tracks.iter_mut().for_each(|track| track.give_up(error, |_| true));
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
            for track in &mut self.tracks {
                track.lane.recall(&mut track.outbox, |ticket| expired.contains(&ticket.batch));
                track.give_up(&error(), |ticket| expired.contains(&ticket.batch));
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
            lane.connection_ended(error, busy == 1, outbox, &mut self.proven);
        }
        let [first, second] = &mut self.tracks;
        second.take_over(first);
        self.last_restarted_batch = self.last_batch;
        self.proven = Accepted::default();
        self.collect();
    }

    fn collect(&mut self) {
        let now = Instant::now();
        for (parcel, outcome) in self.tracks.iter_mut().flat_map(|track| track.outbox.finished.drain(..)) {
            let std::collections::btree_map::Entry::Occupied(mut entry) = self.batches.entry(parcel.id.batch) else {
                continue;
            };
            let batch = entry.get_mut();
            batch.failures.extend(outcome.err().map(|error| ReportedFailure {
                index: parcel.id.index,
                sent: parcel.history > History::Suspect,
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
