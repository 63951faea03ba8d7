//! The HTTP server.

mod request;
mod server;

pub use server::{listen, serve};
