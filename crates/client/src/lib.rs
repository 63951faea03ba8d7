//! VorpalBunny's blocking I/O, with no PHP and no async runtime.
//!
//! ```text
//! registry ─ session ─ link ─┬─ http ───┬─ net ─ config
//!               │            └─ socket ─┘
//!            consume ─────────────┘
//! ```
//!
//! A [`session`] decides when to reconnect and resend. The links below it only report what happened.
//! The state machines that all of these drive are in `vorpal-bunny-proto`.

#![forbid(unsafe_code)]

pub mod config;
pub mod consume;
mod http;
mod link;
pub mod net;
pub mod process;
pub mod random;
pub mod registry;
pub mod session;
pub mod socket;
