//! Receiving from any number of queues on one connection.
//!
//! ```text
//! Receiver ─┬─ QueueChannel ─ Supply ─┬─ Window   the broker's side: consumers and their prefetch
//!           │  for each queue         ├─ Inbox    what has arrived and is not yet handed out
//!           │                         ├─ Pacer    how much to prefetch, which a Resize brings about
//!           │                         └─ Census   whether more is on its way
//!           ├─ Fetcher   one message at a time, with no consumer
//!           ├─ Mover     publishes a copy, after which the original is acked
//!           └─ Calls     binds, declares and counts
//! ```
//!
//! Where a failed message goes is no business of this module: see [`crate::retry`].

mod calls;
mod census;
mod delivery;
mod fetcher;
mod inbox;
mod mover;
mod outage;
mod pacer;
mod plan;
mod queue_channel;
mod receiver;
mod resize;
mod supply;
mod turn;
mod unflushed;
mod window;

pub use calls::JobId;
pub use delivery::{Delivery, DeliveryId, STREAM_OFFSET, Settlement};
pub use mover::{Move, Moved};
pub use outage::Outage;
pub use plan::{Plan, QueuePlan};
pub use receiver::{Answer, Receiver};
pub use supply::Availability;
