//! What a request has in hand: its deferred messages, its subscriptions and its running workers.
//!
//! A fatal error jumps over Rust's frames, and never returns to those in a suspended Fiber. So one `Request` owns
//! all that has to be freed or closed, frames and PHP objects hold only handles to it, and the end of the request
//! drops it whatever has happened.

mod background_log;
mod callbacks;
mod deferred;
mod failures;
mod handles;
mod ledger;
mod memory;
mod runs;
mod sessions;
mod signals;
mod state;
mod subscriptions;
mod termination;

pub use callbacks::Callback;
pub use failures::{DeferredFailure, log_failures, report_failures};
pub use handles::{Owner, Run, Scope, SubscriptionHandle, SubscriptionId};
pub use sessions::SESSIONS;
pub use signals::ScriptSignals;
pub use state::{run_callback, take, with};
pub use subscriptions::close_idle_getters;
pub use termination::give_way;
