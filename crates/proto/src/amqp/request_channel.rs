//! One request at a time on one channel, over RabbitMQ's direct reply-to.
//!
//! The broker makes up a new reply address each time that the channel starts to consume, and drops what is sent to
//! an old one. Every request therefore starts a new consumer, in the same write as its message. So a late or a second
//! reply cannot reach a later request, whether or not the responder repeats the correlation id.

use std::time::Duration;

use super::connection::{Connection, Event};
use super::method::Method;
use super::request::{ReplyMessage, hastened};
use crate::message::{DIRECT_REPLY_TO, Message, Table};
use crate::{Error, Kind, Quoted, Result};

/// A request that is also routed to a stuck queue gets its reply and never its confirm. The channel is replaced
/// before so many of those make the broker stop reading the connection.
const MAX_UNCONFIRMED: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Closed,
    Open,
    /// It has to be replaced before the next request.
    Spoilt,
    Closing,
}

pub struct RequestChannel {
    number: u16,
    state: State,
    /// That of the latest request. It is also the name of that request's consumer.
    last_tag: u64,
    confirmed_tag: u64,
    is_consuming: bool,
    /// The request whose reply is awaited.
    current: Option<Message>,
}

impl RequestChannel {
    pub fn new(number: u16) -> Self {
        Self { number, state: State::Closed, last_tag: 0, confirmed_tag: 0, is_consuming: false, current: None }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// Whether the broker has confirmed the latest request.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed_tag == self.last_tag
    }

    /// Returns whether a request may be sent now. If the channel first has to be replaced, this starts that.
    pub fn make_ready(&mut self, connection: &mut Connection) -> bool {
        if self.state == State::Spoilt {
            self.close(connection);
        }
        self.current.is_none() && self.state != State::Closing
    }

    /// `request` has been through [`prepare_request`](super::request::prepare_request), and the channel is ready.
    pub fn send(&mut self, connection: &mut Connection, request: &Message, time_left: Duration) -> Result<()> {
        if self.state == State::Closed {
            connection.open_channel(self.number);
            connection.send(self.number, &Method::ConfirmSelect { nowait: true });
            self.state = State::Open;
        }
        self.stop_consuming(connection);
        self.last_tag += 1;
        let consume = Method::Consume {
            ticket: 0,
            queue: DIRECT_REPLY_TO.into(),
            consumer: self.consumer(),
            no_local: false,
            no_ack: true,
            exclusive: false,
            nowait: true,
            arguments: Table::default(),
        };
        connection.send(self.number, &consume);
        self.is_consuming = true;
        let request = hastened(request, time_left).unwrap_or_else(|| request.clone());
        // The broker would number the next message differently from us.
        connection.publish(self.number, &request).inspect_err(|_| self.state = State::Spoilt)?;
        self.current = Some(request);
        Ok(())
    }

    /// Gives the outcome of the request, if this event of its channel is that.
    pub fn handle(&mut self, event: Event) -> Option<Result<ReplyMessage>> {
        let refusal: fn(&[u8], &[u8]) -> Error = match event.method {
            Method::ChannelCloseOk {} if self.state == State::Closing => {
                *self = Self::new(self.number);
                return None;
            }
            _ if self.state == State::Closing => return None,
            Method::ChannelClose { code, reason, .. } => {
                std::mem::replace(self, Self::new(self.number)).current?;
                return Some(Err(Error::from_broker(Kind::Refused, code, &reason)));
            }
            Method::Deliver { consumer, exchange, routing_key, .. } if consumer == self.consumer() => {
                self.current.take()?;
                if self.last_tag - self.confirmed_tag > MAX_UNCONFIRMED {
                    self.state = State::Spoilt;
                }
                return Some(Ok(ReplyMessage { exchange, routing_key, content: event.content }));
            }
            Method::Ack { tag, .. } => {
                self.confirmed_tag = self.confirmed_tag.max(tag.min(self.last_tag));
                return None;
            }
            Method::Nack { tag, .. } => {
                // On RabbitMQ 3.10, a channel that first used a quorum queue between two leaders is nacked for good.
                self.state = State::Spoilt;
                (tag == self.last_tag).then_some(Error::nack)?
            }
            Method::Return { .. } => Error::unroutable,
            _ => return None,
        };
        self.current.take().map(|request| Err(refusal(request.exchange(), request.routing_key())))
    }

    /// Stops waiting for the reply because of `cause`, and gives what to report. That is `cause` itself where the
    /// broker has not confirmed the request.
    pub fn give_up(&mut self, cause: Error) -> Error {
        let request = self.current.take().filter(|_| self.is_confirmed());
        let Some(request) = request else {
            // It may yet be returned or refused, and the next request would take that for its own.
            self.state = State::Spoilt;
            return cause;
        };
        let (exchange, key) = (Quoted(request.exchange()), Quoted(request.routing_key()));
        let reason = match cause.kind {
            Kind::TimedOut => "none came in time".into(),
            _ => cause.message,
        };
        Error::new(
            Kind::NoReply,
            format!("no reply to the request to exchange {exchange} with routing key {key}: {reason}"),
        )
    }

    /// Makes the broker drop late replies, which would otherwise pile up in an idle connection.
    pub fn stop_consuming(&mut self, connection: &mut Connection) {
        if std::mem::take(&mut self.is_consuming) {
            connection.send(self.number, &Method::Cancel { consumer: self.consumer(), nowait: true });
        }
    }

    /// Does nothing during a request. The next one opens the channel again.
    pub fn close(&mut self, connection: &mut Connection) {
        if self.current.is_none() && matches!(self.state, State::Open | State::Spoilt) {
            connection.close_channel(self.number);
            (self.state, self.is_consuming) = (State::Closing, false);
        }
    }

    fn consumer(&self) -> Vec<u8> {
        self.last_tag.to_string().into()
    }
}
