//! The connections to the broker: one for each login, which all sessions of that login share.

mod handle;
mod registry;
mod state;
mod task;

pub use handle::{Publishing, Upstream};
pub use registry::Upstreams;
