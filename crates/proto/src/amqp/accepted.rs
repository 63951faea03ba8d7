//! What the broker has been seen to accept, so that messages like it may share a channel.

use std::collections::HashSet;
use std::hash::BuildHasher;

use crate::message::Message;

/// This many fill a table of about a megabyte.
const MAX_NAMES: usize = 100_000;
/// From here on a round trip is cheap beside the body, so every new largest size is tried alone.
const EXACT_SIZES_FROM: usize = 65_536;

#[derive(Default)]
pub struct Accepted {
    exchanges: Names,
    user_ids: Names,
    body_size: usize,
    /// How many of the messages that a closed channel left in doubt have been confirmed since.
    pub(super) resent: usize,
}

impl Accepted {
    /// Whether nothing about `message` is known to be able to close a channel.
    pub fn covers(&self, message: &Message) -> bool {
        message.body().len() <= self.body_size
            && !message.is_solitary()
            && self.exchanges.contains(message.exchange())
            && message.user_id().is_none_or(|user| self.user_ids.contains(&user))
    }

    pub(super) fn learn(&mut self, message: &Message) {
        self.exchanges.insert(message.exchange());
        if let Some(user) = message.user_id() {
            self.user_ids.insert(&user);
        }
        let size = message.body().len();
        self.body_size =
            self.body_size.max(if size < EXACT_SIZES_FROM { size.next_power_of_two().max(512) } else { size });
    }
}

/// A set of bounded size, which keeps only a keyed hash of each name.
#[derive(Default)]
struct Names(HashSet<u64>);

impl Names {
    fn contains(&self, name: &[u8]) -> bool {
        self.0.contains(&self.0.hasher().hash_one(name))
    }

    /// A full set forgets a tenth of its names. If it forgot all, a publisher that goes round slightly more
    /// names than fit would never find one, and every message of its would travel alone.
    fn insert(&mut self, name: &[u8]) {
        if self.0.len() >= MAX_NAMES {
            self.0.retain(|_| fastrand::u8(..10) > 0);
        }
        self.0.insert(self.0.hasher().hash_one(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Goes round `count` names three times, and returns how many the last round found.
    fn found(count: usize) -> usize {
        let mut names = Names::default();
        let mut round = || {
            let mut known = 0;
            for name in (0..count).map(usize::to_be_bytes) {
                if names.contains(&name) { known += 1 } else { names.insert(&name) }
            }
            known
        };
        [round(), round(), round()][2]
    }

    #[test]
    fn thousands_of_names_are_all_kept_and_past_the_limit_most_are() {
        assert_eq!(found(4097), 4097);
        assert!(found(MAX_NAMES + 1) > MAX_NAMES * 3 / 4);
    }
}
