//! One connection of a subscription, and the deliveries that have come on it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{CallChannel, Event, Method};
use vorpal_bunny_proto::message::{Table, Value};
use vorpal_bunny_proto::{Error, Kind, Result, topology};

use super::{Delivery, STREAM_OFFSET};
use crate::config::Config;
use crate::net::{Rotation, time_left};
use crate::socket::Socket;

const CONSUMING: u16 = 1;
const BINDING: u16 = 2;
const MAX_READS: usize = 256;
const CHANGE_TIMEOUT: Duration = Duration::from_millis(500);

/// Everything that a new connection has to set up again.
#[derive(Clone)]
pub struct Recipe {
    pub config: Config,
    pub queue: Vec<u8>,
    pub is_private: bool,
    pub arguments: Table,
    pub bindings: Vec<Method>,
    /// On a stream, the offset after the last message that was settled.
    pub resume_at: Option<i64>,
}

impl Recipe {
    fn consume(&self, consumer: &[u8]) -> Method {
        let mut arguments = self.arguments.clone();
        if let Some(offset) = self.resume_at {
            arguments.set(STREAM_OFFSET, Value::Int(offset));
        }
        Method::Consume {
            ticket: 0,
            queue: self.queue.clone(),
            consumer: consumer.to_vec(),
            no_local: false,
            no_ack: false,
            exclusive: false,
            nowait: false,
            arguments,
        }
    }
}

pub enum Change {
    Made,
    /// No messages are waiting for a wider prefetch.
    NotNeeded,
    /// The new consumer got nothing. With a single active consumer, cancelling the old one would
    /// hand the queue to another worker.
    NotServed,
}

pub struct Feed {
    pub socket: Socket,
    pub epoch: u64,
    pub inbox: VecDeque<Delivery>,
    /// The tag of the consumer that has not been cancelled.
    pub consumer: Option<Vec<u8>>,
    consumers_started: u64,
    /// The answer to [`Feed::count_ready`].
    ready: Option<u32>,
    binder: CallChannel,
}

impl Feed {
    pub fn open(recipe: &Recipe, prefetch: u16, epoch: u64, rotation: &mut Rotation) -> Result<Self> {
        let deadline = Instant::now() + recipe.config.call_timeout;
        let socket = Socket::open(&recipe.config, recipe.config.heartbeat, rotation, deadline)?;
        let mut feed = Self {
            socket,
            epoch,
            inbox: VecDeque::new(),
            consumer: None,
            consumers_started: 0,
            ready: None,
            binder: CallChannel::new(BINDING),
        };
        let declaration = recipe.is_private.then(|| topology::declare_private_queue(&recipe.queue)).transpose()?;
        let start = feed.new_consumer(recipe, prefetch);
        let mut caller = CallChannel::new(CONSUMING);
        for method in declaration.iter().chain(&recipe.bindings).chain(&start) {
            if let Err(refusal) = feed.socket.call(&mut caller, method, deadline, drop)? {
                feed.socket.close(deadline);
                return Err(refusal);
            }
        }
        feed.handle_events(recipe)?;
        Ok(feed)
    }

    /// Takes in what has arrived, until it holds `enough` deliveries, and keeps the heartbeats going.
    /// An error ends this connection.
    pub fn pump(&mut self, recipe: &Recipe, enough: usize) -> Result<()> {
        // A large message takes many reads. The bound is for a peer that never stops talking.
        for _ in 0..MAX_READS {
            let has_read = self.socket.read()?;
            self.handle_events(recipe)?;
            if !has_read || self.inbox.len() >= enough {
                break;
            }
        }
        self.socket.connection.keep_alive(Instant::now())?;
        self.socket.write();
        Ok(())
    }

    /// Prefetch is fixed when a consumer starts, so changing it takes a new one. The caller holds one
    /// delivery of the current consumer, and the inbox the rest.
    ///
    /// A quorum queue takes back, reorders and counts as redelivered whatever is on its way to a
    /// consumer that is cancelled. So this waits until the old one is full or the queue is empty.
    pub fn change_prefetch(&mut self, recipe: &Recipe, from: u16, to: u16) -> Result<Change> {
        let (deadline, is_widening) = (Instant::now() + CHANGE_TIMEOUT, to > from);
        let is_full = |feed: &Self| feed.inbox.len() + 1 >= from.into();
        let has_backlog = self.count_ready(recipe, deadline)?.is_some_and(|ready| ready > 0);
        if is_widening && !(has_backlog && self.wait_until(recipe, deadline, is_full)?) {
            return Ok(Change::NotNeeded);
        }
        while !is_full(self) && self.count_ready(recipe, deadline)?.is_some_and(|ready| ready > 0) {}
        // The new one starts first, or an auto-delete queue would go.
        let (old, held) = (self.consumer.take(), self.inbox.len());
        self.new_consumer(recipe, to).iter().for_each(|method| self.send(method));
        if is_widening && !self.wait_until(recipe, deadline, |feed| feed.inbox.len() > held)? {
            self.cancel();
            self.consumer = old;
            return Ok(Change::NotServed);
        }
        old.into_iter().for_each(|consumer| self.send(&Method::Cancel { consumer, nowait: false }));
        Ok(Change::Made)
    }

    fn count_ready(&mut self, recipe: &Recipe, deadline: Instant) -> Result<Option<u32>> {
        self.ready = None;
        self.send(&topology::inspect_queue(&recipe.queue)?);
        self.wait_until(recipe, deadline, |feed| feed.ready.is_some())?;
        Ok(self.ready)
    }

    /// Returns whether it came true in time.
    fn wait_until(&mut self, recipe: &Recipe, deadline: Instant, condition: impl Fn(&Self) -> bool) -> Result<bool> {
        while !condition(self) && Instant::now() < deadline {
            let is_written = self.socket.write();
            self.socket.stream.wait(!is_written, time_left(deadline));
            self.pump(recipe, 1)?;
        }
        Ok(condition(self))
    }

    pub fn cancel(&mut self) {
        if let Some(consumer) = self.consumer.take() {
            self.send(&Method::Cancel { consumer, nowait: false });
        }
    }

    pub fn send(&mut self, method: &Method) {
        self.socket.connection.send(CONSUMING, method);
    }

    /// The outer error ends this connection.
    pub fn bind(&mut self, recipe: &Recipe, binding: &Method, deadline: Instant) -> Result<Result<()>> {
        let mut events = Vec::new();
        let answer = self.socket.call(&mut self.binder, binding, deadline, |event| events.push(event))?;
        events.into_iter().try_for_each(|event| self.handle(recipe, event))?;
        self.handle_events(recipe)?;
        Ok(answer.map(drop))
    }

    fn new_consumer(&mut self, recipe: &Recipe, prefetch: u16) -> [Method; 2] {
        self.consumers_started += 1;
        let consumer = self.consumer.insert(format!("vorpal-{}", self.consumers_started).into());
        [Method::Qos { prefetch_size: 0, prefetch, global: false }, recipe.consume(consumer)]
    }

    fn handle_events(&mut self, recipe: &Recipe) -> Result<()> {
        while let Some(event) = self.socket.next_event().map_err(|error| error.with_kind(Kind::Unreachable))? {
            self.handle(recipe, event)?;
        }
        Ok(())
    }

    /// A cancel means a deleted queue or a lost node. Subscribing again tells which.
    fn handle(&mut self, recipe: &Recipe, event: Event) -> Result<()> {
        match &event.method {
            Method::Cancel { .. } if recipe.is_private => return Err(Error::missing("queue", &recipe.queue)),
            Method::Cancel { .. } => return Err(Error::unreachable("the broker cancelled the consumer")),
            Method::ChannelClose { code, reason, .. } => {
                return Err(Error::from_broker(Kind::Unreachable, *code, reason));
            }
            Method::QueueDeclareOk { messages, .. } => self.ready = Some(*messages),
            _ => self.inbox.extend(Delivery::from_event(event, self.epoch)),
        }
        Ok(())
    }
}
