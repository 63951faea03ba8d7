//! A session: the messages of one login, and what their senders are told, on whichever route.

mod cool_off;
mod defaults;
mod publishing;
mod recovery;
mod retrying;

pub use publishing::{Backlog, Failure, Session, Status, Verdict};

pub use crate::link::PublishId;
