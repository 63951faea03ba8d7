//! Waits for deliveries.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::{Availability, Delivery};
use vorpal_bunny_proto::{Error, Kind, Result, topology};

use super::state::Subscription;
use crate::consume::driver::{Driver, SHORT_TICK, State};
use crate::consume::screen::Next;

/// With several queues the socket is read at least this often, so that an earlier queue's new message is seen.
const PRIORITY_INTERVAL: Duration = Duration::from_millis(1);

impl Subscription {
    /// Waits briefly, for `timeout` at most. A signal ends the wait. Only with `must_know` is the broker asked whether
    /// more is on its way.
    pub fn next(&mut self, timeout: Duration, must_know: bool) -> Result<Next> {
        if let Some(delivery) = self.screen.unguarded.take() {
            return Ok(Next::Delivery(delivery));
        }
        match self.take(timeout, must_know)? {
            Ok(delivery) => self.screen.pass(&mut self.settler, delivery, self.is_worker),
            Err(availability) => Ok(Next::Nothing { is_certain: availability == Availability::Dry }),
        }
    }

    /// Waits until one of them may have something new, for `timeout` at most. A signal ends the wait.
    pub fn wait_for_any(subscriptions: &[&Self], timeout: Duration) -> Result<()> {
        let drivers: Vec<_> = subscriptions.iter().map(|subscription| &subscription.settler.driver).collect();
        Driver::wait_for_any(&drivers, timeout)
    }

    /// What [`Subscription::next`] would find at once.
    pub fn availability(&mut self) -> Result<Availability> {
        let mut state = self.settler.driver.state()?;
        let found = state.on_connection(|receiver, connection| receiver.availability(connection, true, Instant::now()));
        state.flush();
        self.settler.notices.append(&mut state.receiver.take_notices());
        // `next` has something to say about a failure.
        let is_ready = self.screen.unguarded.is_some() || (state.receiver.failure().is_some() && !self.is_closed);
        Ok(if is_ready { Availability::Ready } else { found.unwrap_or(Availability::Dry) })
    }

    /// One message from any queue. None means that the queue was empty.
    pub fn get(&mut self, queue: &[u8]) -> Result<Option<Delivery>> {
        topology::queue_name(queue)?;
        self.upkeep.run(&mut self.settler, Instant::now());
        loop {
            if let Some(delivery) = self.screen.unguarded.take_if(|delivery| *delivery.queue == *queue) {
                return Ok(Some(delivery));
            }
            let (driver, deadline) = (&self.settler.driver, self.settler.driver.deadline());
            let fetch = || driver.connect().and_then(|()| driver.fetch(queue, deadline));
            // The first attempt may only show that the connection went dead while it was idle.
            let fetched = fetch().or_else(|error| if error.kind == Kind::Unreachable { fetch() } else { Err(error) });
            let Some(delivery) = fetched? else { return Ok(None) };
            if let Next::Delivery(delivery) = self.screen.pass(&mut self.settler, delivery, self.is_worker)? {
                return Ok(Some(delivery));
            }
        }
    }

    /// Whether none of the queues has a message ready, for this subscription or any other.
    pub fn is_empty(&mut self) -> Result<bool> {
        let (driver, mut has_asked) = (&self.settler.driver, false);
        let answer = driver.until(self.deadline(), |state| {
            if !state.is_receiving() {
                return Some(Err(state.why_not_connected()));
            }
            if !std::mem::replace(&mut has_asked, true) {
                state.receiver.recount();
            }
            state.receiver.is_empty(Instant::now()).map(Ok)
        })?;
        Ok(answer.unwrap_or_else(|| Err(Error::timed_out()))? && self.screen.unguarded.is_none())
    }

    pub fn has_reached_limit(&self) -> bool {
        self.settler.driver.state().is_ok_and(|state| state.receiver.has_reached_limit())
    }

    fn take(&mut self, timeout: Duration, must_know: bool) -> Result<std::result::Result<Delivery, Availability>> {
        if self.is_closed {
            return Ok(Err(Availability::Dry));
        }
        let now = Instant::now();
        self.upkeep.run(&mut self.settler, now);
        let (driver, notices) = (&self.settler.driver, &mut self.settler.notices);
        let look = |state: &mut State| match state.has_output() {
            // An ack that is still unwritten would be lost if the next handler crashed.
            true => Err(Availability::Pending),
            false => (state.on_connection(|receiver, connection| receiver.next(connection, must_know, Instant::now())))
                .unwrap_or(Err(Availability::Dry)),
        };
        let mut state = driver.state()?;
        if self.queues.len() > 1 && now > state.read_at + PRIORITY_INTERVAL {
            state.pump(true);
        }
        let mut found = Err(Availability::Dry);
        if state.receiver.failure().is_none() {
            found = look(&mut state);
        }
        if let (Err(availability), None) = (&found, state.receiver.failure()) {
            let timeout = if *availability == Availability::Pending { timeout.min(SHORT_TICK) } else { timeout };
            state = driver.wait(state, timeout);
            found = look(&mut state);
        }
        if state.has_output() || found.is_err() {
            state.flush();
        }
        if must_know && matches!(found, Err(Availability::Dry)) {
            state.receiver.forget_emptiness();
        }
        notices.append(&mut state.receiver.take_notices());
        let failure = state.receiver.failure().filter(|_| found.is_err()).cloned();
        drop(state);
        failure.map_or(Ok(()), |error| self.end_with(error))?;
        Ok(found)
    }
}
