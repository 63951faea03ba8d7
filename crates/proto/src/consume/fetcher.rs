//! `basic.get` on one channel.
//!
//! Asking for a queue that is missing closes the channel, and returns all that is unsettled on it. So a channel that
//! holds deliveries is used for their queue alone.

use std::sync::Arc;

use super::calls::JobId;
use super::delivery::{Delivery, DeliveryId, Settlement};
use super::unflushed::Unflushed;
use crate::Result;
use crate::amqp::{CallChannel, Connection, Event, Method};

pub struct Fetcher {
    channel: CallChannel,
    pub queue: Arc<[u8]>,
    asked: Option<JobId>,
    /// The job that opened the channel, which no other opening shares.
    opening: Option<JobId>,
    unsettled: usize,
    /// The opening that the broker ended unasked, which it does only over its consumer timeout.
    overdue_opening: Option<JobId>,
    pub unflushed: Unflushed,
}

impl Fetcher {
    pub fn new(channel: u16) -> Self {
        Self {
            channel: CallChannel::new(channel),
            queue: Arc::default(),
            asked: None,
            opening: None,
            unsettled: 0,
            overdue_opening: None,
            unflushed: Unflushed::default(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.asked.is_none() && self.unsettled == 0
    }

    pub fn can_serve(&self, queue: &[u8]) -> bool {
        self.asked.is_none() && ((self.unsettled == 0 && !self.unflushed.is_at_risk()) || *self.queue == *queue)
    }

    pub fn ask(&mut self, connection: &mut Connection, job: JobId, queue: &[u8]) {
        self.channel.send(connection, &Method::Get { ticket: 0, queue: queue.into(), no_ack: false });
        (self.queue, self.asked, self.unflushed) = (queue.into(), Some(job), Unflushed::default());
        self.opening.get_or_insert(job);
    }

    pub fn handle(&mut self, event: Event) -> Option<(JobId, Result<Option<Delivery>>)> {
        let answer = self.channel.handle(event)?.map(|event| {
            let Method::GetOk { tag, redelivered, exchange, routing_key, .. } = event.method else { return None };
            let mut delivery = Delivery::new(self.queue.clone(), exchange, routing_key, redelivered, event.content);
            delivery.id = DeliveryId { channel: event.channel, opening: self.opening?.0, tag, ..DeliveryId::default() };
            self.unsettled += 1;
            Some(delivery)
        });
        if answer.is_err() {
            self.overdue_opening = self.opening.filter(|_| self.asked.is_none());
            (self.opening, self.unsettled) = (None, 0);
        }
        Some((self.asked.take()?, answer))
    }

    pub fn holds(&self, id: DeliveryId) -> bool {
        self.opening == Some(JobId(id.opening))
    }

    pub fn is_overdue(&self, id: DeliveryId) -> bool {
        self.overdue_opening == Some(JobId(id.opening))
    }

    pub fn settle(&mut self, connection: &mut Connection, id: DeliveryId, settlement: Settlement) {
        connection.send(id.channel, &settlement.method(id.tag));
        self.unsettled -= 1;
        self.unflushed.count();
    }
}
