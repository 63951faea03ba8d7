//! TLS, by the OpenSSL that PHP itself has loaded.

mod connector;
mod gate;
mod records;

pub use connector::Connector;
pub use gate::{Pause, pause, set_available};
pub use records::Records;
