//! The connections to the broker: one for each login, which all sessions of that login share.

mod dial;
mod greeting;
mod handle;
mod reconnect;
mod registry;
mod state;
mod task;

pub use handle::{Publishing, Upstream};
pub use registry::Upstreams;
