//! When to try again after a loss, and what to tell the operator meanwhile.

use std::time::{Duration, Instant};

use crate::Error;
use crate::backoff::Backoff;

const PAUSES: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(2));
/// A restart passes through several causes. One that is still there after this long is worth a line.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const FIRST_REMINDER: Duration = Duration::from_secs(20);
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

struct Ongoing {
    cause: Error,
    since: Instant,
    told_at: Instant,
    /// The cause that was told first, until a different one has been.
    first_told: Option<String>,
    silence: Duration,
}

pub struct Outage {
    ongoing: Option<Ongoing>,
    backoff: Backoff,
    retry_at: Option<Instant>,
}

impl Default for Outage {
    fn default() -> Self {
        Self { ongoing: None, backoff: PAUSES, retry_at: None }
    }
}

impl Outage {
    pub fn cause(&self) -> Option<&Error> {
        self.ongoing.as_ref().map(|ongoing| &ongoing.cause)
    }

    pub fn may_try(&self, now: Instant) -> bool {
        self.retry_at.is_none_or(|retry_at| now >= retry_at)
    }

    /// Records a loss, or a failed attempt to mend it. Returns the line to log, if one is due.
    pub fn record_failure(&mut self, cause: Error, now: Instant) -> Option<String> {
        let Some(ongoing) = &mut self.ongoing else {
            let (line, first_told) =
                (format!("is interrupted, and waits for the broker: {cause}"), Some(cause.to_string()));
            self.ongoing = Some(Ongoing { cause, since: now, told_at: now, first_told, silence: FIRST_REMINDER });
            return Some(line);
        };
        (ongoing.cause, self.retry_at) = (cause, Some(now + self.backoff.next_pause()));
        let lasted = now - ongoing.since;
        let is_news =
            ongoing.first_told.take_if(|told| lasted >= SETTLING_TIME && *told != ongoing.cause.message).is_some();
        if !is_news {
            if now < ongoing.told_at + ongoing.silence {
                return None;
            }
            ongoing.silence = (ongoing.silence * 2).min(LONGEST_SILENCE);
        }
        ongoing.told_at = now;
        Some(format!("is still waiting after {} s: {}", lasted.as_secs(), ongoing.cause))
    }

    /// Returns the line to log, if this ends an outage.
    pub fn record_recovery(&mut self, now: Instant) -> Option<String> {
        let lasted = now - self.ongoing.take()?.since;
        self.backoff.reset();
        // A broker that takes us and drops us again at once is not asked as fast as it can answer.
        self.retry_at = Some(now + self.backoff.next_pause());
        Some(format!("has recovered after {:.1} s, and is connected again", lasted.as_secs_f32()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_loss_the_lasting_cause_a_few_reminders_and_the_recovery() {
        let (mut outage, start) = (Outage::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(outage.record_failure(Error::unreachable("reset"), start).unwrap().ends_with("reset"));
        assert!(outage.may_try(start));

        let tell = |second| Some((second, outage.record_failure(Error::unreachable("expired"), at(second))?));
        let told: Vec<_> = (0..1000).filter_map(tell).collect();
        assert_eq!(told.iter().map(|(second, _)| *second).collect::<Vec<_>>(), [2, 22, 62, 142, 302, 602, 902]);
        assert!(told.iter().all(|(_, line)| line.ends_with("expired")));
        assert!(!outage.may_try(at(999)) && outage.may_try(at(1001)));

        assert!(outage.record_recovery(at(1001)).unwrap().contains("1001.0 s"));
        assert_eq!((outage.record_recovery(at(1002)), outage.cause()), (None, None));
    }
}
