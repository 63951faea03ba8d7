//! Where a delivery goes when it is not simply acked: retries, dead letters, and returns that must not use up a
//! delivery limit. These rules serve every way of receiving. The queues and headers in them are a stored format.

mod envelope;
mod failure_record;
mod headers;
mod policy;
pub mod queues;

pub use envelope::{Envelope, Reason, Sender};
pub use failure_record::FailureRecord;
pub use policy::{CRASH_LIMIT, Disposal, Fate, Policy, delay_in_milliseconds};
