//! What is in flight, so that a shutdown can pick a moment at which it holds no one up.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// A pause that a caller with the default deadline can sit out.
const BRIEF: Duration = Duration::from_millis(500);

/// A request from its first byte, or the batch that it left pending.
#[derive(Clone)]
pub struct Work {
    pub since: Instant,
    _round: watch::Receiver<()>,
}

#[derive(Default)]
pub struct Workload {
    round: RefCell<watch::Sender<()>>,
    pub is_closing: Cell<bool>,
}

impl Workload {
    pub fn begin(&self) -> Work {
        Work { since: Instant::now(), _round: self.round.borrow().subscribe() }
    }

    /// Returns once all that was in flight has finished briefly, as what is in flight now probably will.
    pub async fn lull(&self) {
        loop {
            let (round, start) = (self.round.take(), Instant::now());
            round.closed().await;
            if start.elapsed() < BRIEF {
                return;
            }
        }
    }
}
