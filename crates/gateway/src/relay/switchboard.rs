//! Puts many callers' jobs on one connection and sorts out the answers. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tokio::sync::oneshot;
use vorpal_bunny_proto::amqp::{Accepted, Connection, Event, Method};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::outbox::History;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::calls::Calls;
use super::channels::SharedChannel;
use super::job::{Job, MEANINGFUL_WAIT};
use crate::metrics::GaugeShare;

/// One request's messages.
struct Batch {
    unfinished: usize,
    failures: Vec<ReportedFailure>,
    /// When it came, or last had a message finished.
    started: Instant,
    deadline: Instant,
    reply: oneshot::Sender<Vec<ReportedFailure>>,
    _held: GaugeShare,
}

pub struct Relay {
    /// The first takes batches that are wholly accepted, so that no one else's mistake holds them up.
    channels: [SharedChannel; 2],
    accepted: Accepted,
    batches: BTreeMap<u64, Batch>,
    last_batch: u64,
    /// While batches up to this one remain, all share one confirms, so that a second close shows its cause.
    last_restarted_batch: u64,
    calls: Calls,
    awaiting_connection: Vec<oneshot::Sender<Result<()>>>,
}

impl Default for Relay {
    fn default() -> Self {
        Self {
            channels: [1, 2].map(SharedChannel::new),
            accepted: Accepted::default(),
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

    pub fn accept(&mut self, job: Job, now: Instant) {
        match job {
            Job::Connect(reply) => self.awaiting_connection.push(reply),
            Job::Call(call) => self.calls.push(call),
            Job::Publish { messages, reply, .. } if messages.is_empty() => _ = reply.send(Vec::new()),
            Job::Publish { messages, held, deadline, reply } => {
                self.last_batch += 1;
                let batch = Batch {
                    unfinished: messages.len(),
                    failures: Vec::new(),
                    started: now,
                    deadline,
                    reply,
                    _held: held,
                };
                self.batches.insert(self.last_batch, batch);
                let is_recovered =
                    self.batches.first_key_value().is_some_and(|(first, _)| *first > self.last_restarted_batch);
                let is_accepted = is_recovered && messages.iter().all(|message| self.accepted.covers(message));
                self.channels[usize::from(!is_accepted)].push(self.last_batch, messages);
            }
        }
    }

    /// Hands the connection what may go now. Returns whether there was anything.
    pub fn send(&mut self, connection: &mut Connection, now: Instant) -> bool {
        let is_quiet = self.channels.iter().all(|channel| channel.confirms.is_idle());
        if let Some(method) = self.calls.send(connection, is_quiet, now) {
            if matches!(method, Method::ExchangeDelete { .. }) {
                self.accepted = Accepted::default();
            }
            return true;
        }
        if self.calls.needs_quiet(now) {
            return false;
        }
        // The others go first, or a busy connection would never have room for them.
        self.channels
            .iter_mut()
            .rev()
            .fold(false, |has_sent, channel| channel.send(connection, &self.accepted, now) | has_sent)
    }

    /// When to call [`Relay::send`] again, if nothing happens before.
    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        self.channels.iter().filter_map(|channel| channel.gathers_until(now)).min()
    }

    pub fn handle(&mut self, event: Event) {
        match self.channels.iter_mut().find(|channel| channel.confirms.number() == event.channel) {
            Some(channel) => channel.confirms.handle(event, &mut channel.outbox, &mut self.accepted),
            None => self.calls.handle(event),
        }
    }

    /// Answers whoever can be answered while there is a connection.
    pub fn answer(&mut self, blocked: Option<&Error>, now: Instant) {
        self.awaiting_connection.drain(..).for_each(|reply| _ = reply.send(Ok(())));
        match blocked {
            Some(error) => self.fail_waiting(error, now),
            None => self.collect(now),
        }
    }

    /// Fails all that is not in flight.
    pub fn fail_waiting(&mut self, error: &Error, now: Instant) {
        self.awaiting_connection.drain(..).for_each(|reply| _ = reply.send(Err(error.clone())));
        self.channels.iter_mut().for_each(|channel| channel.give_up(error, |_| true));
        self.calls.fail_waiting(error);
        self.collect(now);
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
            for channel in &mut self.channels {
                channel.confirms.recall(&mut channel.outbox, |position| expired.contains(&position.batch));
                channel.give_up(&error(), |position| expired.contains(&position.batch));
            }
            self.collect(now);
        }
        is_silent && blocked.is_none()
    }

    /// Gets ready to send on a new connection what was in flight on the one that ended with `error`.
    pub fn restart(&mut self, error: &Error, now: Instant) {
        let busy = self.channels.iter().filter(|channel| !channel.confirms.is_idle()).count()
            + usize::from(self.calls.is_in_flight());
        let (is_provoked, cause) = (error.kind == Kind::Refused, (busy == 1).then_some(error));
        self.calls.restart(is_provoked, cause);
        for SharedChannel { confirms, outbox, .. } in &mut self.channels {
            confirms.connection_ended(error, busy == 1, outbox, &mut self.accepted);
        }
        let [first, second] = &mut self.channels;
        second.take_over(first);
        self.last_restarted_batch = self.last_batch;
        self.accepted = Accepted::default();
        self.collect(now);
    }

    fn collect(&mut self, now: Instant) {
        for (parcel, outcome) in self.channels.iter_mut().flat_map(|channel| channel.outbox.finished.drain(..)) {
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
            batch.unfinished -= 1;
            (batch.started, batch.deadline) = (now, now + batch.deadline.saturating_duration_since(batch.started));
            if batch.unfinished == 0 {
                let Batch { mut failures, reply, .. } = entry.remove();
                failures.sort_by_key(|failure| failure.index);
                reply.send(failures).ok();
            }
        }
    }
}
