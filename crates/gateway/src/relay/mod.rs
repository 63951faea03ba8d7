//! Puts many callers' jobs on one broker connection, and sorts out the answers.
//!
//! Nothing here does I/O or reads the clock. The connection's task passes in the bytes and the time.

mod calls;
mod channels;
mod job;
mod switchboard;

pub use job::{Call, Job};
pub use switchboard::Relay;
