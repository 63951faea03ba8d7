//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! A [`Connection`] takes bytes and time in, and gives bytes and [`Event`]s out. A [`ConfirmChannel`] publishes on
//! one of its channels, and a [`CallChannel`] makes requests on another.

mod accepted;
mod call_channel;
mod checkpoints;
mod confirm_channel;
mod connection;
mod frame;
mod handshake;
mod method;

pub use accepted::Accepted;
pub use call_channel::CallChannel;
pub use confirm_channel::ConfirmChannel;
pub use connection::{Connection, Content, Event};
pub use handshake::{Login, wrong_protocol};
pub use method::{FieldReader, FieldWriter, Method};
