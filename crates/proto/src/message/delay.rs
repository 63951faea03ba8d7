//! The `delay` property, which is ours and not AMQP's.

use std::time::{Duration, SystemTime};

use crate::{Error, Result};

/// The longest year: a leap year across a change of the clocks.
pub const MAX_DELAY: Duration = Duration::from_hours(366 * 24 + 1);

/// A delay as the caller gave it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    For(Duration),
    Until(SystemTime),
}

impl Delay {
    pub fn seconds(seconds: f64) -> Result<Self> {
        match seconds {
            _ if !seconds.is_finite() => Err(Error::invalid("the delay must be finite, not NAN or INF")),
            ..0.0 => Err(Error::invalid(format!("the delay cannot be negative, and is {seconds} seconds"))),
            _ => Ok(Self::For(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))),
        }
    }

    /// Nothing, for a date that has passed.
    pub fn left(self, now: SystemTime) -> Result<Duration> {
        let left = match self {
            Self::For(span) => span,
            Self::Until(due) => due.duration_since(now).unwrap_or_default(),
        };
        match left {
            _ if left <= MAX_DELAY => Ok(left),
            _ => Err(Error::invalid("the delay is over the limit of a year: a number means seconds from now")),
        }
    }
}
