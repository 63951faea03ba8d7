//! Delayed messages, with no broker plugin. The names, arguments and headers here are a stored format.
//!
//! A delay is a binary number of 125 ms steps. Each bit has a rung: a quorum queue whose TTL is that bit's worth. A
//! message waits in the rungs of the bits that are set, from the highest down, and leaves by its destination's exit.
//!
//! ```text
//! in ─▶ guard of the destination ─▶ guard of the exit ─▶ up.125ms ─▶ up.250ms ─▶ up.500ms
//!                                                           │           │           │ its highest bit
//!                                                           ▼           ▼           ▼
//!       destination ◀─ exit queue ◀─ due ◀─────────────── 125ms ◀───── 250ms ◀───── 500ms
//!                                                         each an exchange, and a queue to wait in
//! ```
//!
//! The top row takes no time. Each of its exchanges is auto-delete, and bound to one thing that the message will
//! need later, so it exists only while that does. If anything is missing, the broker therefore returns the message,
//! and only then does the publisher declare the ladder. No session has to remember what exists.

mod envelope;
mod ladder;
mod repair;
mod rungs;

pub use envelope::{is_about_death, restore, wrap};
pub use ladder::Prefix;
pub use repair::Repair;
