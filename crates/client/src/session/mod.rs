//! A session: the messages of one login, and what their senders are told, on whichever route.

mod by_id;
mod cool_off;
mod defaults;
mod drain;
mod publishing;
mod recovery;
mod retrying;
mod sender;
mod setups;
mod shared;
mod tracker;
mod verdict;
mod waiting;

pub use by_id::ById;
pub use drain::Drain;
pub use publishing::{Session, Status};
pub use setups::Generation;
pub use tracker::Backlog;
pub use verdict::{Failure, Verdict};

pub use crate::link::PublishId;
