//! What the broker has been seen to accept, so that messages like it may share a channel.

use std::collections::HashSet;

use crate::message::Message;

const MAX_NAMES: usize = 4096;
/// From here on a round trip is cheap beside the body, so every new largest size is tried alone.
const EXACT_SIZES_FROM: usize = 65_536;

#[derive(Default)]
pub struct Accepted {
    exchanges: HashSet<Vec<u8>>,
    user_ids: HashSet<Vec<u8>>,
    body_size: usize,
}

impl Accepted {
    /// Whether nothing about `message` is known to be able to close a channel.
    pub fn covers(&self, message: &Message) -> bool {
        message.body().len() <= self.body_size
            && !message.is_solitary()
            && self.exchanges.contains(message.exchange())
            && message.user_id().is_none_or(|user| self.user_ids.contains(&*user))
    }

    pub(super) fn learn(&mut self, message: &Message) {
        if self.exchanges.len() + self.user_ids.len() >= MAX_NAMES {
            *self = Self::default();
        }
        self.exchanges.insert(message.exchange().to_vec());
        self.user_ids.extend(message.user_id().map(Vec::from));
        let size = message.body().len();
        self.body_size =
            self.body_size.max(if size < EXACT_SIZES_FROM { size.next_power_of_two().max(512) } else { size });
    }
}
