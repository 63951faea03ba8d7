//! Passes on what the caller says of a delivery, and finds out whether that can still be done.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::retry::{Disposal, Envelope, Fate};
use vorpal_bunny_proto::{Error, Result};

use super::state::Subscription;
use crate::consume::driver::State;
use crate::consume::settler::Held;

impl Subscription {
    /// See [`Settler::dispose`].
    pub fn dispose(&mut self, held: &mut Held, disposal: Disposal, deadline: Instant) -> Result<Option<Fate>> {
        match disposal {
            // It goes back when the listing ends. Any sooner, the listing would get it again.
            Disposal::Settle(Settlement::Release | Settlement::Requeue) if self.is_listing => {
                return Ok(Some(Fate::Requeued));
            }
            Disposal::Settle(Settlement::Release) if held.delivery.is_from_stream() => {
                return Err(Error::invalid("a stream's message cannot be released: subscribe again at its offset"));
            }
            Disposal::Retry(_, 1..) if self.queues.iter().any(|queue| queue.is_private) => {
                return Err(Error::invalid("a private queue may be gone before a retry is due: use a named queue"));
            }
            _ => {}
        }
        let fate = self.settler.dispose(held, disposal, deadline)?;
        // A consumer logs its interruptions itself.
        if fate == Some(Fate::TakenBack) && !self.note_if_overdue(&held.delivery) && self.queues.is_empty() {
            let what = self.settler.describe(&held.delivery);
            self.settler.notices.push(format!("{what} is back in its queue, as its connection was lost"));
        }
        Ok(fate)
    }

    /// See [`Settler::begin`].
    pub fn begin(&mut self, held: &mut Held, disposal: Disposal) -> Result<()> {
        self.settler.begin(held, disposal)
    }

    /// While it is corked, plain settlements gather for one write.
    pub fn cork(&mut self, is_corked: bool) {
        if std::mem::replace(&mut self.settler.is_corked, is_corked) && !is_corked {
            self.settler.driver.state().into_iter().for_each(|mut state| state.flush());
        }
    }

    /// Why the broker has not confirmed a copy yet, as far as we know.
    pub fn why_slow(&self) -> Error {
        let alarm =
            |mut state: MutexGuard<State>| state.on_connection(|_, connection| connection.blocked().cloned())?;
        self.settler.driver.state().ok().and_then(alarm).unwrap_or_else(Error::timed_out)
    }

    pub fn envelope<'a>(&self, delivery: &'a Delivery) -> Envelope<'a> {
        self.settler.envelope(delivery)
    }

    /// Whether settling it would still reach the broker.
    pub fn holds(&mut self, delivery: &Delivery) -> bool {
        let is_held = self.settler.driver.state().is_ok_and(|mut state| {
            state.pump(true);
            state.receiver.holds(delivery.id)
        });
        // A caller that hears this will not settle it.
        if !is_held {
            self.note_if_overdue(delivery);
        }
        is_held
    }

    pub fn is_overdue(&self, delivery: &Delivery) -> bool {
        self.settler.driver.state().is_ok_and(|state| state.receiver.is_overdue(delivery.id))
    }

    /// See [`Screen::take_overdue`].
    pub fn take_overdue(&mut self, timeout: Duration) -> Result<Option<Delivery>> {
        self.screen.take_overdue(&self.settler, timeout)
    }

    fn note_if_overdue(&mut self, delivery: &Delivery) -> bool {
        let is_overdue = self.is_overdue(delivery);
        if is_overdue {
            self.screen.remember_overdue(&self.settler, delivery);
        }
        is_overdue
    }
}
