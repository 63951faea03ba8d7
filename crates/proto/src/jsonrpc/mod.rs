//! RabbitMQ's JSON-RPC channel protocol, and what the gateway adds to it: the types that both ends use.

pub mod additions;
mod envelope;
pub mod fields;
pub mod incoming;

pub use envelope::{Announcement, Called, FACTORY, Fault, Opened, Reply, Request, TIMEOUT_HEADER, TOO_LARGE};
