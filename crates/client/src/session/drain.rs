//! The last chance for deferred messages, in a process that has been told to end.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::Error;

use super::sender;
use super::shared::Shared;

const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Lets another thread see a session's backlog off, whatever the session's caller is doing.
#[derive(Clone)]
pub struct Drain(pub(super) Weak<Shared>);

impl Drain {
    pub fn is_live(&self) -> bool {
        self.0.strong_count() > 0
    }

    /// Waits for the backlogs until the deadline. Then it logs what has failed, and with `cause` what is left.
    pub fn all(drains: &[Self], deadline: Instant, cause: &Error) {
        let sessions: Vec<Arc<Shared>> = drains.iter().filter_map(|drain| drain.0.upgrade()).collect();
        let hurry = |shared: &&Arc<Shared>| {
            let mut state = shared.lock();
            state.tracker.has_deferred() && sender::hurry(shared, &mut state)
        };
        while sessions.iter().filter(hurry).count() > 0 && Instant::now() < deadline {
            std::thread::sleep(POLL_INTERVAL);
        }
        for shared in sessions {
            let mut state = shared.lock();
            state.tracker.give_up(cause, |_| true);
            let (failures, log) = (state.tracker.take_unheard(Instant::now()), state.log);
            drop(state);
            failures.iter().for_each(|failure| log(&failure.to_string()));
        }
    }
}
