//! Where the broker is and how to log in, from a constructor's arguments.

mod access;
mod address;
mod arguments;
mod build;
mod options;

pub use access::{AMQP_PORT, Access, GATEWAY_PORT, Host, RPC_PREFIX, Route, Secret, Tls};
pub use arguments::Arguments;
pub use build::Config;
