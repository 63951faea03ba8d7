//! What is known of the deliveries that have been handed out, and settling them.

use std::sync::Arc;

use super::state::{FIRST_QUEUE, Receiver};
use crate::amqp::Connection;
use crate::consume::delivery::{DeliveryId, Settlement};
use crate::consume::fetcher::Fetcher;
use crate::consume::supply::Supply;

impl Receiver {
    /// Whether settling it can still reach the broker.
    pub fn holds(&self, id: DeliveryId) -> bool {
        let position = usize::from(id.channel.wrapping_sub(FIRST_QUEUE));
        match self.queues.get(position) {
            Some(channel) => channel.holds(id),
            None => self.fetchers.get(position - self.queues.len()).is_some_and(|fetcher| fetcher.holds(id)),
        }
    }

    /// Whether the broker took it back because it had been kept for longer than the consumer timeout.
    pub fn is_overdue(&self, id: DeliveryId) -> bool {
        let channel = self.queues.get(usize::from(id.channel.wrapping_sub(FIRST_QUEUE)));
        match channel {
            Some(channel) => channel.overdue_opening == Some(id.opening),
            None => self.fetchers.iter().any(|fetcher| fetcher.is_overdue(id)),
        }
    }

    /// Each delivery may be settled once. Returns false where the broker has taken it back already.
    pub fn settle(&mut self, connection: &mut Connection, id: DeliveryId, settlement: Settlement) -> bool {
        if !self.holds(id) {
            return false;
        }
        let position = usize::from(id.channel - FIRST_QUEUE);
        match self.queues.get_mut(position) {
            Some(channel) => channel.settle(connection, id, settlement, self.left),
            None => self.fetchers[position - self.queues.len()].settle(connection, id, settlement),
        }
        true
    }

    /// The queues for which a close might lose settlements. A stream keeps none.
    pub fn unflushed_queues(&self) -> Vec<Arc<[u8]>> {
        let is_at_risk = |supply: &Supply| supply.window.unflushed.is_at_risk();
        let consumed =
            self.queues.iter().filter(|channel| !channel.is_stream && channel.supply.as_ref().is_some_and(is_at_risk));
        let fetched = self.fetchers.iter().filter(|fetcher| fetcher.unflushed.is_at_risk());
        consumed.map(|channel| &channel.queue.name).chain(fetched.map(|fetcher| &fetcher.queue)).cloned().collect()
    }

    /// Whether any message that was consumed is unsettled.
    pub fn holds_consumed(&self) -> bool {
        self.supplies().any(|supply| supply.in_hand + supply.inbox.len() > 0)
    }

    /// Whether any message that was fetched is unsettled.
    pub fn holds_fetched(&self) -> bool {
        !self.fetchers.iter().all(Fetcher::is_idle)
    }
}
