//! Puts many callers' jobs on one broker connection, and sorts out the answers.
//!
//! Nothing here does I/O or reads the clock. The connection's task passes in the bytes and the time.

mod batches;
mod calls;
mod channel_numbers;
mod channel_pool;
mod job;
mod pings;
mod pooled_channel;
mod requests;
mod switchboard;
#[cfg(test)]
mod tests;

pub use job::{Caller, Job, RequestOutcome, TimeLimit};
pub use switchboard::Relay;
