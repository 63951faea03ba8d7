//! Whether a call that has lost its link tries again, and which error it reports if it does not.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::backoff::Backoff;
use vorpal_bunny_proto::{Error, Kind, Result};

const PAUSES: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(100));

/// One failed attempt.
#[derive(Clone)]
pub struct Attempt {
    pub started: Instant,
    pub error: Error,
    /// It failed on a link that was open, and not while opening one.
    pub was_connected: bool,
}

/// The attempts of one call.
pub struct Attempts {
    deadline: Instant,
    call_timeout: Duration,
    backoff: Backoff,
    /// The first new attempt follows at once, since most lost links were only closed while idle.
    pause: Duration,
    earlier: Option<Attempt>,
}

impl Attempts {
    pub fn new(deadline: Instant, call_timeout: Duration) -> Self {
        Self { deadline, call_timeout, backoff: PAUSES, pause: Duration::ZERO, earlier: None }
    }

    /// Gives the pause before the next attempt, or the error to end the call with. Only a session that
    /// `was_working` keeps trying: one that never connected fails at once.
    pub fn after(&mut self, attempt: Attempt, was_working: bool, now: Instant) -> Result<Duration> {
        // The last attempt to connect may time out only because the deadline is near. Report the earlier
        // error, which names the cause.
        let was_hurried = !attempt.was_connected
            && attempt.error.kind == Kind::TimedOut
            && self.deadline.saturating_duration_since(attempt.started) < self.call_timeout / 4;
        let attempt = self.earlier.take().filter(|_| was_hurried).unwrap_or(attempt);
        if !was_working || !matches!(attempt.error.kind, Kind::Unreachable | Kind::TimedOut) {
            return Err(attempt.error);
        }
        let left = self.deadline.saturating_duration_since(now);
        if left <= self.pause / 4 {
            // A peer that lets us in and then fails would cost every call its whole deadline. Counting
            // this as a timeout makes the next calls fail at once.
            return Err(if attempt.was_connected { attempt.error.with_kind(Kind::TimedOut) } else { attempt.error });
        }
        self.earlier = Some(attempt);
        Ok(std::mem::replace(&mut self.pause, self.backoff.next_pause()).min(left / 2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);

    /// Fails every attempt at once, with the error for the time that has passed. Returns when and how the call ended.
    fn run(was_working: bool, was_connected: bool, error_at: impl Fn(Duration) -> Error) -> (Duration, Error) {
        let start = Instant::now();
        let (mut attempts, mut now) = (Attempts::new(start + TIMEOUT, TIMEOUT), start);
        loop {
            let attempt = Attempt { started: now, error: error_at(now - start), was_connected };
            match attempts.after(attempt, was_working, now) {
                Ok(pause) => now += pause,
                Err(error) => return (now - start, error),
            }
        }
    }

    fn refused(_: Duration) -> Error {
        Error::unreachable("refused")
    }

    #[test]
    fn only_a_session_that_was_working_tries_until_the_deadline() {
        let (took, error) = run(true, false, refused);
        assert!((TIMEOUT - Duration::from_millis(25)..=TIMEOUT).contains(&took), "{took:?}");
        assert_eq!(error, refused(took));
        assert_eq!(run(false, false, refused).0, Duration::ZERO);
    }

    #[test]
    fn a_refused_login_is_not_tried_again() {
        assert_eq!(run(true, false, |_| Error::new(Kind::Authentication, "no")).0, Duration::ZERO);
    }

    #[test]
    fn a_timeout_near_the_deadline_gives_way_to_the_earlier_cause() {
        let (_, error) = run(true, false, |at| if at > TIMEOUT * 9 / 10 { Error::timed_out() } else { refused(at) });
        assert_eq!(error.message, "refused");
    }

    #[test]
    fn links_that_keep_failing_end_the_call_as_a_timeout() {
        assert_eq!(run(true, true, refused).1.kind, Kind::TimedOut);
    }
}
