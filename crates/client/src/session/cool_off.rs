//! After a timeout, calls fail at once for a while, so that a dead broker cannot fill a worker pool.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Result};

const STEP: Duration = Duration::from_secs(1);
const MAX_STEPS: u32 = 5;

#[derive(Default)]
pub struct CoolOff {
    timeouts: u32,
    until: Option<Instant>,
}

impl CoolOff {
    pub fn record_timeout(&mut self, now: Instant) {
        self.timeouts = (self.timeouts + 1).min(MAX_STEPS);
        self.until = Some(now + STEP * self.timeouts);
    }

    pub fn check(&self, now: Instant) -> Result<()> {
        match self.until.filter(|until| *until > now) {
            None => Ok(()),
            Some(until) => Err(Error::unreachable(format!(
                "the last call timed out, so calls fail at once for another {:.1} s",
                (until - now).as_secs_f32()
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_timeout_adds_a_second_up_to_five() {
        let (mut cool_off, now) = (CoolOff::default(), Instant::now());
        assert!(cool_off.check(now).is_ok());
        for seconds in [1, 2, 3, 4, 5, 5] {
            cool_off.record_timeout(now);
            let end = now + Duration::from_secs(seconds);
            assert!(cool_off.check(end - Duration::from_millis(1)).is_err());
            assert!(cool_off.check(end).is_ok());
        }
    }
}
