//! Pauses and ends a subscription, giving back what it has not handed out.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::Settlement;
use vorpal_bunny_proto::retry::Disposal;
use vorpal_bunny_proto::{Error, Result};

use super::state::Subscription;
use crate::consume::giving_back::{flush_settlements, give_back, hold_rest_of_listing, restore_listed};

/// Time for the broker to read the last acks.
const EXPLICIT_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

impl Subscription {
    /// Takes no further messages from the next settlement on.
    pub fn finish(&self) {
        self.settler.driver.state().into_iter().for_each(|mut state| state.receiver.finish());
    }

    /// Afterwards it holds no message that it has not handed out.
    pub fn pause(&mut self) -> Result<()> {
        self.give_back(self.deadline())
    }

    pub fn resume(&self) -> Result<()> {
        self.settler.driver.state()?.receiver.resume();
        Ok(())
    }

    /// What has not been settled goes back to its queue.
    pub fn close(&mut self) {
        self.close_within(EXPLICIT_CLOSE_TIMEOUT);
    }

    pub fn close_within(&mut self, timeout: Duration) {
        if std::mem::replace(&mut self.is_closed, true) {
            return;
        }
        // Whatever fails here, the close that follows returns the messages.
        let deadline = if self.is_listing {
            hold_rest_of_listing(&self.settler.driver).ok();
            let deadline = self.deadline();
            restore_listed(&mut self.settler, &self.queues[0].name, deadline).ok();
            deadline
        } else {
            let deadline = Instant::now() + timeout;
            self.give_back(deadline).and_then(|()| flush_settlements(&mut self.settler, deadline)).ok();
            deadline
        };
        if let Ok(mut state) = self.settler.driver.state() {
            self.settler.notices.append(&mut state.receiver.take_notices());
        }
        self.settler.driver.close(deadline);
    }

    pub(super) fn end_with(&mut self, error: Error) -> Result<()> {
        self.close();
        Err(error)
    }

    fn give_back(&mut self, deadline: Instant) -> Result<()> {
        give_back(&mut self.settler, deadline)?;
        let Some(delivery) = self.screen.unguarded.take() else { return Ok(()) };
        self.settler.dispose(&mut delivery.into(), Disposal::Settle(Settlement::Release), deadline).map(drop)
    }
}
