//! What a session needs of each route.

use std::time::Instant;

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::outbox::Outbox;
use vorpal_bunny_proto::{Error, Result};

/// Tells a session's messages apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ticket {
    /// Who deferred it, or 0 for a message that its publisher is waiting for.
    pub owner: u64,
    /// Its position among its owner's messages since their last flush.
    pub index: u64,
    /// Its position among all deferred messages, whatever their session.
    pub serial: u64,
    /// Which of several running handlers deferred it, or 0.
    pub handler: u64,
}

pub trait Link: Send {
    /// Sends waiting messages, until the broker has answered for one. Without a deadline it does only what
    /// takes no waiting.
    ///
    /// An error is an outage, after which every unsettled message is back among the waiting.
    fn advance(&mut self, outbox: &mut Outbox<Ticket>, deadline: Option<Instant>) -> Result<()>;

    /// Makes a topology call, with no message in flight.
    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method>;

    /// Waits until an advance with no deadline may have something to do, and gives up on nothing.
    /// Returns false at the deadline, or at once where the route cannot wait so.
    fn linger(&self, _deadline: Instant) -> bool {
        false
    }

    fn blocked(&self) -> Option<&Error> {
        None
    }

    /// Gives back memory while nothing is in flight.
    fn rest(&mut self) {}

    fn close(self: Box<Self>, deadline: Instant);
}
