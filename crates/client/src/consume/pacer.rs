//! Chooses the prefetch. Each close counts against the delivery limit of every prefetched message,
//! so a worker holds only what it is likely to handle.

use std::time::Duration;

use super::feed::Change;

const WORK_HELD: Duration = Duration::from_secs(1);
const BYTES_HELD: f64 = (32 << 20) as f64;
const WIDEST: u16 = 512;
/// The weight of the newest message in the averages.
const SMOOTHING: f64 = 0.125;

/// After how many messages to try again to widen. The first answer costs a round trip, the second a wait.
const AFTER_NOT_NEEDED: u16 = 16;
const AFTER_NOT_SERVED: u16 = 10_000;

pub struct Handled {
    pub took: Duration,
    pub bytes: usize,
    pub redelivered: bool,
}

#[derive(Clone, Debug)]
pub struct Pacer {
    fixed: Option<u16>,
    /// How many more messages the worker will take.
    left: u64,
    prefetch: u16,
    /// How many more messages to handle first.
    until_widening: u16,
    average: Option<(f64, f64)>,
}

impl Pacer {
    pub fn new(fixed: Option<u16>, limit: Option<u64>) -> Self {
        Self { fixed, left: limit.unwrap_or(u64::MAX), prefetch: 1, until_widening: 1, average: None }
    }

    /// The prefetch for a new connection.
    pub fn start(&mut self) -> u16 {
        self.set(self.fixed.unwrap_or(1).min(self.share_of_left(2)))
    }

    pub fn count_delivery(&mut self) {
        self.left = self.left.saturating_sub(1);
    }

    pub fn finish(&mut self) {
        self.left = 0;
    }

    pub fn is_finished(&self) -> bool {
        self.left == 0
    }

    /// The prefetch to change to before settling a message that came at the current one.
    ///
    /// What came before a change is still held after it. Staying within half of what is left, and
    /// changing to a quarter at most, keeps the sum within the limit.
    pub fn wanted(&mut self, handled: &Handled) -> Option<u16> {
        self.until_widening = self.until_widening.saturating_sub(1);
        let fitting = self.fixed.unwrap_or_else(|| self.fitting(handled));
        let target = fitting.min(self.share_of_left(4));
        if self.prefetch > self.share_of_left(2) || fitting <= self.prefetch / 2 {
            return Some(target);
        }
        (self.until_widening == 0 && !handled.redelivered && target / 2 >= self.prefetch).then(|| self.prefetch * 2)
    }

    pub fn record(&mut self, change: Change, prefetch: u16) {
        match change {
            Change::Made => _ = self.set(prefetch),
            Change::NotNeeded => self.until_widening = self.prefetch.max(AFTER_NOT_NEEDED),
            Change::NotServed => self.until_widening = AFTER_NOT_SERVED,
        }
    }

    pub fn prefetch(&self) -> u16 {
        self.prefetch
    }

    fn fitting(&mut self, handled: &Handled) -> u16 {
        let newest = (handled.took.as_secs_f64(), handled.bytes as f64);
        let (seconds, bytes) = self.average.get_or_insert(newest);
        *seconds += (newest.0 - *seconds) * SMOOTHING;
        *bytes += (newest.1 - *bytes) * SMOOTHING;
        ((WORK_HELD.as_secs_f64() / *seconds).min(BYTES_HELD / *bytes) as u16).clamp(1, WIDEST)
    }

    fn share_of_left(&self, divisor: u64) -> u16 {
        (self.left / divisor).clamp(1, u16::MAX.into()) as u16
    }

    fn set(&mut self, prefetch: u16) -> u16 {
        (self.prefetch, self.until_widening) = (prefetch, prefetch);
        prefetch
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    fn handled(milliseconds: u64, redelivered: bool) -> Handled {
        Handled { took: Duration::from_millis(milliseconds), bytes: 100, redelivered }
    }

    fn adjust(pacer: &mut Pacer, message: &Handled) -> Option<u16> {
        pacer.wanted(message).inspect(|prefetch| pacer.record(Change::Made, *prefetch))
    }

    fn width_after_many(message: &Handled) -> u16 {
        let mut pacer = Pacer::new(None, None);
        assert_eq!(pacer.start(), 1);
        (0..5000).for_each(|_| _ = adjust(&mut pacer, message));
        pacer.prefetch
    }

    #[test]
    fn holds_about_a_second_of_work() {
        assert_eq!(width_after_many(&handled(0, false)), WIDEST);
        assert_eq!(width_after_many(&handled(100, false)), 8);
        assert_eq!(width_after_many(&handled(2000, false)), 1);
        assert_eq!(width_after_many(&Handled { bytes: 8 << 20, ..handled(0, false) }), 4);
    }

    #[test]
    fn redeliveries_do_not_widen_it() {
        assert_eq!(width_after_many(&handled(0, true)), 1);
    }

    #[test]
    fn an_eager_broker_never_delivers_more_than_the_limit() {
        for (limit, fixed) in (1..1500).flat_map(|limit| [(limit, None), (limit, Some(7)), (limit, Some(900))]) {
            let mut pacer = Pacer::new(fixed, Some(limit));
            let mut consumer = 0;
            let mut held = VecDeque::from(vec![consumer; pacer.start().into()]);
            while !pacer.is_finished() {
                assert!(held.len() as u64 <= pacer.left, "limit {limit}, prefetch {fixed:?}");
                let is_current = held.pop_front() == Some(consumer);
                pacer.count_delivery();
                if is_current && !pacer.is_finished() {
                    let change = adjust(&mut pacer, &handled(0, false));
                    consumer += u32::from(change.is_some());
                    held.extend(vec![consumer; change.unwrap_or(1).into()]);
                }
            }
            assert!(held.is_empty());
        }
    }
}
