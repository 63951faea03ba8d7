//! After a timeout, calls fail at once for a while, so that a dead broker cannot fill a worker pool.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Result};

const STEP: Duration = Duration::from_secs(1);
const MAX_STEPS: u32 = 5;

#[derive(Default)]
pub struct CoolOff {
    timeouts: u32,
    until: Option<Instant>,
    /// How long the call that timed out had waited. That says nothing to a caller who would wait longer.
    call_timeout: Duration,
}

impl CoolOff {
    pub fn record_timeout(&mut self, now: Instant, call_timeout: Duration) {
        let earlier = if call_timeout > self.call_timeout { 0 } else { self.timeouts };
        let timeouts = (earlier + 1).min(MAX_STEPS);
        *self = Self { timeouts, until: Some(now + STEP * timeouts), call_timeout };
    }

    pub fn check(&self, now: Instant, call_timeout: Duration) -> Result<()> {
        match self.until.filter(|until| *until > now && call_timeout <= self.call_timeout) {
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

    const TIMEOUT: Duration = Duration::from_secs(3);

    #[test]
    fn each_timeout_adds_a_second_up_to_five() {
        let (mut cool_off, now) = (CoolOff::default(), Instant::now());
        assert!(cool_off.check(now, TIMEOUT).is_ok());
        for seconds in [1, 2, 3, 4, 5, 5] {
            cool_off.record_timeout(now, TIMEOUT);
            let end = now + Duration::from_secs(seconds);
            assert!(cool_off.check(end - Duration::from_millis(1), TIMEOUT).is_err());
            assert!(cool_off.check(end, TIMEOUT).is_ok());
        }
    }

    #[test]
    fn hasty_timeouts_neither_stop_a_patient_caller_nor_lengthen_its_pause() {
        let (mut cool_off, now) = (CoolOff::default(), Instant::now());
        (0..3).for_each(|_| cool_off.record_timeout(now, TIMEOUT / 10));
        assert!(cool_off.check(now, TIMEOUT).is_ok());

        cool_off.record_timeout(now, TIMEOUT);
        assert!(cool_off.check(now, TIMEOUT / 10).is_err());
        assert!(cool_off.check(now + STEP, TIMEOUT).is_ok());
    }
}
