//! Connections, with or without TLS.

mod deadline;
mod dial;
mod environment;
mod listener;
mod stream;
mod threads;
pub mod tls;

pub use deadline::{CLOSE_TIMEOUT, time_left};
pub use dial::{Endpoint, Rotation, check_tls_files};
pub use environment::{Turn, changing_environment, reading_environment};
pub use stream::Stream;
pub use threads::spawn_without_signals;
