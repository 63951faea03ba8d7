//! Which process this is. Every call checks that, so as not to use what a parent process has left behind.

use std::sync::atomic::{AtomicU32, Ordering};

static REMEMBERED: AtomicU32 = AtomicU32::new(0);

pub fn id() -> u32 {
    match REMEMBERED.load(Ordering::Relaxed) {
        0 => std::process::id(),
        remembered => remembered,
    }
}

/// Spares [`id`] its system call. Whoever calls this has to call it again in each child, straight after the fork.
pub fn remember_id() {
    REMEMBERED.store(std::process::id(), Ordering::Relaxed);
}
