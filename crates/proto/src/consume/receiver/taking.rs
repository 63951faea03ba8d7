//! Hands deliveries to the caller, and stops and starts their flow.

use std::time::{Duration, Instant};

use super::state::Receiver;
use crate::amqp::Connection;
use crate::consume::census::Backlog;
use crate::consume::delivery::Delivery;
use crate::consume::supply::Availability;
use crate::consume::turn;

impl Receiver {
    pub fn has_reached_limit(&self) -> bool {
        self.left == 0
    }

    /// Gives the next delivery, or says why not. An earlier queue has to be dry before a later one is served.
    pub fn next(
        &mut self,
        connection: &mut Connection,
        must_know: bool,
        now: Instant,
    ) -> std::result::Result<Delivery, Availability> {
        let position = self.choose(connection, must_know, now)?;
        let supply = self.queues[position].supply.as_mut().expect("it has a delivery");
        let wear = supply.inbox.worst_wear();
        let delivery = supply.hand_out(|delivery| wear.is_none_or(|wear| delivery.returns == wear), now);
        supply.pacer.record_wait(self.waiting_since.take().map_or(Duration::ZERO, |since| now - since));
        (self.left, self.working) = (self.left - 1, Some((position, now)));
        delivery.ok_or(Availability::Pending)
    }

    /// As [`Receiver::next`], without handing anything out.
    pub fn availability(&mut self, connection: &mut Connection, must_know: bool, now: Instant) -> Availability {
        self.choose(connection, must_know, now).err().unwrap_or(Availability::Ready)
    }

    /// Takes a delivery that `chosen` picks out of turn. It does not count towards the limit.
    pub fn take_waiting(&mut self, chosen: impl Fn(&Delivery) -> bool, now: Instant) -> Option<Delivery> {
        self.supplies_mut().find_map(|supply| supply.hand_out(&chosen, now))
    }

    /// Whether no queue has a message for anyone. Gives none until the broker has said so, since [`Receiver::recount`].
    pub fn is_empty(&mut self, now: Instant) -> Option<bool> {
        let mut is_empty = Some(true);
        for supply in self.supplies_mut() {
            match supply.census.backlog() {
                _ if supply.inbox.len() > 0 => return Some(false),
                Some(Backlog::Waiting) => return Some(false),
                Some(Backlog::Unknowable) if supply.window.is_full() => return Some(false),
                Some(_) if supply.census.is_dry(now) => {}
                _ => is_empty = None,
            }
        }
        is_empty
    }

    pub fn recount(&mut self) {
        self.supplies_mut().for_each(|supply| supply.census.forget());
    }

    /// For when the caller has been told that there is nothing. A message may be published before it asks again.
    pub fn forget_emptiness(&mut self) {
        self.supplies_mut().for_each(|supply| supply.census.forget_if_empty());
    }

    /// For a delivery that was handed out, and that the caller never got to work on.
    pub fn extend_limit(&mut self) {
        self.left = self.left.saturating_add(1);
    }

    pub fn shorten_limit(&mut self) {
        self.left = self.left.saturating_sub(1);
    }

    /// Takes no further messages from the next settlement on.
    pub fn finish(&mut self) {
        self.left = 0;
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Cancels the consumers, and releases what they have brought. A stream's messages stay, as that hides them from no one.
    pub fn give_back(&mut self, connection: &mut Connection) {
        let held = self.queues.iter_mut().filter(|channel| !channel.is_stream);
        held.filter_map(|channel| channel.supply.as_mut()).for_each(|supply| supply.stop(connection));
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
    }

    /// Releases all that has come from the queues, in order, and returns how many that is. The caller must settle
    /// none of it afterwards.
    pub fn release_all(&mut self, connection: &mut Connection) -> usize {
        self.supplies_mut().map(|supply| supply.release_all(connection)).sum()
    }

    /// Cancels the consumers, and keeps what they have brought.
    pub fn cancel_all(&mut self, connection: &mut Connection) {
        self.left = 0;
        self.supplies_mut().for_each(|supply| supply.window.cancel_all(connection));
    }

    fn choose(
        &mut self,
        connection: &mut Connection,
        must_know: bool,
        now: Instant,
    ) -> std::result::Result<usize, Availability> {
        if let Some((position, since)) = self.working.take()
            && let Some(supply) = &mut self.queues[position].supply
        {
            supply.pacer.record_work(now - since, supply.window.prefetch());
        }
        self.waiting_since.get_or_insert(now);
        if self.is_paused || self.left == 0 {
            return Err(Availability::Dry);
        }
        turn::choose(&mut self.queues, connection, self.left, must_know, now)
    }
}
