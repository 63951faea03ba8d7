//! What a session needs of each route.

use std::time::Instant;

use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::outbox::{Outbox, Parcel};
use vorpal_bunny_proto::{Error, Kind, Result};

/// The handle of one message that a session has taken. Later messages have greater ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublishId(pub(crate) u64);

pub trait Link: Send {
    /// Sends waiting messages, until the broker has answered for one. Without a deadline it does only what
    /// takes no waiting.
    ///
    /// An error is an outage, after which every unfinished message is back among the waiting.
    fn advance(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()>;

    /// Makes a topology call, with no message in flight. A destructive one that was sent and not
    /// answered is unconfirmed. Any other is then an outage, after which the session makes it again.
    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method>;

    /// Makes a round trip to the broker that changes nothing, with no message in flight.
    fn probe(&mut self, deadline: Instant) -> Result<()>;

    /// Succeeds if the broker would read a message now. There is no message in flight.
    fn ping(&mut self, deadline: Instant) -> Result<()>;

    /// Publishes `request`, with no other message in flight, and waits for its reply. After an outage the session
    /// may call again, and the parcel's history says whether the broker may have the request already.
    fn request(&mut self, request: &mut Parcel<()>, deadline: Instant) -> Result<ReplyMessage>;

    /// Whether messages can be sent, and their answers fetched later, by advances that have no deadline.
    fn is_pipelined(&self) -> bool {
        false
    }

    /// Gives back memory while nothing is in flight.
    fn rest(&mut self) {}

    fn close(self: Box<Self>, deadline: Instant);
}

/// What to report of a call that was sent, and met `error` in place of its answer.
pub(super) fn unanswered(method: &Method, error: Error) -> Error {
    let is_final = error.kind == Kind::TimedOut || (error.kind == Kind::Unreachable && method.is_destructive());
    if is_final { error.unconfirmed() } else { error }
}

/// What the outcome of a call that was made as a probe says of the link. Even a refusal has come from the broker.
pub(super) fn probed(outcome: Result<Method>) -> Result<()> {
    match outcome {
        Err(error) if error.kind == Kind::Unconfirmed => Err(Error::timed_out()),
        Err(error) if error.kind != Kind::Refused => Err(error),
        _ => Ok(()),
    }
}
