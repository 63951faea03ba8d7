//! Everything in VorpalBunny that needs no PHP.
//!
//! ```text
//! registry ─ session ─ link ─┬─ jsonrpc ─┬─ net
//!               │            └─ amqp ────┘
//!            consume ───────────┘
//! ```
//!
//! [`session`] decides when to reconnect and resend; the protocols below it only report what
//! happened. The state machines in [`amqp`] know no sockets, so the gateway drives the same ones.
//! There is no async runtime here, and no AMQP beyond what RabbitMQ speaks.

#![forbid(unsafe_code)]

pub mod amqp;
pub mod config;
pub mod consume;
pub mod error;
pub mod jsonrpc;
mod link;
pub mod message;
pub mod net;
pub mod outbox;
pub mod registry;
pub mod session;
pub mod topology;
pub mod wire;

pub use error::{Error, Kind, Quoted, Result};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// 128 random bits in hexadecimal.
pub fn random_token() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
