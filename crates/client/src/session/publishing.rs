//! Takes messages, gives each a handle, and finds out what became of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::message::{Message, empty_buffer_pool};
use vorpal_bunny_proto::outbox::{History, Outbox};
use vorpal_bunny_proto::{Error, Kind, Result};

use super::defaults::Defaults;
use super::recovery::Recovery;
use crate::config::{Config, Route};
use crate::link::{self, PublishId};
use crate::net::time_left;

/// Fewer bytes than this stay in the session until someone waits, which spares a page its system calls.
const SEND_BYTES: usize = 48 << 10;

#[derive(Clone, Debug)]
pub struct Status {
    pub url: String,
    pub transport: &'static str,
    pub connected: bool,
    pub opened: u64,
    pub published: u64,
    pub failed: u64,
}

/// A message that the broker did not confirm. The error's kind says where it is.
#[derive(Clone, Debug)]
pub struct Failure {
    pub message: Message,
    pub error: Error,
}

/// Success means that the broker has confirmed the message and, if it is mandatory, routed it.
pub type Verdict = std::result::Result<(), Box<Failure>>;

/// The messages that have no verdict yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub messages: usize,
    pub bytes: usize,
}

pub struct Session {
    /// That of the latest caller. Its access never changes, its timeouts may.
    pub(crate) config: Arc<Config>,
    pub defaults: Defaults,
    recovery: Recovery,
    outbox: Outbox<PublishId>,
    last_id: PublishId,
    backlog: Backlog,
    /// Each is kept until it is asked for.
    verdicts: BTreeMap<PublishId, Verdict>,
    bytes_since_send: usize,
    /// Sending early has failed to connect, and is not tried again for this backlog.
    could_not_connect: bool,
    published: u64,
    failed: u64,
}

impl Session {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            config,
            defaults: Defaults::default(),
            recovery: Recovery::default(),
            outbox: Outbox::default(),
            last_id: PublishId::default(),
            backlog: Backlog::default(),
            verdicts: BTreeMap::new(),
            bytes_since_send: 0,
            could_not_connect: false,
            published: 0,
            failed: 0,
        }
    }

    /// Sends the message behind the backlog, and waits for its verdict until the deadline.
    pub fn publish(&mut self, message: Message) -> Verdict {
        // While the broker is working through a backlog, the time may run out with this message still in flight.
        let copy = (self.backlog.messages > 0).then(|| message.clone());
        let id = self.enqueue(message);
        let verdict = self.wait(id).unwrap_or_else(|error| {
            self.outbox.give_up(&error, |parcel| parcel.id == id);
            self.collect();
            self.verdicts.remove(&id).unwrap_or_else(|| {
                let message = copy.expect("only a backlog makes a wait leave a message in flight");
                Err(Box::new(Failure { message, error: error.unconfirmed() }))
            })
        });
        self.rest();
        verdict
    }

    /// Takes the message, and promises nothing about it yet.
    pub fn start(&mut self, message: Message) -> PublishId {
        let id = self.enqueue(message);
        if self.bytes_since_send >= SEND_BYTES {
            self.bytes_since_send = 0;
            self.send_without_waiting();
        }
        id
    }

    /// Hands over the message's verdict. After an error it has none yet, and waiting again does not send it again.
    pub fn wait(&mut self, id: PublishId) -> Result<Verdict> {
        let driven = self.drive(self.deadline(), |session| session.verdicts.contains_key(&id));
        self.verdicts.remove(&id).ok_or_else(|| driven.expect_err("a drive that succeeds ends with the verdict"))
    }

    /// Waits until `is_enough` says so of the backlog, or there is none. It gives up on no message that is unsent.
    pub fn wait_for_room(&mut self, is_enough: impl Fn(Backlog) -> bool) -> Result<()> {
        self.drive(self.deadline(), |session| session.backlog.messages == 0 || is_enough(session.backlog))
    }

    /// Gives every message a verdict. It waits for as long as the broker makes progress.
    pub fn flush(&mut self) {
        while self.backlog.messages > 0 {
            if let Err(error) = self.step(self.deadline()) {
                self.outbox.give_up(&error, |_| true);
                self.collect();
            }
        }
        self.rest();
    }

    pub fn take_verdicts(&mut self) -> BTreeMap<PublishId, Verdict> {
        std::mem::take(&mut self.verdicts)
    }

    pub fn backlog(&self) -> Backlog {
        self.backlog
    }

    /// Whether it holds a message or a verdict that its last caller will come back for.
    pub fn is_in_use(&self) -> bool {
        self.backlog.messages > 0 || !self.verdicts.is_empty()
    }

    /// Makes a topology call, after the messages that came before it.
    pub fn call(&mut self, method: &Method) -> Result<Method> {
        let deadline = self.deadline();
        self.drive(deadline, |session| session.backlog.messages == 0)?;
        self.recovery.run(&self.config, deadline, |link| link.call(method, deadline))
    }

    pub fn close(&mut self, deadline: Instant) {
        if let Some(link) = self.recovery.link.take() {
            link.close(deadline);
        }
    }

    pub fn status(&self) -> Status {
        let config = link::resolved(&self.config);
        Status {
            url: config.access.url(),
            transport: if matches!(config.access.route, Route::JsonRpc { .. }) { "jsonrpc" } else { "amqp" },
            connected: self.recovery.link.is_some(),
            opened: self.recovery.opened,
            published: self.published,
            failed: self.failed,
        }
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.config.call_timeout
    }

    fn enqueue(&mut self, message: Message) -> PublishId {
        if self.backlog.messages == 0 {
            (self.bytes_since_send, self.could_not_connect) = (0, false);
        }
        self.backlog.messages += 1;
        self.backlog.bytes += message.record().len();
        self.bytes_since_send += message.record().len();
        self.last_id.0 += 1;
        self.outbox.push(message, self.last_id);
        self.last_id
    }

    fn drive(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let (mut has_progressed, has_backlog) = (false, self.backlog.messages > 1);
        while !is_done(self) {
            // A step that times out drops the link and fails all that is in flight. A broker that has been
            // confirming, and merely has little of the caller's time left, must not be judged so.
            let is_late = has_progressed && time_left(deadline) < self.config.call_timeout / 2;
            if is_late && self.recovery.link.is_some() && has_backlog {
                if !self.linger(deadline) {
                    return Err(Error::timed_out().context("the broker is still confirming deferred messages"));
                }
            } else {
                self.step(deadline)?;
                has_progressed = true;
            }
        }
        Ok(())
    }

    /// Returns whether there may be more to do by the deadline.
    fn linger(&mut self, deadline: Instant) -> bool {
        let is_ready = self.recovery.link.as_ref().is_some_and(|link| link.linger(deadline));
        if is_ready {
            self.send_without_waiting();
        }
        is_ready
    }

    fn step(&mut self, deadline: Instant) -> Result<()> {
        let advanced = self.recovery.run(&self.config, deadline, |link| link.advance(&mut self.outbox, Some(deadline)));
        if let Err(error @ Error { kind: Kind::TimedOut | Kind::Blocked, .. }) = &advanced {
            // The broker may only be slow, and sending these again would double them.
            self.outbox.give_up(error, |parcel| parcel.history == History::Unanswered);
        }
        self.collect();
        advanced
    }

    /// Any trouble leaves the messages waiting for a call that may wait.
    fn send_without_waiting(&mut self) {
        if self.recovery.link.is_some() || !self.could_not_connect {
            self.could_not_connect = !self.recovery.try_once(&self.config, |link| link.advance(&mut self.outbox, None));
            self.collect();
        }
    }

    fn collect(&mut self) {
        for (parcel, outcome) in self.outbox.finished.drain(..) {
            *if outcome.is_ok() { &mut self.published } else { &mut self.failed } += 1;
            self.backlog.messages -= 1;
            self.backlog.bytes -= parcel.message.record().len();
            let failure = |error| Box::new(Failure { error: parcel.history.verdict(error), message: parcel.message });
            self.verdicts.insert(parcel.id, outcome.map_err(failure));
        }
    }

    fn rest(&mut self) {
        if self.backlog.messages == 0 {
            self.outbox.waiting.shrink_to(4);
            self.outbox.finished.shrink_to(4);
            empty_buffer_pool();
            self.recovery.link.iter_mut().for_each(|link| link.rest());
        }
    }
}
