//! What concerns all kinds of job together: whose turn it is, deadlines, and the end of a connection.

use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Connection, Event, Method};
use vorpal_bunny_proto::{Error, Result};

use super::batches::Batches;
use super::calls::Calls;
use super::channel_numbers::ChannelNumbers;
use super::job::{Caller, Job, TimeLimit};
use super::pings::Pings;
use super::requests::Requests;
use crate::metrics::Metrics;

/// A caller that gives up sooner than this is impatient, and its timeout says nothing about the connection.
const MEANINGFUL_WAIT: Duration = Duration::from_millis(250);
/// How long others wait for a batch that has gone past its window, before they move to a new connection.
const OVERFULL_PATIENCE: Duration = Duration::from_millis(500);
/// After such a move every batch keeps to its window for this long, since the queue may still be stuck.
const CAUTION_TIME: Duration = Duration::from_secs(60);

pub struct Relay {
    batches: Batches,
    calls: Calls,
    requests: Requests,
    pings: Pings,
    awaiting_connection: Vec<Caller<Result<()>>>,
    numbers: ChannelNumbers,
    /// Since when jobs have been waiting for an overfull channel, or for any channel at all.
    held_up_since: Option<Instant>,
    cautious_until: Option<Instant>,
}

impl Relay {
    pub fn new(metrics: Rc<Metrics>) -> Self {
        Self::with(Batches::new(metrics))
    }

    fn with(batches: Batches) -> Self {
        Self {
            batches,
            calls: Calls::default(),
            requests: Requests::default(),
            pings: Pings::default(),
            awaiting_connection: Vec::new(),
            numbers: ChannelNumbers::default(),
            held_up_since: None,
            cautious_until: None,
        }
    }

    /// Those of all callers that have yet to be answered.
    pub fn limits(&self) -> impl Iterator<Item = TimeLimit> {
        self.limits_on_broker().chain(self.requests.confirmed_limits())
    }

    /// Without the callers that only wait for a responder.
    fn limits_on_broker(&self) -> impl Iterator<Item = TimeLimit> {
        let others = self.awaiting_connection.iter().chain(&self.pings.waiting).map(|caller| caller.limit);
        self.batches.limits().chain(self.calls.limits()).chain(self.requests.unconfirmed_limits()).chain(others)
    }

    pub fn is_busy(&self) -> bool {
        self.limits().next().is_some()
    }

    pub fn accept(&mut self, job: Job) {
        match job {
            Job::Connect(caller) => self.awaiting_connection.push(caller),
            Job::Publish(messages, held, caller) => self.batches.push(messages, held, caller),
            Job::Call(method, caller) => self.calls.push(method, caller),
            Job::Request(request, held, caller) => self.requests.push(request, held, caller),
            Job::EndRequests(reason) => {
                self.requests.give_up(&reason, |_| true);
                self.requests.fail_waiting(&reason, |_| true);
            }
            Job::Ping(caller) => self.pings.waiting.push(caller),
        }
    }

    /// Hands the connection what may go now. Returns whether there was anything.
    pub fn send(&mut self, connection: &mut Connection, now: Instant) -> bool {
        if connection.blocked().is_some() {
            return false;
        }
        let mut has_sent = false;
        if self.has_other_jobs() && !self.batches.is_overfull() {
            let called = self.calls.send(connection, &mut self.numbers, now);
            if matches!(called, Some(Method::ExchangeDelete { .. })) {
                self.batches.forget_accepted();
            }
            has_sent = called.is_some();
            has_sent |= self.requests.send(connection, &mut self.numbers, now);
            has_sent |= self.pings.send(connection, &mut self.numbers);
        }
        let may_overfill =
            self.batches.count() == 1 && !self.has_other_jobs() && self.cautious_until.is_none_or(|end| now > end);
        has_sent |= self.batches.send(connection, &mut self.numbers, may_overfill, now);
        self.held_up_since.take_if(|_| has_sent);
        has_sent
    }

    /// When to call [`Relay::send`] again, if nothing happens before.
    pub fn gathers_until(&self, now: Instant) -> Option<Instant> {
        self.batches.gathers_until(now)
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        let event = self.batches.handle(event, now).and_then(|event| self.requests.handle(event));
        if let Some(event) = event.and_then(|event| self.calls.handle(event)) {
            self.pings.handle(&event);
        }
    }

    /// Answers those who need nothing of the broker: all while it is `blocked`, and those who only wanted a connection.
    pub fn answer(&mut self, blocked: Option<&Error>, now: Instant) {
        self.awaiting_connection.drain(..).for_each(|caller| caller.answer(Ok(())));
        if let Some(error) = blocked {
            self.fail_waiting(error, |_| true, now);
        }
    }

    /// Fails what is not in flight, for the callers that `chosen` picks.
    pub fn fail_waiting(&mut self, error: &Error, chosen: impl Fn(TimeLimit) -> bool, now: Instant) {
        for caller in self.awaiting_connection.extract_if(.., |caller| chosen(caller.limit)) {
            caller.answer(Err(error.clone()));
        }
        self.batches.fail_waiting(error, &chosen, now);
        self.calls.fail_waiting(error, &chosen);
        self.requests.fail_waiting(error, &chosen);
        self.pings.fail_waiting(error, &chosen);
    }

    /// Fails with `error` all that is past its deadline.
    pub fn expire(&mut self, error: &Error, now: Instant) {
        let is_expired = |limit: TimeLimit| limit.deadline() <= now;
        if self.limits().any(is_expired) {
            self.batches.recall_expired(now);
            self.calls.abandon_expired(error, now);
            self.requests.give_up(error, is_expired);
            self.fail_waiting(error, is_expired, now);
        }
    }

    /// Does what is due by now. Returns whether new jobs had better go on another connection.
    pub fn tick(&mut self, connection: &mut Connection, now: Instant) -> bool {
        if let Some(blocked) = connection.blocked() {
            self.expire(blocked, now);
            return false;
        }
        // The broker may have said a last word or two, such as that a channel is open, just as the wait began.
        let silence = now.saturating_duration_since(connection.last_heard());
        let shows_silence = |limit: TimeLimit| limit.deadline() <= now && silence > limit.length * 3 / 4;
        let is_silent = self.limits_on_broker().any(|limit| limit.length > MEANINGFUL_WAIT && shows_silence(limit));
        self.expire(&Error::timed_out().context("the gateway is waiting for the broker"), now);
        self.batches.tick(connection, now);
        self.requests.tick(connection, now);
        let is_held_up =
            (self.batches.is_overfull() || self.batches.is_out_of_channels(now) || self.requests.is_out_of_channels())
                && (self.batches.has_unstarted() || self.has_other_jobs());
        self.held_up_since = is_held_up.then(|| self.held_up_since.unwrap_or(now));
        is_silent || self.held_up_since.is_some_and(|since| now > since + OVERFULL_PATIENCE) || self.calls.is_stuck(now)
    }

    /// Gives a relay for a new connection, with the jobs that have nothing in flight. The others finish here: sent
    /// again, they would arrive twice if the broker is only slow.
    pub fn split_off_unstarted(&mut self, now: Instant) -> Self {
        Self {
            calls: self.calls.split_off_unstarted(),
            requests: self.requests.split_off_unstarted(),
            pings: self.pings.split_off(),
            awaiting_connection: std::mem::take(&mut self.awaiting_connection),
            cautious_until: self.batches.is_overfull().then(|| now + CAUTION_TIME).or(self.cautious_until),
            ..Self::with(self.batches.split_off_unstarted())
        }
    }

    /// Gets ready to send on a new connection what was in flight on the one that ended with `error`.
    pub fn connection_ended(&mut self, error: &Error, now: Instant) {
        let is_alone = self.batches.busy_channels() + self.calls.busy_channels() + self.requests.busy_channels() == 1;
        self.requests.connection_ended(error);
        self.pings = self.pings.split_off();
        self.calls.connection_ended(error, is_alone);
        self.batches.connection_ended(error, is_alone, now);
        (self.numbers, self.held_up_since) = (ChannelNumbers::default(), None);
    }

    /// Whether any job other than a batch has yet to be sent.
    fn has_other_jobs(&self) -> bool {
        self.calls.has_waiting() || self.requests.has_waiting() || !self.pings.waiting.is_empty()
    }
}
