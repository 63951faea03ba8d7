//! Something for each message that has no verdict yet.

use std::collections::VecDeque;

use crate::link::PublishId;

/// Ids are added in rising order and nearly always removed in it, which a queue does much faster than a tree.
pub struct ById<T>(VecDeque<(PublishId, T)>);

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> ById<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `id` is greater than all before it.
    pub fn push(&mut self, id: PublishId, value: T) {
        self.0.push_back((id, value));
    }

    pub fn contains(&self, id: PublishId) -> bool {
        self.position(id).is_some()
    }

    pub fn remove(&mut self, id: PublishId) -> Option<T> {
        self.0.remove(self.position(id)?).map(|(_, value)| value)
    }

    pub fn take_all(&mut self, chosen: impl Fn(PublishId) -> bool) -> VecDeque<(PublishId, T)> {
        let taken;
        (taken, self.0) = std::mem::take(&mut self.0).into_iter().partition(|(id, _)| chosen(*id));
        taken
    }

    pub fn iter(&self) -> impl Iterator<Item = &(PublishId, T)> {
        self.0.iter()
    }

    pub fn shrink(&mut self) {
        self.0.shrink_to(4);
    }

    fn position(&self, id: PublishId) -> Option<usize> {
        let first = self.0.front()?.0;
        if id <= first { (id == first).then_some(0) } else { self.0.binary_search_by_key(&id, |(id, _)| *id).ok() }
    }
}
