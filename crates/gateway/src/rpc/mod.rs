//! The JSON-RPC services.

mod context;
mod factory;
mod procedures;
mod topology;

pub use context::Context;
pub use procedures::{encode_reply, respond};
