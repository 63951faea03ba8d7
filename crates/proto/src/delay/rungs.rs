//! The rungs that make up a delay.

use std::time::Duration;

const STEP_MS: u64 = 125;

/// A delay in the time of the lowest rung, rounded up.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steps(u32);

impl Steps {
    pub fn covering(wait: Duration) -> Self {
        Self(wait.as_nanos().div_ceil(u128::from(STEP_MS) * 1_000_000) as u32)
    }

    pub fn highest(self) -> Option<Rung> {
        self.0.checked_ilog2().map(Rung)
    }

    /// Those that the message waits in.
    pub fn rungs(self) -> impl Iterator<Item = Rung> {
        (0..u32::BITS).filter(move |bit| self.0 >> bit & 1 == 1).map(Rung)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rung(u32);

impl Rung {
    pub const LOWEST: Self = Self(0);

    pub fn milliseconds(self) -> i64 {
        (STEP_MS << self.0) as i64
    }

    pub fn above(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn below(self) -> Option<Self> {
        self.0.checked_sub(1).map(Self)
    }

    pub fn and_all_below(self) -> impl Iterator<Item = Self> {
        (0..=self.0).map(Self)
    }
}
