//! How long a call may still take.

use std::time::{Duration, Instant};

/// How long a polite close may take.
pub const CLOSE_TIMEOUT: Duration = Duration::from_millis(60);

pub fn time_left(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}
