//! One subscription, across its connections.

mod jobs;
mod settling;
mod state;
mod taking;

pub use state::{Answer, Receiver};
