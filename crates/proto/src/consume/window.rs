//! The consumers on one queue's channel.
//!
//! A consumer's prefetch is fixed when it starts, so changing it takes a new one. That starts before the old one is
//! cancelled, or an auto-delete queue would go. A quorum queue takes back whatever is on its way to a cancelled
//! consumer, and counts that as a return, so the safe time to cancel one is while it is full.

use std::sync::Arc;

use super::unflushed::Unflushed;
use crate::amqp::{Connection, Method};
use crate::message::Table;

const TAG_PREFIX: &str = "vorpal-";

#[derive(Clone, Copy)]
pub struct Consumer {
    pub serial: u32,
    pub prefetch: u16,
    pub unsettled: u16,
}

impl Consumer {
    pub fn is_full(&self) -> bool {
        self.unsettled >= self.prefetch
    }
}

pub struct Window {
    pub channel: u16,
    queue: Arc<[u8]>,
    arguments: Table,
    pub current: Option<Consumer>,
    /// It takes over from the current one, once that may be cancelled.
    pub successor: Option<Consumer>,
    last_serial: u32,
    unanswered_starts: u32,
    unanswered_cancels: u32,
    /// RabbitMQ's channel crashes on a cancel that overtakes a classic queue's answer to the start, so these wait for that.
    unsent_cancels: Vec<u32>,
    barriers_sent: u64,
    pub barriers_passed: u64,
    pub unflushed: Unflushed,
}

impl Window {
    pub fn new(channel: u16, queue: Arc<[u8]>, arguments: Table) -> Self {
        Self {
            channel,
            queue,
            arguments,
            current: None,
            successor: None,
            last_serial: 0,
            unanswered_starts: 0,
            unanswered_cancels: 0,
            unsent_cancels: Vec::new(),
            barriers_sent: 0,
            barriers_passed: 0,
            unflushed: Unflushed::default(),
        }
    }

    pub fn prefetch(&self) -> u16 {
        self.current.map_or(0, |current| current.prefetch)
    }

    pub fn is_full(&self) -> bool {
        self.current.is_some_and(|current| current.is_full())
    }

    pub fn is_starting(&self) -> bool {
        self.unanswered_starts > 0
    }

    /// Whether the broker has answered all that was sent.
    pub fn is_quiet(&self) -> bool {
        self.unanswered_starts + self.unanswered_cancels == 0 && self.barriers_passed == self.barriers_sent
    }

    pub fn start_successor(&mut self, connection: &mut Connection, prefetch: u16) {
        self.drop_successor(connection);
        self.last_serial += 1;
        self.unanswered_starts += 1;
        self.set_prefetch(connection, prefetch);
        let consume = Method::Consume {
            ticket: 0,
            queue: self.queue.to_vec(),
            consumer: tag(self.last_serial),
            no_local: false,
            no_ack: false,
            exclusive: false,
            nowait: false,
            arguments: self.arguments.clone(),
        };
        connection.send(self.channel, &consume);
        self.successor = Some(Consumer { serial: self.last_serial, prefetch, unsettled: 0 });
    }

    /// Cancels the current consumer, in favour of the successor if there is one.
    pub fn hand_over(&mut self, connection: &mut Connection) {
        let old = std::mem::replace(&mut self.current, self.successor.take());
        self.cancel(connection, old);
    }

    pub fn replace(&mut self, connection: &mut Connection, prefetch: u16) {
        self.start_successor(connection, prefetch);
        self.hand_over(connection);
    }

    pub fn drop_successor(&mut self, connection: &mut Connection) {
        let successor = self.successor.take();
        self.cancel(connection, successor);
    }

    pub fn cancel_all(&mut self, connection: &mut Connection) {
        self.drop_successor(connection);
        self.hand_over(connection);
    }

    /// Sends a harmless method, and returns its number. The broker answers it after all that went before.
    pub fn barrier(&mut self, connection: &mut Connection) -> u64 {
        self.set_prefetch(connection, 1);
        self.barriers_sent
    }

    /// Returns the serial of the consumer that it came to.
    pub fn count_delivery(&mut self, consumer_tag: &[u8]) -> u32 {
        let digits = consumer_tag.get(TAG_PREFIX.len()..).and_then(|digits| str::from_utf8(digits).ok());
        let serial = digits.and_then(|digits| digits.parse().ok()).unwrap_or_default();
        self.find(serial).into_iter().for_each(|consumer| consumer.unsettled = consumer.unsettled.saturating_add(1));
        serial
    }

    pub fn count_settlement(&mut self, serial: u32) {
        self.find(serial).into_iter().for_each(|consumer| consumer.unsettled = consumer.unsettled.saturating_sub(1));
    }

    pub fn count_answer(&mut self, connection: &mut Connection, answer: &Method) {
        match answer {
            Method::QosOk {} => self.barriers_passed += 1,
            Method::ConsumeOk { .. } => {
                self.unanswered_starts = self.unanswered_starts.saturating_sub(1);
                self.send_cancels(connection);
            }
            Method::CancelOk { .. } => self.unanswered_cancels = self.unanswered_cancels.saturating_sub(1),
            _ => {}
        }
    }

    /// It applies only to the consumers that start later.
    fn set_prefetch(&mut self, connection: &mut Connection, prefetch: u16) {
        connection.send(self.channel, &Method::Qos { prefetch_size: 0, prefetch, global: false });
        self.barriers_sent += 1;
    }

    fn cancel(&mut self, connection: &mut Connection, consumer: Option<Consumer>) {
        if let Some(consumer) = consumer {
            self.unsent_cancels.push(consumer.serial);
            self.unanswered_cancels += 1;
            self.send_cancels(connection);
        }
    }

    fn send_cancels(&mut self, connection: &mut Connection) {
        let last_started = self.last_serial - self.unanswered_starts;
        for serial in self.unsent_cancels.extract_if(.., |serial| *serial <= last_started) {
            connection.send(self.channel, &Method::Cancel { consumer: tag(serial), nowait: false });
            self.unflushed = Unflushed::default();
        }
    }

    fn find(&mut self, serial: u32) -> Option<&mut Consumer> {
        self.current.iter_mut().chain(&mut self.successor).find(|consumer| consumer.serial == serial)
    }
}

/// RabbitMQ requeues the messages of several consumers in the order of their tags, so the digits are padded.
fn tag(serial: u32) -> Vec<u8> {
    format!("{TAG_PREFIX}{serial:010}").into()
}
