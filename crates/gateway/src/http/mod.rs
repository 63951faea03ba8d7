//! The HTTP server.

mod body;
mod listeners;
mod probes;
mod request;
mod response;
mod server;

pub use listeners::listen;
pub use server::serve;
