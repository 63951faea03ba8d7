//! One queue's deliveries that have not been handed out.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::delivery::{Delivery, DeliveryId};

/// The broker's consumer timeout runs from the delivery, so one that has waited this long is fetched afresh.
const TOO_OLD: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Inbox {
    /// Each with the time at which it came.
    deliveries: VecDeque<(Delivery, Instant)>,
    bytes: usize,
    worn: usize,
    /// Those that are about to be released. Their bodies are gone already.
    pub unwanted: Vec<DeliveryId>,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.deliveries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn front(&self) -> Option<&Delivery> {
        self.deliveries.front().map(|(delivery, _)| delivery)
    }

    pub fn longest_wait(&self, now: Instant) -> Duration {
        self.deliveries.front().map_or(Duration::ZERO, |(_, arrived)| now - *arrived)
    }

    pub fn is_too_old(&self, now: Instant) -> bool {
        self.longest_wait(now) > TOO_OLD
    }

    /// The highest count of returns among those that are worn.
    pub fn worst_wear(&self) -> Option<u32> {
        (self.worn > 0).then(|| self.deliveries.iter().map(|(delivery, _)| delivery.returns).max()).flatten()
    }

    pub fn push(&mut self, delivery: Delivery, now: Instant) {
        self.bytes += delivery.content.body.len();
        self.worn += usize::from(delivery.is_worn());
        self.deliveries.push_back((delivery, now));
    }

    pub fn take_first(&mut self, chosen: impl Fn(&Delivery) -> bool) -> Option<Delivery> {
        let position = self.deliveries.iter().position(|(delivery, _)| chosen(delivery))?;
        let (delivery, _) = self.deliveries.remove(position)?;
        self.bytes -= delivery.content.body.len();
        self.worn -= usize::from(delivery.is_worn());
        Some(delivery)
    }

    /// Marks as unwanted all but those that `is_kept` picks.
    pub fn shed(&mut self, is_kept: impl Fn(&Delivery) -> bool) {
        (self.bytes, self.worn) = (0, 0);
        for (delivery, arrived) in std::mem::take(&mut self.deliveries) {
            if is_kept(&delivery) { self.push(delivery, arrived) } else { self.unwanted.push(delivery.id) }
        }
    }
}
