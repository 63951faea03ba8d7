//! One connection of a subscription, and the deliveries that have come on it.

use std::collections::VecDeque;
use std::time::Instant;

use super::Delivery;
use crate::amqp::{Caller, Event, Method, Socket};
use crate::config::Config;
use crate::message::Table;
use crate::net::Rotation;
use crate::{Error, Kind, Result, topology};

const CONSUMING: u16 = 1;
const BINDING: u16 = 2;

/// Everything that a new connection has to set up again.
#[derive(Clone)]
pub struct Recipe {
    pub config: Config,
    pub queue: Vec<u8>,
    pub is_private: bool,
    pub arguments: Table,
    pub bindings: Vec<Method>,
}

impl Recipe {
    fn consume(&self, consumer: &[u8]) -> Method {
        Method::Consume {
            ticket: 0,
            queue: self.queue.clone(),
            consumer: consumer.to_vec(),
            no_local: false,
            no_ack: false,
            exclusive: false,
            nowait: false,
            arguments: self.arguments.clone(),
        }
    }
}

pub struct Feed {
    pub socket: Socket,
    pub epoch: u64,
    pub inbox: VecDeque<Delivery>,
    /// The tag of the consumer that has not been cancelled.
    pub consumer: Option<Vec<u8>>,
    consumers_started: u64,
    binder: Caller,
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
            binder: Caller::new(BINDING),
        };
        let declaration = recipe.is_private.then(|| topology::declare_private_queue(&recipe.queue)).transpose()?;
        let start = feed.new_consumer(recipe, prefetch);
        let mut caller = Caller::new(CONSUMING);
        for method in declaration.iter().chain(&recipe.bindings).chain(&start) {
            if let Err(refusal) = feed.socket.call(&mut caller, method, deadline, drop)? {
                feed.socket.close(deadline);
                return Err(refusal);
            }
        }
        Ok(feed)
    }

    /// Takes in what has arrived, and keeps the heartbeats going. An error ends this connection.
    pub fn pump(&mut self, recipe: &Recipe) -> Result<()> {
        self.handle_events(recipe)?;
        self.socket.read()?;
        self.handle_events(recipe)?;
        self.socket.connection.keep_alive(Instant::now())?;
        self.socket.write();
        Ok(())
    }

    /// Prefetch is fixed when a consumer starts. The new one starts first, or an auto-delete queue would go.
    pub fn change_prefetch(&mut self, recipe: &Recipe, prefetch: u16) {
        let old = self.consumer.take();
        self.new_consumer(recipe, prefetch).iter().for_each(|method| self.send(method));
        old.into_iter().for_each(|consumer| self.send(&Method::Cancel { consumer, nowait: false }));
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
            _ => self.inbox.extend(Delivery::from_event(event, self.epoch)),
        }
        Ok(())
    }
}
