//! A caller's way to its queues, however it receives.

mod settling;
mod state;
mod stopping;
mod taking;

pub use state::{Subscription, Usage};
