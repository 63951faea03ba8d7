//! VorpalBunny's protocols and rules: bytes and time go in, bytes and events come out.
//!
//! Nothing here opens a socket, starts a thread or reads a clock. The extension drives these state machines with
//! blocking calls, the gateway drives them from its event loop, and a test drives them with no waiting at all.
//! AMQP 1.0, transactions, and the parts of AMQP 0-9-1 that RabbitMQ ignores are out of scope.
//!
//! # The states of a published message
//!
//! ```text
//!                    ┌───────── its channel or connection ended: it is put back, ─────────┐
//!                    │          and its History says whether it may have arrived           │
//!                    ▼                                                                     │
//! Message::new ─▶ waiting ─────────── ConfirmChannel::send ───────────▶ in flight ─────────┘
//!                    │                                                     │
//!                    │ Outbox::give_up                                     │ ConfirmChannel::handle
//!                    ▼                                                     ▼
//!                 finished: not sent, or unconfirmed        finished: confirmed, returned, nacked or refused
//! ```
//!
//! # One confirmed publish
//!
//! ```
//! use std::time::Instant;
//!
//! use vorpal_bunny_proto::amqp::{Accepted, ConfirmChannel, Connection, Login, Method};
//! use vorpal_bunny_proto::message::{Message, Properties};
//! use vorpal_bunny_proto::outbox::Outbox;
//!
//! let now = Instant::now();
//! let mut connection = Connection::new(Login::plain("guest", "guest", "/"), 0, now);
//! let (mut channel, mut accepted, mut outbox) = (ConfirmChannel::new(1), Accepted::default(), Outbox::default());
//!
//! // A driver would now pass bytes both ways until `connection.is_open()`. Then it hands over a message,
//! // under an id of its own choice.
//! outbox.push(Message::new(b"", b"jobs", true, &mut Properties::default(), b"Hello")?, 7);
//! channel.send(&mut connection, &mut outbox, &accepted);
//! let mut written = Vec::new();
//! connection.transmit(|parts| std::io::Write::write_vectored(&mut written, parts).unwrap());
//! assert!(written.windows(5).any(|bytes| bytes == b"Hello"));
//!
//! // The broker answers with one frame on channel 1: basic.ack for its first message.
//! let mut answer = vec![1, 0, 1, 0, 0, 0, 13];
//! Method::Ack { tag: 1, multiple: false }.encode(&mut answer);
//! answer.push(0xCE);
//! connection.receive(now, |buffer| Ok(std::io::Read::read(&mut &answer[..], buffer)?))?;
//! while let Some(event) = connection.next_event()? {
//!     channel.handle(event, &mut outbox, &mut accepted);
//! }
//! let (parcel, outcome) = outbox.finished.remove(0);
//! assert_eq!((parcel.id, outcome), (7, Ok(())));
//! # Ok::<(), vorpal_bunny_proto::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod amqp;
mod arguments;
pub mod backoff;
pub mod consume;
pub mod delay;
pub mod error;
pub mod jsonrpc;
pub mod message;
pub mod outbox;
pub mod retry;
pub mod topic;
pub mod topology;
pub mod wire;

pub use error::{Error, Kind, Printable, Quoted, Result};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
