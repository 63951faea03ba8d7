//! Chooses the prefetch.
//!
//! What one worker holds, no other can work on, no urgent message can overtake, and a crash counts against. So it
//! holds about 100 ms of work, or what covers the round trip if that is more, and starts with a single message.

use std::time::Duration;

const WORK_HELD: Duration = Duration::from_millis(100);
pub const MOST_BYTES: usize = 32 << 20;
const WIDEST: u16 = 512;
const GROWTH: u16 = 4;
/// The averages span the prefetch, and at least this many messages.
const SHORTEST_MEMORY: u16 = 8;
/// How many messages to handle before trying to widen again, after the queue had no backlog.
const PATIENCE: u32 = 16;
const MOST_PATIENCE: u32 = 10_000;

pub struct Pacer {
    ceiling: Option<u16>,
    batch: u16,
    /// How many the caller has been seen to hold at a time.
    appetite: u16,
    /// Averages for one message.
    seconds: Option<f64>,
    bytes: f64,
    round_trip: Option<Duration>,
    /// How many more first-time deliveries to handle first.
    until_widening: u32,
    patience: u32,
}

impl Pacer {
    pub fn new(ceiling: Option<u16>, batch: u16) -> Self {
        Self {
            ceiling,
            batch: batch.max(1),
            appetite: 1,
            seconds: None,
            bytes: 0.0,
            round_trip: None,
            until_widening: 1,
            patience: PATIENCE,
        }
    }

    pub fn ceiling(&self) -> Option<u16> {
        self.ceiling
    }

    /// Holding this many is no hoarding, however slow the work.
    pub fn batch(&self) -> u16 {
        self.batch
    }

    pub fn record_round_trip(&mut self, took: Duration) {
        self.round_trip = Some(self.round_trip.map_or(took, |shortest| shortest.min(took)));
    }

    pub fn record_size(&mut self, bytes: usize) {
        // A large message counts at once, since the broker may already be sending many more like it.
        self.bytes = (bytes as f64).max(self.bytes + (bytes as f64 - self.bytes) / f64::from(SHORTEST_MEMORY));
    }

    /// `took` is the time from handing a message out until the caller asked for the next.
    pub fn record_work(&mut self, took: Duration, prefetch: u16) {
        let average = self.seconds.get_or_insert(took.as_secs_f64());
        *average += (took.as_secs_f64() - *average) / f64::from(prefetch.max(self.batch).max(SHORTEST_MEMORY));
        self.until_widening = self.until_widening.saturating_sub(1);
    }

    /// A caller that had to wait this long for a message has no backlog to widen for.
    pub fn record_wait(&mut self, waited: Duration) {
        if waited > self.round_trip.unwrap_or_default() * 4 + WORK_HELD {
            self.until_widening = self.until_widening.max(2);
        }
    }

    /// The prefetch to change to before handing out a message, while the consumer is full with `prefetch` of them.
    /// The caller will take `left` more.
    pub fn wanted(&mut self, prefetch: u16, left: u64, is_suspect: bool) -> Option<u16> {
        if is_suspect {
            self.start_again();
            return (prefetch > 1).then_some(1);
        }
        let fitting = self.fitting();
        if fitting <= prefetch / 2 {
            return Some(fitting);
        }
        // What the old consumer holds counts towards a ceiling. The last step takes all that is left of it.
        let step = prefetch.saturating_mul(GROWTH);
        let step = self.ceiling.filter(|ceiling| step > ceiling / GROWTH).unwrap_or(step);
        let wider = step.min(fitting).min(self.room(prefetch.into(), left.saturating_sub(u64::from(prefetch) + 1)));
        (self.until_widening == 0 && wider / 2 >= prefetch).then_some(wider)
    }

    /// The prefetch of a further consumer, for a caller that holds all `held` messages and asks for more.
    pub fn wanted_by_holder(&mut self, held: usize, left: u64) -> Option<u16> {
        let held_now = u16::try_from(held).unwrap_or(u16::MAX);
        let wanted = match self.batch {
            1 => held_now.saturating_mul(GROWTH).min(self.fitting_bytes()),
            batch => batch,
        };
        self.appetite = self.appetite.max(held_now.saturating_add(1).min(WIDEST));
        Some(wanted.max(1).min(self.room(held, left))).filter(|prefetch| *prefetch > 0)
    }

    pub fn changed_to(&mut self, prefetch: u16) {
        (self.until_widening, self.patience) = (prefetch.into(), PATIENCE);
    }

    pub fn found_no_backlog(&mut self, prefetch: u16) {
        self.until_widening = PATIENCE.max(prefetch.into());
    }

    /// A new consumer got nothing. Finding that out takes a wait, so it is tried ever more rarely.
    pub fn was_passed_over(&mut self) {
        self.patience = (self.patience * 16).min(MOST_PATIENCE);
        self.until_widening = self.patience;
    }

    /// For when the prefetch goes back to one.
    pub fn start_again(&mut self) {
        (self.appetite, self.until_widening) = (1, self.until_widening.max(2));
    }

    fn fitting(&self) -> u16 {
        let (work, round_trip) = (self.seconds.unwrap_or(f64::MAX), self.round_trip.unwrap_or_default().as_secs_f64());
        // A round trip of under a tenth of a job is not worth holding another message for.
        let covering = 1.0 + (round_trip / work - 0.1).ceil();
        let by_time = (WORK_HELD.as_secs_f64() / work).max(covering) as u16;
        by_time.min(self.fitting_bytes()).max(self.appetite).max(self.batch)
    }

    /// During a change the messages of two consumers are held, so each gets half.
    fn fitting_bytes(&self) -> u16 {
        ((MOST_BYTES as f64 / 2.0 / self.bytes) as u16).clamp(1, WIDEST)
    }

    fn room(&self, held: usize, left: u64) -> u16 {
        let under_ceiling = self.ceiling.map_or(usize::MAX, |ceiling| usize::from(ceiling).saturating_sub(held));
        (under_ceiling as u64).min(left).try_into().unwrap_or(u16::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn width_after_many(mut pacer: Pacer, work_ms: u64, bytes: usize, is_suspect: bool) -> u16 {
        let mut prefetch = 1;
        for _ in 0..5000 {
            pacer.record_size(bytes);
            if let Some(wanted) = pacer.wanted(prefetch, u64::MAX, is_suspect) {
                prefetch = wanted;
                pacer.changed_to(wanted);
            }
            pacer.record_work(Duration::from_millis(work_ms), prefetch);
        }
        prefetch
    }

    #[test]
    fn holds_about_a_tenth_of_a_second_of_work() {
        let width = |work_ms, bytes| width_after_many(Pacer::new(None, 1), work_ms, bytes, false);
        assert_eq!([width(0, 100), width(5, 100), width(200, 100), width(0, 4 << 20)], [WIDEST, 16, 1, 4]);
    }

    #[test]
    fn a_long_round_trip_is_covered() {
        let mut pacer = Pacer::new(None, 1);
        pacer.record_round_trip(Duration::from_millis(300));
        assert_eq!(width_after_many(pacer, 100, 100, false), 4);
    }

    #[test]
    fn redeliveries_do_not_widen_it() {
        assert_eq!(width_after_many(Pacer::new(None, 1), 0, 100, true), 1);
    }

    #[test]
    fn a_ceiling_is_nearly_reached() {
        let width = |ceiling| width_after_many(Pacer::new(Some(ceiling), 1), 0, 100, false);
        assert_eq!([1, 3, 10, 100, 500].map(width), [1, 2, 9, 84, 436]);
    }
}
