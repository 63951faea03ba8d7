//! One caller's wait for the broker.
//!
//! An attempt that times out drops the link, and with it all that is in flight. That is right only if every message
//! has had the time that its own sender allows. So a caller talks to the broker itself where it has that much time.
//! One that is in more of a hurry leaves the link to the background sender, and at its deadline merely stops waiting.

use std::sync::Arc;
use std::time::Instant;

use vorpal_bunny_proto::{Error, Kind, Result};

use super::sender;
use super::shared::{LINGER, Locked, Shared, State, give_up_unanswered};
use crate::config::Config;
use crate::link::Link;
use crate::net::time_left;

pub struct Wait<'a> {
    shared: &'a Arc<Shared>,
    config: &'a Config,
    /// What the deadline counts from.
    started: Instant,
    is_renewed_by_progress: bool,
}

impl<'a> Wait<'a> {
    pub fn new(shared: &'a Arc<Shared>, config: &'a Config) -> Self {
        Self { shared, config, started: Instant::now(), is_renewed_by_progress: false }
    }

    /// Each answer from the broker sets the deadline anew.
    pub fn while_progressing(self) -> Self {
        Self { is_renewed_by_progress: true, ..self }
    }

    /// Works on the backlog until `is_done`, which has to hold once there is no backlog and the link is free.
    pub fn until(&mut self, mut state: Locked<'a>, is_done: impl Fn(&State) -> bool) -> (Locked<'a>, Result<()>) {
        let (mut outcome, mut has_hurried) = (Ok(()), false);
        while outcome.is_ok() && !is_done(&state) {
            if self.is_renewed_by_progress {
                self.started = self.started.max(state.progressed_at);
            }
            state.is_link_wanted = self.has_time_for_all(&state);
            if !state.is_link_wanted && !std::mem::replace(&mut has_hurried, true) {
                has_hurried = sender::hurry(self.shared, &mut state);
                state.is_link_wanted = !has_hurried;
            }
            (state, outcome) = match state.cool_off.check(Instant::now(), self.config.call_timeout) {
                Err(error) => (state, Err(error)),
                Ok(()) if state.is_link_wanted && state.recovery.is_some() => self.advance(state),
                Ok(()) => self.await_sender(state),
            };
        }
        state.is_link_wanted = false;
        (state, outcome)
    }

    /// Runs `work` on the link once the backlog is gone, and again on a new link for as long as that can help.
    pub fn for_link<T>(
        mut self,
        state: Locked<'a>,
        mut work: impl FnMut(&mut dyn Link, Instant) -> Result<T>,
    ) -> Result<T> {
        let (state, waited) =
            self.until(state, |state| state.tracker.backlog.messages == 0 && state.recovery.is_some());
        waited.and_then(|()| state.cool_off.check(Instant::now(), self.config.call_timeout))?;
        let deadline = self.deadline();
        let (mut state, answer) = (self.shared)
            .with_recovery(state, |recovery| recovery.run(self.config, deadline, |link| work(link, deadline)));
        self.record(&mut state, answer.as_ref().err());
        answer
    }

    fn deadline(&self) -> Instant {
        self.started + self.config.call_timeout
    }

    /// Whether a timeout at this caller's deadline would be fair on the whole backlog.
    fn has_time_for_all(&self, state: &State) -> bool {
        let patience = state.most_patient.call_timeout;
        let silent_since = self.started.max(state.progressed_at);
        !state.tracker.has_deferred()
            || (patience <= self.config.call_timeout && silent_since + patience * 9 / 10 <= self.deadline())
    }

    fn advance(&self, state: Locked<'a>) -> (Locked<'a>, Result<()>) {
        let deadline = self.deadline();
        let (mut state, advanced) = self.shared.with_outbox(state, |recovery, outbox| {
            let advanced = recovery.run(self.config, deadline, |link| link.advance(outbox, Some(deadline)));
            advanced.inspect_err(|error| give_up_unanswered(outbox, error))
        });
        self.record(&mut state, advanced.as_ref().err());
        (state, advanced)
    }

    fn await_sender(&self, mut state: Locked<'a>) -> (Locked<'a>, Result<()>) {
        let left = time_left(self.deadline());
        if !left.is_zero() {
            return (self.shared.wait(state, left), Ok(()));
        }
        let error = if state.progressed_at > self.started {
            Error::timed_out().context("the broker is still confirming deferred messages")
        } else {
            state.cool_off.record_timeout(Instant::now(), self.config.call_timeout);
            state.setback.clone().unwrap_or_else(Error::timed_out)
        };
        (state, Err(error))
    }

    fn record(&self, state: &mut State, error: Option<&Error>) {
        let now = Instant::now();
        state.send_at = now + LINGER;
        match error.map(|error| error.kind) {
            // An answer can also be lost long before the deadline, and the next call then costs no waiting.
            Some(Kind::Unconfirmed) if now + self.config.call_timeout / 4 < self.deadline() => {}
            Some(Kind::TimedOut | Kind::Unconfirmed) => state.cool_off.record_timeout(now, self.config.call_timeout),
            Some(kind) if kind.is_outage() => state.setback = error.cloned(),
            _ => state.record_progress(now),
        }
    }
}
