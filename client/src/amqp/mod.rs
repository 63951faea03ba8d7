//! AMQP 0-9-1 as RabbitMQ speaks it.
//!
//! [`Connection`] takes bytes and time in, and gives bytes and [`Event`]s out. A [`Lane`] (confirmed
//! publishing) or a [`Caller`] (requests and replies) runs one channel on it. Only [`Socket`] does I/O.

mod caller;
mod connection;
mod frame;
mod handshake;
mod lane;
mod method;
mod probes;
mod proven;
mod socket;

pub use caller::Caller;
pub use connection::{Connection, Content, Event};
pub use frame::{CONTENT_HEADER_OVERHEAD, FRAME_MAX};
pub use lane::Lane;
pub use method::{FieldReader, FieldWriter, Method};
pub use proven::Proven;
pub use socket::Socket;
