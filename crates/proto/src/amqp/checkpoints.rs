//! Finds out how far the broker got on a channel that it closed.
//!
//! The broker answers methods in order, and reads nothing after a bad message. A checkpoint is a harmless
//! method that is sent behind a message. If it is answered, that message and all before it are not the cause.
//! If it goes unanswered, that message and all that follow are in no queue.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use crate::message::Message;

/// Beyond this a refusal may be reported as unconfirmed, which is never untrue.
const MAX_REMEMBERED: usize = 1024;

/// A checkpoint follows each message that is the likeliest to be refused.
#[derive(Default)]
pub struct Checkpoints {
    /// The latest tag for each exchange's hash. One with nothing in flight may have gone since.
    exchanges: HashMap<u64, u64>,
    /// The hashes of the routes taken. Topic permissions may forbid a new one.
    routes: HashSet<u64>,
    /// The tag that is owed a checkpoint. That is sent only once another message follows, so a single publish pays nothing.
    pending: Option<u64>,
    unanswered: VecDeque<u64>,
    /// The broker has got past this tag.
    passed: u64,
}

impl Checkpoints {
    /// Returns whether a checkpoint has to go ahead of the next message.
    pub fn take_due(&mut self, oldest_in_flight: u64) -> bool {
        let due = self.pending.take().filter(|tag| *tag >= oldest_in_flight);
        self.unanswered.extend(due);
        due.is_some()
    }

    /// Makes a checkpoint due behind the latest message, which has this tag, unless it has one.
    pub fn demand(&mut self, tag: u64) {
        if tag > self.passed && self.unanswered.back() != Some(&tag) {
            self.pending = Some(tag);
        }
    }

    pub fn record_sent(&mut self, message: &Message, tag: u64, oldest_in_flight: u64) {
        if self.exchanges.len() == MAX_REMEMBERED {
            self.exchanges.clear();
        }
        let hasher = self.routes.hasher();
        let (exchange, route) = (hasher.hash_one(message.exchange()), hasher.hash_one(message.publish_arguments()));
        let leads = self.exchanges.insert(exchange, tag).is_none_or(|previous| previous < oldest_in_flight);
        let is_new_route = self.routes.len() < MAX_REMEMBERED && self.routes.insert(route);
        self.pending = (leads || is_new_route).then_some(tag);
    }

    /// Returns the tag of the message that the checkpoint followed.
    pub fn record_answer(&mut self) -> Option<u64> {
        self.unanswered.pop_front().inspect(|tag| self.record_passed(*tag))
    }

    pub fn record_passed(&mut self, tag: u64) {
        self.passed = self.passed.max(tag);
    }

    /// After a refusal, the tags that it may be about. No message from the last of them on can have arrived.
    pub fn suspects(&self, last_tag: u64) -> RangeInclusive<u64> {
        self.passed.saturating_add(1)..=self.unanswered.front().copied().unwrap_or(last_tag)
    }
}
