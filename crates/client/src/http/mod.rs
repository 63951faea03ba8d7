//! The client's end of JSON-RPC over HTTP.

mod service;
mod transport;

pub use service::{Answer, Service};
pub use transport::SPEAKS_AMQP;
