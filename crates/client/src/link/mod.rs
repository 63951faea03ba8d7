//! The three ways to reach a broker, behind one interface. A link reports what happened and never
//! reconnects to recover: that is the session's job.

mod amqp;
mod gateway;
mod interface;
mod ladder;
mod plugin;
mod route;
mod side_channels;

pub use interface::{Link, PublishId};
pub use route::{open, resolved};
