//! Finds out whether a queue has more for us.
//!
//! An empty inbox proves nothing: just after an ack, the next message is still on its way. So we ask the queue how
//! many messages are ready, and then send a barrier down the consumer's channel. Whatever the queue had sent before it
//! answered arrives ahead of that barrier's answer.

use std::time::{Duration, Instant};

/// Where the queue cannot be asked, this long without a delivery has to do.
const QUIET: Duration = Duration::from_millis(50);
/// A queue that has messages and sends us none for this long is serving a single active consumer, or a preferred one.
const PASSED_OVER: Duration = Duration::from_millis(250);
/// For a broker that does not answer.
const LONGEST_DOUBT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    Empty,
    Waiting,
    /// A stream has no such number, and RabbitMQ 4.2.6 and 4.3.0 tell it only to a user who may configure the queue.
    Unknowable,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    Idle,
    Wanted,
    Asked,
    Flushing {
        backlog: Backlog,
        barrier: u64,
    },
    Known(Backlog),
}

#[derive(Default)]
pub struct Census {
    step: Step,
    /// A delivery was settled while the question was out, which makes the answer worthless.
    is_outdated: bool,
    /// Since when the caller has wanted to know.
    doubt_since: Option<Instant>,
    is_dry: bool,
    pub cannot_ask: bool,
    /// We have just given a message back. A quorum queue may answer the question before it has seen that.
    pub expects_return: bool,
}

impl Census {
    /// For when a settlement or a new consumer has made room, which the queue may fill.
    pub fn forget(&mut self) {
        (self.doubt_since, self.is_dry) = (None, false);
        match self.step {
            Step::Asked | Step::Flushing { .. } => self.is_outdated = true,
            _ => self.step = Step::Idle,
        }
    }

    pub fn forget_if_empty(&mut self) {
        if self.step == Step::Known(Backlog::Empty) {
            self.forget();
        }
    }

    /// Gives the answer if it is in, and otherwise has the question asked.
    pub fn backlog(&mut self) -> Option<Backlog> {
        match self.step {
            Step::Known(backlog) => return Some(backlog),
            Step::Idle => self.step = Step::Wanted,
            _ => {}
        }
        None
    }

    /// Whether a consumer that has room can expect nothing until someone publishes. False while that is in doubt.
    pub fn is_dry(&mut self, now: Instant) -> bool {
        if !self.is_dry {
            let doubt = now - *self.doubt_since.get_or_insert(now);
            self.is_dry = match self.backlog() {
                Some(_) if doubt >= PASSED_OVER => true,
                Some(Backlog::Empty) if !self.expects_return => true,
                Some(Backlog::Unknowable) => doubt >= QUIET && !self.expects_return,
                Some(_) => {
                    self.step = Step::Wanted;
                    false
                }
                None => doubt >= LONGEST_DOUBT,
            };
        }
        self.is_dry
    }

    /// Whether the queue may have messages, and sends none to a consumer that has room.
    pub fn is_passed_over(&mut self, now: Instant) -> bool {
        self.is_dry(now) && self.step != Step::Known(Backlog::Empty)
    }

    pub fn has_found_backlog(&self) -> bool {
        self.step == Step::Known(Backlog::Waiting)
    }

    /// True once for each question that has to go to the broker.
    pub fn take_question(&mut self) -> bool {
        let is_wanted = self.step == Step::Wanted;
        if is_wanted {
            (self.step, self.is_outdated) = (Step::Asked, false);
        }
        is_wanted
    }

    pub fn answered(&mut self, backlog: Backlog, barrier: u64) {
        self.step = Step::Flushing { backlog, barrier };
    }

    pub fn barrier_passed(&mut self, passed: u64) {
        if let Step::Flushing { backlog, barrier } = self.step
            && barrier <= passed
        {
            self.step = if self.is_outdated { Step::Idle } else { Step::Known(backlog) };
        }
    }
}
