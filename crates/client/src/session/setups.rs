//! Which of its callers' named declarations a session can still rely on.

use std::collections::BTreeSet;

/// A caller that makes up a new name for each request must not make a worker grow for ever.
const MAX_NAMES: usize = 4096;

/// Changes whenever what was declared may have gone: with each new link, and each message that missed its way.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generation(pub(super) u64);

#[derive(Default)]
pub struct Setups {
    generation: Generation,
    done: BTreeSet<Vec<u8>>,
}

impl Setups {
    pub fn is_done(&self, name: &[u8], now: Generation) -> bool {
        self.generation == now && self.done.contains(name)
    }

    /// `began` is when the declarations began. If that is past, some of them may have gone already.
    pub fn record(&mut self, name: &[u8], began: Generation) {
        if began > self.generation || self.done.len() >= MAX_NAMES {
            *self = Self { generation: began, done: BTreeSet::new() };
        }
        if began == self.generation {
            self.done.insert(name.to_vec());
        }
    }
}
