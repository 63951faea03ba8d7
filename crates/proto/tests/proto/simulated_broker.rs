//! Enough of a broker to drive a [`Receiver`], on a clock that only the test moves.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Connection, Content, Event, Method};
use vorpal_bunny_proto::consume::{Availability, Delivery, Plan, QueuePlan, Receiver, Settlement};
use vorpal_bunny_proto::wire::Reader;

use crate::support::{open_connection, written};

/// A message is its number and its size. It is marked once it has come back.
#[derive(Clone, Copy)]
pub struct Stored {
    pub number: u32,
    pub size: usize,
    pub redelivered: bool,
}

struct Consumer {
    channel: u16,
    tag: Vec<u8>,
    queue: Vec<u8>,
    prefetch: usize,
}

pub struct Unacked {
    consumer: Vec<u8>,
    queue: Vec<u8>,
    pub message: Stored,
}

pub struct Simulation {
    pub receiver: Receiver,
    pub connection: Connection,
    pub now: Instant,
    pub ready: BTreeMap<Vec<u8>, VecDeque<Stored>>,
    /// By channel and tag.
    pub unacked: BTreeMap<(u16, u64), Unacked>,
    /// Every method that the broker has read.
    pub heard: Vec<Method>,
    pub is_silent: bool,
    consumers: Vec<Consumer>,
    prefetch: u16,
    last_tag: u64,
}

impl Simulation {
    pub fn new(queues: &[(&str, u32)], plan: Plan) -> Self {
        let plans = queues.iter().map(|(name, _)| QueuePlan { name: name.as_bytes().into(), is_private: false });
        let mut simulation = Self {
            receiver: Receiver::new(Plan { queues: plans.collect(), timeout: Duration::from_secs(3), ..plan }),
            connection: open_connection(),
            now: Instant::now(),
            ready: BTreeMap::new(),
            unacked: BTreeMap::new(),
            heard: Vec::new(),
            is_silent: false,
            consumers: Vec::new(),
            prefetch: 0,
            last_tag: 0,
        };
        queues.iter().for_each(|(name, count)| simulation.publish(name, 0..*count, 4));
        simulation
    }

    pub fn publish(&mut self, queue: &str, numbers: std::ops::Range<u32>, size: usize) {
        let messages = numbers.map(|number| Stored { number, size, redelivered: false });
        self.ready.entry(queue.into()).or_default().extend(messages);
    }

    /// None where the receiver is sure that there is nothing.
    pub fn next(&mut self) -> Option<Delivery> {
        loop {
            self.exchange();
            match self.receiver.next(&mut self.connection, true, self.now) {
                Ok(delivery) => return Some(delivery),
                Err(Availability::Dry) => return None,
                Err(_) => self.now += Duration::from_micros(100),
            }
        }
    }

    /// Takes a message, works on it for that long, and acks it. Returns its queue and number.
    pub fn work(&mut self, time: Duration) -> Option<(String, u32)> {
        let delivery = self.next()?;
        self.now += time;
        assert!(self.receiver.settle(&mut self.connection, delivery.id, Settlement::Ack));
        Some((String::from_utf8_lossy(&delivery.queue).into(), Reader(&delivery.content.body).u32()?))
    }

    pub fn tell(&mut self, channel: u16, method: Method) {
        self.receiver.handle(&mut self.connection, Event { channel, method, content: Content::default() }, self.now);
    }

    /// Lets both sides talk until neither has anything to add.
    pub fn exchange(&mut self) {
        loop {
            self.receiver.advance(&mut self.connection, self.now).unwrap();
            let bytes = written(&mut self.connection, usize::MAX);
            let mut frames = Reader(&bytes);
            while let (Some(kind), Some(channel), Some(payload), _) =
                (frames.u8(), frames.u16(), frames.long_string(), frames.u8())
            {
                if let Some(method) = Method::decode(payload).filter(|_| kind == 1) {
                    self.heard.push(method.clone());
                    self.obey(channel, method);
                }
            }
            if !self.deliver() && bytes.is_empty() {
                return;
            }
        }
    }

    fn obey(&mut self, channel: u16, method: Method) {
        let answer = match method {
            _ if self.is_silent => return,
            Method::ChannelOpen { .. } => Method::ChannelOpenOk { channel_id: Vec::new() },
            Method::ChannelClose { .. } => {
                self.consumers.retain(|consumer| consumer.channel != channel);
                self.requeue(channel, 0..=u64::MAX);
                Method::ChannelCloseOk {}
            }
            Method::Qos { prefetch, .. } => {
                self.prefetch = prefetch;
                Method::QosOk {}
            }
            Method::Consume { queue, consumer, .. } => {
                self.consumers.push(Consumer { channel, tag: consumer.clone(), queue, prefetch: self.prefetch.into() });
                Method::ConsumeOk { consumer }
            }
            Method::Cancel { consumer: tag, .. } => {
                self.consumers.retain(|consumer| (consumer.channel, &consumer.tag) != (channel, &tag));
                Method::CancelOk { consumer: tag }
            }
            Method::QueueDeclare { queue, .. } => {
                Method::QueueDeclareOk { messages: self.ready[&queue].len() as u32, consumers: 1, queue }
            }
            Method::Ack { tag, .. } => return assert!(self.unacked.remove(&(channel, tag)).is_some()),
            Method::Nack { tag, multiple, .. } => return self.requeue(channel, if multiple { 0 } else { tag }..=tag),
            _ => return,
        };
        self.tell(channel, answer);
    }

    fn requeue(&mut self, channel: u16, tags: std::ops::RangeInclusive<u64>) {
        for (_, Unacked { queue, message, .. }) in
            self.unacked.extract_if((channel, *tags.start())..=(channel, *tags.end()), |_, _| true)
        {
            let ready = self.ready.get_mut(&queue).unwrap();
            ready.insert(
                ready.partition_point(|other| other.number < message.number),
                Stored { redelivered: true, ..message },
            );
        }
    }

    /// Fills every consumer, and returns whether that sent anything.
    fn deliver(&mut self) -> bool {
        let before = self.last_tag;
        for Consumer { channel, tag, queue, prefetch } in self.consumers.iter().filter(|_| !self.is_silent) {
            let held =
                self.unacked.iter().filter(|((on, _), unacked)| on == channel && unacked.consumer == *tag).count();
            for _ in held..*prefetch {
                let Some(message) = self.ready.get_mut(queue).unwrap().pop_front() else { break };
                self.last_tag += 1;
                self.unacked.insert(
                    (*channel, self.last_tag),
                    Unacked { consumer: tag.clone(), queue: queue.clone(), message },
                );
                let mut body = vec![0; message.size];
                body[..4].copy_from_slice(&message.number.to_be_bytes());
                let method = Method::Deliver {
                    consumer: tag.clone(),
                    tag: self.last_tag,
                    redelivered: message.redelivered,
                    exchange: Vec::new(),
                    routing_key: queue.clone(),
                };
                let event = Event { channel: *channel, method, content: Content { properties: vec![0, 0], body } };
                self.receiver.handle(&mut self.connection, event, self.now);
            }
        }
        self.last_tag > before
    }
}
