//! One queue's channel: setting it up, and setting it up again when the broker has ended it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::census::Backlog;
use super::delivery::{Delivery, DeliveryId, STREAM_OFFSET, Settlement};
use super::pacer::Pacer;
use super::plan::{Plan, QueuePlan};
use super::supply::{Sizing, Supply};
use super::window::Window;
use crate::amqp::{Connection, Event, Method};
use crate::message::{Table, Value};
use crate::{Error, Kind, Quoted, Result, topology};

/// Its default is 0, and a stream refuses it. So giving it changes nothing, and shows whether a queue is a stream.
const CONSUMER_PRIORITY: &str = "x-priority";
const PRECONDITION_FAILED: u16 = 406;
const NOT_ALLOWED: u16 = 530;
const BASIC_CONSUME: (u16, u16) = (60, 20);

enum Phase {
    Closed,
    /// The broker was last heard on it at this time.
    Starting(Instant),
    Open,
    Closing,
}

pub struct QueueChannel {
    pub queue: QueuePlan,
    number: u16,
    phase: Phase,
    pub opening: u64,
    /// While the channel is starting or open.
    pub supply: Option<Supply>,
    pub is_stream: bool,
    /// As under `consumer_max_per_channel = 1`. The prefetch then stays as it starts.
    refuses_second_consumer: bool,
    /// How many messages the queue held, for a plan that takes only those, until the receiver has noted it.
    pub first_backlog: Option<u64>,
    /// On a stream, the offset after the last message that was settled.
    resume_at: Option<i64>,
    bindings: Vec<Method>,
    encoded_bindings: HashSet<Vec<u8>>,
    /// The opening that the broker ended because the caller had kept a delivery for too long.
    pub overdue_opening: Option<u64>,
}

impl QueueChannel {
    pub fn new(queue: QueuePlan, number: u16, plan: &Plan) -> Self {
        Self {
            queue,
            number,
            phase: Phase::Closed,
            opening: 0,
            supply: None,
            is_stream: plan.arguments.get(STREAM_OFFSET).is_some(),
            refuses_second_consumer: false,
            first_backlog: None,
            resume_at: None,
            bindings: Vec::new(),
            encoded_bindings: HashSet::new(),
            overdue_opening: None,
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    pub fn is_stuck(&self, timeout: Duration, now: Instant) -> bool {
        matches!(self.phase, Phase::Starting(heard) if now > heard + timeout)
    }

    pub fn holds(&self, id: DeliveryId) -> bool {
        self.supply.is_some() && self.opening == id.opening
    }

    pub fn remember_binding(&mut self, binding: Method) {
        let mut encoded = Vec::new();
        binding.encode(&mut encoded);
        if self.encoded_bindings.insert(encoded) {
            self.bindings.push(binding);
        }
    }

    /// Sends the whole setup at once, since there may be thousands of bindings.
    pub fn open(&mut self, connection: &mut Connection, plan: &Plan, is_consuming: bool, now: Instant) -> Result<()> {
        connection.open_channel(self.number);
        if self.queue.is_private {
            connection.send(self.number, &topology::declare_private_queue(&self.queue.name)?);
        }
        self.bindings.iter().for_each(|binding| connection.send(self.number, binding));
        let window = Window::new(self.number, self.queue.name.clone(), self.arguments(plan));
        let sizing = if self.is_stream || self.refuses_second_consumer { Sizing::Fixed } else { Sizing::FollowsWork };
        let supply = self.supply.insert(Supply::new(window, Pacer::new(plan.ceiling, plan.batch), sizing));
        supply.census.cannot_ask = self.is_stream;
        if plan.takes_only_backlog {
            // Its answer also says how many messages follow.
            connection.send(self.number, &Method::Get { ticket: 0, queue: self.queue.name.to_vec(), no_ack: false });
        }
        if is_consuming && !plan.takes_only_backlog {
            supply.start(connection);
        } else {
            supply.window.barrier(connection);
        }
        (self.phase, self.opening) = (Phase::Starting(now), self.opening + 1);
        Ok(())
    }

    pub fn forget_connection(&mut self, error: &Error) {
        let is_changing = self.is_open() && self.supply.as_ref().is_some_and(|supply| supply.window.is_starting());
        self.refuses_second_consumer |= is_changing && (error.kind, error.code) == (Kind::Refused, NOT_ALLOWED);
        (self.phase, self.supply) = (Phase::Closed, None);
    }

    /// An error ends this opening, and no other channel.
    pub fn handle(&mut self, connection: &mut Connection, event: Event, plan: &Plan, now: Instant) -> Result<()> {
        let Some(supply) = &mut self.supply else {
            if matches!(event.method, Method::ChannelCloseOk {}) {
                self.phase = Phase::Closed;
            }
            return Ok(());
        };
        match event.method {
            Method::Deliver { consumer, tag, redelivered, exchange, routing_key } => {
                let mut delivery =
                    Delivery::new(self.queue.name.clone(), exchange, routing_key, redelivered, event.content);
                let consumer = supply.window.count_delivery(&consumer);
                delivery.id =
                    DeliveryId { channel: self.number, opening: self.opening, consumer, tag, stream_offset: None };
                if self.is_stream {
                    delivery.read_stream_offset();
                    self.resume_at = self.resume_at.or(delivery.id.stream_offset);
                }
                supply.arrived(delivery, now);
                supply.keep_bounds(connection, now);
            }
            Method::GetOk { tag, redelivered, exchange, routing_key, messages } => {
                let mut delivery =
                    Delivery::new(self.queue.name.clone(), exchange, routing_key, redelivered, event.content);
                delivery.id = DeliveryId { channel: self.number, opening: self.opening, tag, ..DeliveryId::default() };
                supply.arrived(delivery, now);
                self.first_backlog = Some(u64::from(messages) + 1);
            }
            Method::GetEmpty { .. } => self.first_backlog = Some(0),
            // The queue was deleted, its node was lost, or RabbitMQ 4.3's consumer timeout has passed.
            // Subscribing again tells which.
            Method::Cancel { .. } => {
                supply.stop(connection);
                connection
                    .send(self.number, &Method::ChannelClose { code: 200, reason: Vec::new(), class: 0, method: 0 });
                self.end(Phase::Closing, true, now);
                return Err(match self.queue.is_private {
                    true => Error::missing("queue", &self.queue.name),
                    false => Error::unreachable("the broker cancelled the consumer"),
                });
            }
            Method::ChannelClose { code, reason, class, method } => {
                let refusal = Error::from_broker(Kind::Refused, code, &reason);
                return self.closed(connection, refusal, (class, method), plan, now);
            }
            answer => {
                supply.answered(connection, &answer);
                if let Phase::Starting(heard) = self.phase {
                    if matches!(answer, Method::ChannelOpenOk { .. }) {
                        supply.pacer.record_round_trip(now - heard);
                    }
                    self.phase = if supply.is_quiet() { Phase::Open } else { Phase::Starting(now) };
                }
            }
        }
        Ok(())
    }

    /// Takes the broker's answer to the census's question.
    pub fn counted(&mut self, connection: &mut Connection, answer: Option<Result<Method>>) {
        let Some(supply) = &mut self.supply else { return };
        let backlog = match answer {
            // A quorum queue with no leader claims to have no messages, and no consumers either.
            Some(Ok(Method::QueueDeclareOk { messages: 0, consumers, .. }))
                if consumers > 0 || supply.window.current.is_none() =>
            {
                Backlog::Empty
            }
            Some(Ok(_)) => Backlog::Waiting,
            Some(Err(refusal)) => {
                supply.census.cannot_ask = refusal.code == 403;
                Backlog::Unknowable
            }
            None => Backlog::Unknowable,
        };
        supply.census.answered(backlog, supply.window.barrier(connection));
    }

    pub fn settle(&mut self, connection: &mut Connection, id: DeliveryId, settlement: Settlement, left: u64) {
        self.resume_at = self.resume_at.max(id.stream_offset.map(|offset| offset.saturating_add(1)));
        self.supply.iter_mut().for_each(|supply| supply.settle(connection, id, settlement, left));
    }

    fn closed(
        &mut self,
        connection: &mut Connection,
        refusal: Error,
        refused: (u16, u16),
        plan: &Plan,
        now: Instant,
    ) -> Result<()> {
        // Before 4.3 the consumer timeout closes the channel, over no method in particular.
        let is_timeout = refusal.code == PRECONDITION_FAILED && refused == (0, 0);
        let was_starting = matches!(self.phase, Phase::Starting(_));
        self.end(Phase::Closed, is_timeout, now);
        if !was_starting {
            return Err(refusal.with_kind(Kind::Unreachable));
        }
        // It was not the timeout that ended the last opening, but whatever is wrong now.
        self.overdue_opening = None;
        if refusal.code != PRECONDITION_FAILED || refused != BASIC_CONSUME || self.is_stream {
            return Err(refusal);
        }
        if plan.refuses_streams {
            return Err(Error::invalid(format!(
                "queue {} is a stream, where a retry would be appended for every reader: read it with subscribe()",
                Quoted(&self.queue.name)
            )));
        }
        self.is_stream = true;
        self.open(connection, plan, true, now)
    }

    fn end(&mut self, phase: Phase, may_be_timeout: bool, now: Instant) {
        if self.supply.take().is_some_and(|supply| supply.is_job_to_blame(now)) && may_be_timeout {
            self.overdue_opening = Some(self.opening);
        }
        self.phase = phase;
    }

    fn arguments(&self, plan: &Plan) -> Table {
        let mut arguments = plan.arguments.clone();
        if let Some(offset) = self.resume_at {
            arguments.set(STREAM_OFFSET, Value::Int(offset));
        }
        if !self.is_stream && arguments.get(CONSUMER_PRIORITY).is_none() {
            arguments.set(CONSUMER_PRIORITY, Value::Int(0));
        }
        arguments
    }
}
