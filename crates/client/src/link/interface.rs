//! What a session needs of each route.

use std::time::Instant;

use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::outbox::Outbox;

/// The handle of one message that a session has taken. Later messages have greater ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublishId(pub(crate) u64);

pub trait Link: Send {
    /// Sends waiting messages, until the broker has answered for one. Without a deadline it does only what
    /// takes no waiting.
    ///
    /// An error is an outage, after which every unfinished message is back among the waiting.
    fn advance(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()>;

    /// Makes a topology call, with no message in flight.
    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method>;

    /// Waits until an advance with no deadline may have something to do, and gives up on nothing.
    /// Returns false at the deadline, or at once where the route cannot wait so.
    fn linger(&self, _deadline: Instant) -> bool {
        false
    }

    /// Gives back memory while nothing is in flight.
    fn rest(&mut self) {}

    fn close(self: Box<Self>, deadline: Instant);
}
