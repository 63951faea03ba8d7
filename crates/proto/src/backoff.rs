//! The pauses between attempts to reach a broker.

use std::time::Duration;

/// Each pause is twice the last, up to a limit. Chance shortens it by up to a half, so that the
/// workers that lost a broker together do not all return to it together.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    upcoming: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, upcoming: first }
    }

    pub fn next_pause(&mut self) -> Duration {
        let pause = self.upcoming;
        self.upcoming = (pause * 2).min(self.longest);
        pause.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// For when an attempt has succeeded.
    pub fn reset(&mut self) {
        self.upcoming = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_and_start_again_after_a_success() {
        let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(50));
        for _ in 0..2 {
            for full in [10, 20, 40, 50, 50].map(Duration::from_millis) {
                assert!((full / 2..=full).contains(&backoff.next_pause()));
            }
            backoff.reset();
        }
    }
}
