//! Between PHP's values and the client's.

mod delay;
pub mod json;
pub mod properties;
pub mod receiving;
pub mod table;

use std::time::{Duration, Instant};

use crate::zend::{Abort, Outcome};

pub fn limit(count: Option<i64>) -> Outcome<Option<u64>> {
    count.map(|count| u64::try_from(count).map_err(|_| Abort::invalid("$limit cannot be negative"))).transpose()
}

/// The moment `seconds` from now. None is never.
pub fn deadline(name: &str, seconds: Option<f64>) -> Outcome<Option<Instant>> {
    if seconds.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
        return Err(Abort::invalid(format!("${name} must be 0 or more seconds")));
    }
    Ok(seconds.and_then(|seconds| Instant::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?)))
}
