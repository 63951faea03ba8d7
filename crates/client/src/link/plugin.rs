//! Through RabbitMQ's own JSON-RPC plugin.
//!
//! Its `cast` answers before the broker has looked, so only a commit proves anything. A failed call
//! ends the session without saying why, so causes are found by asking again on a new one.

use std::collections::HashSet;
use std::time::Instant;

use serde::Serialize;
use serde::de::IgnoredAny;
use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::jsonrpc::fields::{self, beyond_the_plugin};
use vorpal_bunny_proto::jsonrpc::{Called, Fault};
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::{History, Outbox, Parcel};
use vorpal_bunny_proto::{Error, Kind, Result, topology};

use super::interface::{Link, PublishId, unanswered};
use crate::config::Config;
use crate::http::Service;

/// Its web server takes 8,000,000 bytes, envelope included.
const MAX_PARAMS: usize = 7_999_000;
const MAX_BATCH: usize = 50;
const MAX_KNOWN_QUEUES: usize = 1024;

pub struct PluginLink {
    service: Service,
    config: Config,
    /// False once a failed call has ended the plugin's session.
    is_open: bool,
    known_queues: HashSet<Vec<u8>>,
}

/// Why a call gave no result.
enum Failed {
    /// The channel had been closed before the plugin could report why.
    ChannelClosed,
    /// An internal error, after which the call may have taken effect.
    Obscurely,
    Outage {
        error: Error,
        was_sent: bool,
    },
}

impl From<Error> for Failed {
    fn from(error: Error) -> Self {
        Self::Outage { error, was_sent: false }
    }
}

impl PluginLink {
    pub fn new(service: Service, config: &Config, deadline: Instant) -> Result<Self> {
        let mut link = Self { service, config: config.clone(), is_open: false, known_queues: HashSet::new() };
        link.select_transactions(deadline)?;
        Ok(link)
    }

    fn select_transactions(&mut self, deadline: Instant) -> Result<()> {
        self.is_open = true;
        self.invoke(&Method::TxSelect {}, deadline).map(drop).map_err(|failed| match failed {
            Failed::Outage { error, .. } => error,
            _ => Error::unreachable("the JSON-RPC plugin refused tx.select"),
        })
    }

    fn post<T: serde::de::DeserializeOwned>(
        &mut self,
        procedure: &str,
        params: impl Serialize,
        deadline: Instant,
    ) -> std::result::Result<T, Failed> {
        if !self.is_open {
            self.known_queues.clear();
            self.service.open(&self.config, deadline)?;
            self.select_transactions(deadline)?;
        }
        let answer = self.service.call(procedure, params, deadline);
        answer.map_err(|error| Failed::Outage { error, was_sent: self.service.was_sent() })?.map_err(|fault| {
            self.is_open = false;
            classify(&fault)
        })
    }

    fn invoke(&mut self, method: &Method, deadline: Instant) -> std::result::Result<Method, Failed> {
        let called: Called = self.post("call", (method.label(), fields::write_arguments(method)?), deadline)?;
        fields::read_method(&called.method, &called.args).ok_or(Failed::Obscurely)
    }

    fn exists(&mut self, inspection: Result<Method>, deadline: Instant) -> Result<bool> {
        let Ok(inspection) = inspection else { return Ok(false) };
        match self.invoke(&inspection, deadline) {
            Err(Failed::Outage { error, .. }) => Err(error),
            answer => Ok(answer.is_ok()),
        }
    }

    /// Returns never reach us, but through the default exchange the route can be checked.
    fn is_routable(&mut self, message: &Message, deadline: Instant) -> Result<bool> {
        let queue = message.routing_key();
        if !self.needs_route_check(message) {
            return Ok(true);
        }
        let exists = self.exists(topology::inspect_queue(queue), deadline)?;
        if exists {
            if self.known_queues.len() >= MAX_KNOWN_QUEUES {
                self.known_queues.clear();
            }
            self.known_queues.insert(queue.to_vec());
        }
        Ok(exists)
    }

    fn needs_route_check(&self, message: &Message) -> bool {
        let queue = message.routing_key();
        message.is_mandatory() && message.exchange().is_empty() && !self.known_queues.contains(queue)
    }

    /// Casts the first waiting message, and those behind it that can share its commit.
    fn cast_batch(
        &mut self,
        outbox: &mut Outbox<PublishId>,
        batch: &mut Vec<Parcel<PublishId>>,
        deadline: Instant,
    ) -> std::result::Result<(), Failed> {
        let started = Instant::now();
        while let Some(parcel) = outbox.waiting.pop_front_if(|next| {
            batch.first().is_none_or(|first| {
                first.message.exchange() == next.message.exchange()
                    && first.history.max(next.history) == History::Unsent
                    && !self.needs_route_check(&next.message)
                    && batch.len() < MAX_BATCH
                    && started.elapsed() < deadline.saturating_duration_since(started) / 4
            })
        }) {
            match cast_params(&parcel.message) {
                Err(error) => outbox.finish(parcel, Err(error)),
                Ok(params) => {
                    let routable = self.is_routable(&parcel.message, deadline);
                    if routable == Ok(false) {
                        let error = Error::unroutable(b"", parcel.message.routing_key());
                        outbox.finish(parcel, Err(error));
                        return Ok(());
                    }
                    batch.push(parcel);
                    routable?;
                    self.post::<IgnoredAny>("cast", params, deadline)?;
                }
            }
        }
        Ok(())
    }

    /// The missing exchange or queue that explains a failed call, if there is one.
    fn find_missing(&mut self, exchanges: &[&[u8]], queue: Option<&[u8]>, deadline: Instant) -> Result<Option<Error>> {
        let exchanges = exchanges
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| ("exchange", *name, topology::inspect_exchange(name)));
        for (what, name, inspection) in
            exchanges.chain(queue.map(|name| ("queue", name, topology::inspect_queue(name))))
        {
            if !self.exists(inspection, deadline)? {
                return Ok(Some(Error::missing(what, name)));
            }
        }
        Ok(None)
    }
}

impl Link for PluginLink {
    fn advance(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()> {
        let Some(deadline) = deadline.filter(|_| outbox.finished.is_empty()) else { return Ok(()) };
        let mut batch = Vec::new();
        let committed = match self.cast_batch(outbox, &mut batch, deadline) {
            Ok(()) if batch.is_empty() => return Ok(()),
            Ok(()) => self.invoke(&Method::TxCommit {}, deadline),
            // Without a commit nothing arrives.
            Err(Failed::Outage { error, .. }) => Err(error.into()),
            Err(_) => Err(Failed::ChannelClosed),
        };
        let outcome = match committed {
            Ok(Method::TxCommitOk {}) => Ok(()),
            Err(Failed::Outage { error, was_sent }) => {
                outbox.put_back(batch.into_iter(), if was_sent { History::Unanswered } else { History::Unsent });
                return Err(error);
            }
            failed => Err(match (self.find_missing(&[batch[0].message.exchange()], None, deadline), failed) {
                (Ok(Some(missing)), _) => missing,
                (Ok(None), Err(Failed::ChannelClosed)) if batch.len() == 1 => refused_without_reason(),
                (found, Err(Failed::ChannelClosed)) => {
                    outbox.put_back(batch.into_iter(), if found.is_ok() { History::Suspect } else { History::Unsent });
                    return found.map(drop);
                }
                _ => Error::unreachable("the JSON-RPC plugin failed during the commit").unconfirmed(),
            }),
        };
        batch.into_iter().for_each(|parcel| outbox.finish(parcel, outcome.clone()));
        Ok(())
    }

    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method> {
        if matches!(method, Method::QueueDelete { .. }) {
            self.known_queues.clear();
        }
        match self.invoke(method, deadline) {
            Ok(reply) => return Ok(reply),
            Err(Failed::Outage { error, was_sent: true }) => return Err(unanswered(method, error)),
            Err(Failed::Outage { error, .. }) => return Err(error),
            Err(Failed::ChannelClosed | Failed::Obscurely) => {}
        }
        let missing = match method {
            Method::QueueDeclare { queue, passive: true, .. } => Some(Error::missing("queue", queue)),
            Method::QueuePurge { queue, .. } => self.find_missing(&[], Some(queue), deadline)?,
            Method::QueueBind { target, source, .. } => self.find_missing(&[source], Some(target), deadline)?,
            Method::ExchangeBind { target, source, .. } => self.find_missing(&[source, target], None, deadline)?,
            _ => None,
        };
        Err(missing.unwrap_or_else(refused_without_reason))
    }

    fn probe(&mut self, deadline: Instant) -> Result<()> {
        match self.invoke(&Method::TxSelect {}, deadline) {
            Ok(_) => Ok(()),
            Err(Failed::Outage { error, .. }) => Err(error),
            Err(_) => Err(Error::unreachable("the JSON-RPC plugin has lost its channel")),
        }
    }

    /// The plugin runs inside the broker, and is told of no alarm.
    fn ping(&mut self, deadline: Instant) -> Result<()> {
        self.probe(deadline)
    }

    fn request(&mut self, _: &mut Parcel<()>, _: Instant) -> Result<ReplyMessage> {
        Err(beyond_the_plugin("a request and its reply"))
    }

    fn close(mut self: Box<Self>, deadline: Instant) {
        if self.is_open {
            self.service.close(deadline);
        }
    }
}

fn cast_params(message: &Message) -> Result<Box<serde_json::value::RawValue>> {
    let too_large = || beyond_the_plugin("a request larger than 8 MB");
    if message.delayed().is_some() {
        return Err(beyond_the_plugin("a delay"));
    }
    if message.body().len() > MAX_PARAMS {
        return Err(too_large());
    }
    let (exchange, routing_key) =
        (fields::utf8("an exchange name", message.exchange())?, fields::utf8("a routing key", message.routing_key())?);
    let arguments = (0, exchange, routing_key, message.is_mandatory(), false);
    let params = (
        "basic.publish",
        arguments,
        fields::utf8("a body", message.body())?,
        fields::write_properties(message.properties())?,
    );
    serde_json::value::to_raw_value(&params)
        .ok()
        .filter(|params| params.get().len() <= MAX_PARAMS)
        .ok_or_else(too_large)
}

/// Reads only the start of the plugin's text, since the rest quotes the request.
fn classify(fault: &Fault) -> Failed {
    let reason = fault.error.as_str().unwrap_or_default().trim_start_matches(['{', ' ', '\n']);
    if fault.is_session_gone() {
        Error::unreachable("the JSON-RPC session has expired").into()
    } else if reason.starts_with("timeout,") {
        Failed::Outage { error: Error::timed_out(), was_sent: true }
    } else if reason.starts_with("noproc,") {
        Failed::ChannelClosed
    } else {
        Failed::Obscurely
    }
}

fn refused_without_reason() -> Error {
    let message = "the broker refused it, and the JSON-RPC plugin does not say why: see the broker's log";
    Error::new(Kind::Refused, message).with_code(500)
}
