//! Where the broker is and how to log in, from a constructor's arguments.

mod access;
mod address;
mod arguments;
mod build;
mod options;
mod password;
mod token;

pub use access::{AMQP_PORT, AMQPS_PORT, Access, GATEWAY_PORT, Host, RPC_PREFIX, Route, Secret, Tls};
pub use arguments::{Arguments, option_name};
pub use build::Config;
pub use password::Password;
pub use token::Token;
