//! Receiving messages: subscriptions, and on top of them retries and dead letters.

mod consumer;
mod feed;
mod original;
mod pacer;
pub mod queues;
mod replay;
mod subscription;

pub use consumer::{Consumer, Fate, Reason};
pub use original::Original;
pub use replay::replay;
pub use subscription::{Settlement, Subscription};
use vorpal_bunny_proto::amqp::{Content, Event, Method};
use vorpal_bunny_proto::message::Properties;

const STREAM_OFFSET: &str = "x-stream-offset";

#[derive(Debug, Default)]
pub struct Delivery {
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub redelivered: bool,
    pub content: Content,
    tag: u64,
    consumer: Vec<u8>,
    /// Which of the subscription's connections it came on.
    epoch: u64,
    stream_offset: Option<i64>,
}

impl Delivery {
    pub fn from_event(event: Event, epoch: u64) -> Option<Self> {
        let (consumer, tag, redelivered, exchange, routing_key) = match event.method {
            Method::Deliver { consumer, tag, redelivered, exchange, routing_key } => {
                (consumer, tag, redelivered, exchange, routing_key)
            }
            Method::GetOk { tag, redelivered, exchange, routing_key, .. } => {
                (Vec::new(), tag, redelivered, exchange, routing_key)
            }
            _ => return None,
        };
        let stream_offset = stream_offset(&event.content.properties);
        Some(Self { exchange, routing_key, redelivered, content: event.content, tag, consumer, epoch, stream_offset })
    }
}

fn stream_offset(properties: &[u8]) -> Option<i64> {
    // Looking for the name is cheaper than decoding every message's headers a second time.
    memchr::memmem::find(properties, STREAM_OFFSET.as_bytes())?;
    Properties::read(properties)?.header(STREAM_OFFSET)?.as_int()
}
