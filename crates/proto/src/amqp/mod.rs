//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! A [`Connection`] takes bytes and time in, and gives bytes and [`Event`]s out. A [`ConfirmChannel`] publishes on
//! one of its channels, and a [`CallChannel`] declares and deletes on another. A [`RequestChannel`] publishes a
//! message and waits for its reply, and a [`PingChannel`] finds out whether a message would be read.

mod accepted;
mod call_channel;
mod checkpoints;
mod confirm_channel;
mod connection;
mod frame;
mod handshake;
mod method;
mod ping_channel;
mod request;
mod request_channel;

pub use accepted::Accepted;
pub use call_channel::CallChannel;
pub use confirm_channel::ConfirmChannel;
pub use connection::{Connection, Content, Event};
pub use handshake::{Login, wrong_protocol};
pub use method::{FieldReader, FieldWriter, Method};
pub use ping_channel::PingChannel;
pub use request::{ReplyMessage, prepare_request, request_timeout};
pub use request_channel::RequestChannel;
