//! Receiving messages: the I/O around `vorpal_bunny_proto`'s receiver and retry rules.
//!
//! ```text
//! dead_letters ─ subscription ─┬─ screen ─ giving_back ─┬─ settler ─ driver
//!                              └─ upkeep ───────────────┘
//! ```

pub mod dead_letters;
mod driver;
mod events;
mod giving_back;
mod screen;
mod settler;
mod subscription;
mod upkeep;

pub use events::declare_for_events;
pub use screen::{Next, overdue_reason};
pub use settler::{Held, describe_for_log};
pub use subscription::{Subscription, Usage};
