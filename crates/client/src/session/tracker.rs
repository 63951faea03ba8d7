//! Keeps track of a session's messages, from the moment it takes them until their verdicts are asked for.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::Outbox;

use super::by_id::ById;
use super::verdict::{Failure, Verdict};
use crate::link::PublishId;

/// The messages that have no verdict yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub messages: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Tracker {
    outbox: Outbox<PublishId>,
    last_id: PublishId,
    /// A second handle on each message of the backlog. A caller whose time is up may have to report one that is in
    /// flight on another thread.
    undecided: ById<Message>,
    /// A message whose sender has the session to itself until the verdict, and so needs no second handle.
    lone: Option<PublishId>,
    pub backlog: Backlog,
    /// Each is kept until it is asked for.
    pub verdicts: Vec<(PublishId, Verdict)>,
    /// Failures, oldest first. One that has been reported to its sender is dropped there, and gone from here.
    unheard: VecDeque<(Instant, Weak<Failure>)>,
    pub published: u64,
    pub failed: u64,
    /// Those of the failed that [missed their way](Failure::has_missed_its_way).
    pub misrouted: u64,
}

impl Tracker {
    pub fn take(&mut self, message: Message, is_lone: bool) -> PublishId {
        self.last_id.0 += 1;
        self.backlog.messages += 1;
        self.backlog.bytes += message.record().len();
        if is_lone {
            self.lone = Some(self.last_id);
        } else {
            self.undecided.push(self.last_id, message.clone());
        }
        self.outbox.push(message, self.last_id);
        self.last_id
    }

    pub fn is_undecided(&self, id: PublishId) -> bool {
        self.lone == Some(id) || self.undecided.contains(id)
    }

    /// Whether the backlog is more than the one message that a caller is publishing by itself.
    pub fn has_deferred(&self) -> bool {
        !self.undecided.is_empty()
    }

    /// For a link to work on, with no lock held.
    pub fn lend_outbox(&mut self) -> Outbox<PublishId> {
        // One that was given up on while in flight comes back if its connection is lost.
        while self.outbox.waiting.front().is_some_and(|parcel| !self.is_undecided(parcel.id)) {
            self.outbox.waiting.pop_front();
        }
        std::mem::take(&mut self.outbox)
    }

    /// Messages that were taken in the meantime go behind those that come back.
    pub fn return_outbox(&mut self, mut outbox: Outbox<PublishId>) {
        outbox.waiting.append(&mut self.outbox.waiting);
        self.outbox = outbox;
        self.collect();
    }

    /// Fails the chosen messages with `error`. Those that a link has in hand are unconfirmed.
    pub fn give_up(&mut self, error: &Error, chosen: impl Fn(PublishId) -> bool) {
        self.outbox.give_up(error, |parcel| chosen(parcel.id));
        self.collect();
        for (id, message) in self.undecided.take_all(chosen) {
            self.decide(id, message, Err(error.clone().unconfirmed()));
        }
    }

    pub fn take_verdict(&mut self, id: PublishId) -> Option<Verdict> {
        let position = self.verdicts.iter().rposition(|(decided, _)| *decided == id)?;
        Some(self.verdicts.swap_remove(position).1)
    }

    /// Takes the failures from before `moment` that are still unreported and have not been logged.
    pub fn take_unheard(&mut self, moment: Instant) -> Vec<Arc<Failure>> {
        std::iter::from_fn(|| self.unheard.pop_front_if(|(at, failure)| *at <= moment || failure.strong_count() == 0))
            .filter_map(|(_, failure)| failure.upgrade().filter(|failure| failure.mark_logged()))
            .collect()
    }

    pub fn has_unheard(&self) -> bool {
        !self.unheard.is_empty()
    }

    /// Gives back memory. There is no backlog.
    pub fn shrink(&mut self) {
        self.undecided.shrink();
        self.outbox.waiting.clear();
        self.outbox.waiting.shrink_to(4);
        self.outbox.finished.shrink_to(4);
        while self.unheard.pop_front_if(|(_, failure)| failure.strong_count() == 0).is_some() {}
        if self.unheard.is_empty() {
            self.unheard.shrink_to_fit();
        }
    }

    /// Counts one message, which the broker has confirmed unless there is a `failure`.
    pub fn count(&mut self, failure: Option<&Arc<Failure>>) {
        *if failure.is_none() { &mut self.published } else { &mut self.failed } += 1;
        self.misrouted += u64::from(failure.is_some_and(|failure| failure.has_missed_its_way()));
    }

    fn collect(&mut self) {
        let mut finished = std::mem::take(&mut self.outbox.finished);
        for (parcel, outcome) in finished.drain(..) {
            if self.undecided.remove(parcel.id).is_some() || self.lone == Some(parcel.id) {
                self.decide(parcel.id, parcel.message, outcome.map_err(|error| parcel.history.verdict(error)));
            }
        }
        self.outbox.finished = finished;
    }

    fn decide(&mut self, id: PublishId, message: Message, outcome: Result<(), Error>) {
        self.backlog.messages -= 1;
        self.backlog.bytes -= message.record().len();
        let verdict = outcome.map_err(|error| Failure::new(message, error));
        self.count(verdict.as_ref().err());
        if let (None, Err(failure)) = (self.lone.take_if(|lone| *lone == id), &verdict) {
            self.unheard.push_back((Instant::now(), Arc::downgrade(failure)));
        }
        self.verdicts.push((id, verdict));
    }
}
