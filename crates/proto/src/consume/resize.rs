//! One change of a queue's prefetch.
//!
//! It is made just before a message is handed out, when the last one has been acked. So whatever goes wrong with it,
//! no finished job runs again. Handing out waits for it, which is also what lets the old consumer fill up.

use std::time::{Duration, Instant};

use super::census::{Backlog, Census};
use super::window::Window;
use crate::amqp::Connection;

const TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Widen(u16),
    Narrow(u16),
    /// The consumer has room for all that the caller will still take. Once it is full, it can be cancelled safely.
    Fill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resized {
    Done,
    NoBacklog,
    /// The new consumer got nothing, as on a queue with a single active consumer. It has not been cancelled yet.
    PassedOver,
}

pub struct Resize {
    goal: Goal,
    deadline: Instant,
    has_started_consumer: bool,
}

impl Resize {
    pub fn new(goal: Goal, now: Instant) -> Self {
        Self { goal, deadline: now + TIMEOUT, has_started_consumer: false }
    }

    /// Gives none while it is waiting for the broker.
    pub fn advance(
        &mut self,
        connection: &mut Connection,
        window: &mut Window,
        census: &mut Census,
        now: Instant,
    ) -> Option<Resized> {
        if self.has_started_consumer {
            return self.await_consumer(connection, window, now);
        }
        let (is_full, is_late) = (window.current.is_none_or(|current| current.is_full()), now >= self.deadline);
        match self.goal {
            Goal::Fill if is_full => return Some(Resized::Done),
            Goal::Widen(prefetch) => match census.backlog() {
                Some(Backlog::Waiting | Backlog::Unknowable) if is_full => window.start_successor(connection, prefetch),
                _ => return (is_late || census.is_dry(now)).then_some(Resized::NoBacklog),
            },
            _ if !(is_full || is_late || census.is_dry(now)) => return None,
            Goal::Narrow(prefetch) => window.replace(connection, prefetch),
            Goal::Fill => window.replace(connection, 1),
        }
        census.forget();
        (self.has_started_consumer, self.deadline) = (true, now + TIMEOUT);
        None
    }

    fn await_consumer(&self, connection: &mut Connection, window: &mut Window, now: Instant) -> Option<Resized> {
        let is_late = now >= self.deadline;
        match window.successor {
            Some(successor) if successor.unsettled == 0 => is_late.then_some(Resized::PassedOver),
            Some(_) => {
                window.hand_over(connection);
                Some(Resized::Done)
            }
            None => (is_late || !window.is_starting()).then_some(Resized::Done),
        }
    }
}
