//! Settlements that the broker's channel may not have passed on yet.
//!
//! While a quorum queue owes a channel 32 answers, the channel keeps further settlements to itself, and drops them if
//! it is closed. A cancel or a `basic.get` waits for the queue to catch up, and so flushes them.

#[derive(Default)]
pub struct Unflushed(u16);

impl Unflushed {
    pub const HARMLESS: u16 = 24;

    pub fn count(&mut self) {
        self.0 = self.0.saturating_add(1);
    }

    pub fn is_at_risk(&self) -> bool {
        self.0 > Self::HARMLESS
    }
}
