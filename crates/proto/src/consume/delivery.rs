//! A message as the broker delivered it.

use std::sync::Arc;

use crate::amqp::{Content, Method};
use crate::message::{Properties, Value};

pub const STREAM_OFFSET: &str = "x-stream-offset";

/// Names a delivery to the [`super::Receiver`] that it came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeliveryId {
    pub(super) channel: u16,
    /// Which opening of that channel. A tag means nothing on a later one.
    pub(super) opening: u64,
    pub(super) consumer: u32,
    pub(super) tag: u64,
    pub(super) stream_offset: Option<i64>,
}

/// What we tell the broker about a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Ack,
    /// The queue's own dead-letter settings apply.
    Reject,
    /// Back to its queue, as a failed delivery.
    Requeue,
    /// Back to its queue, as one that was never worked on. Only RabbitMQ 4.3 and later know the difference.
    Release,
}

impl Settlement {
    pub(super) fn method(self, tag: u64) -> Method {
        match self {
            Self::Ack => Method::Ack { tag, multiple: false },
            Self::Reject => Method::Reject { tag, requeue: false },
            Self::Requeue => Method::Reject { tag, requeue: true },
            Self::Release => Method::Nack { tag, multiple: false, requeue: true },
        }
    }
}

#[derive(Debug, Default)]
pub struct Delivery {
    pub id: DeliveryId,
    pub queue: Arc<[u8]>,
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub redelivered: bool,
    pub content: Content,
    /// How many returns a quorum queue has counted against its delivery limit.
    pub returns: u32,
    /// Its broker does not count a release as a return.
    is_release_free: bool,
}

impl Delivery {
    /// RabbitMQ 4 deletes a message on its 21st return, and `listen()`'s queues dead-letter it on its 11th. A user
    /// may have set a limit as low as this, which has to apply to the caller's returns and to no others.
    const LOWEST_LIMIT: u32 = 5;
    /// From this many on it goes ahead of the others, and may not take another return for a neighbour's crash.
    const WORN: u32 = Self::LOWEST_LIMIT - 1;
    const MOST_OWN_RETURNS: u32 = Self::WORN - 1;

    pub fn new(queue: Arc<[u8]>, exchange: Vec<u8>, routing_key: Vec<u8>, redelivered: bool, content: Content) -> Self {
        let mut delivery = Self { queue, exchange, routing_key, redelivered, content, ..Self::default() };
        // On a first delivery these headers can only be ones that a publisher passed on.
        if redelivered && let Some(properties) = Properties::read(&delivery.content.properties) {
            let returns = properties.header("x-delivery-count").and_then(Value::as_int);
            delivery.returns = returns.map_or(0, |count| count.clamp(0, u32::MAX.into()) as u32);
            delivery.is_release_free = properties.header("x-acquired-count").is_some();
        }
        delivery
    }

    /// Whether it may have been in a worker that crashed.
    pub fn is_suspect(&self) -> bool {
        self.redelivered && (self.returns > 0 || !self.is_release_free)
    }

    /// Whether it is on its way to its queue's delivery limit.
    pub fn is_worn(&self) -> bool {
        self.returns >= Self::WORN
    }

    /// Whether its queue's limit is a high one, from which a fresh copy has to keep it.
    pub fn is_costly_to_requeue(&self) -> bool {
        self.returns > Self::LOWEST_LIMIT
    }

    /// Whether a release would bring it too near a delivery limit, so that a fresh copy has to take its place.
    pub fn is_costly_to_release(&self) -> bool {
        !self.is_release_free && self.returns >= Self::MOST_OWN_RETURNS
    }

    pub fn is_from_stream(&self) -> bool {
        self.id.stream_offset.is_some()
    }

    pub(super) fn read_stream_offset(&mut self) {
        let properties = Properties::read(&self.content.properties);
        self.id.stream_offset = properties.and_then(|properties| properties.header(STREAM_OFFSET)?.as_int());
    }
}
