//! A session: the messages of one login, and what their senders are told, on whichever route.

mod backoff;
mod defaults;
mod deferred;
mod recovery;

use std::sync::Arc;
use std::time::Instant;

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::message::{Message, empty_buffer_pool};
use vorpal_bunny_proto::outbox::{History, Outbox};
use vorpal_bunny_proto::{Error, Kind, Result};

use self::defaults::Defaults;
pub use self::deferred::{Deferred, Failure};
use self::recovery::Recovery;
use crate::config::{Config, Route};
use crate::link;
pub use crate::link::Ticket;
use crate::net::time_left;

#[derive(Clone, Debug)]
pub struct Status {
    pub url: String,
    pub transport: &'static str,
    pub connected: bool,
    pub opened: u64,
    pub published: u64,
    pub failed: u64,
}

pub struct Session {
    /// That of the latest caller. Its access never changes, its timeouts may.
    pub(crate) config: Arc<Config>,
    /// That of the deferring caller with the longest timeout.
    most_patient: Arc<Config>,
    pub defaults: Defaults,
    pub deferred: Deferred,
    recovery: Recovery,
    outbox: Outbox<Ticket>,
    /// The outcome of the message that [`Session::publish`] waits for.
    awaited: Option<std::result::Result<(), Box<Failure>>>,
    awaited_ticket: Ticket,
    published: u64,
    failed: u64,
}

impl Session {
    pub fn new(config: Arc<Config>) -> Self {
        Self {
            most_patient: config.clone(),
            config,
            defaults: Defaults::default(),
            deferred: Deferred::default(),
            recovery: Recovery::default(),
            outbox: Outbox::default(),
            awaited: None,
            awaited_ticket: Ticket::default(),
            published: 0,
            failed: 0,
        }
    }

    /// Success means that the broker has confirmed the message and, if mandatory, routed it.
    pub fn publish(&mut self, message: Message) -> std::result::Result<(), Box<Failure>> {
        self.awaited_ticket.index += 1;
        let ticket = self.awaited_ticket;
        // Behind deferred messages it may have to be left in flight.
        let copy = (!self.deferred.is_settled()).then(|| message.clone());
        self.outbox.push(message, ticket);
        let driven = self.drive(self.deadline(), |session| session.awaited.is_some());
        if let Err(error) = &driven {
            self.outbox.give_up(error, |parcel| parcel.id == ticket);
            self.collect();
        }
        self.rest();
        self.awaited_ticket.index += 1;
        self.awaited.take().unwrap_or_else(|| {
            let (error, message) =
                driven.err().zip(copy).expect("only a drive that ran out of time leaves it unsettled");
            Err(Box::new(Failure { ticket, message, error: error.unconfirmed() }))
        })
    }

    /// Takes the message, unless the window is full and stays so. [`Session::settle`] finishes the job.
    pub fn defer(&mut self, message: Message, ticket: Ticket) -> Result<()> {
        self.make_room()?;
        if self.deferred.is_settled() || self.config.call_timeout > self.most_patient.call_timeout {
            self.most_patient = self.config.clone();
        }
        let ticket = self.deferred.admit(&message, ticket);
        self.outbox.push(message, ticket);
        if self.deferred.is_due_to_send() {
            self.send_without_waiting();
        }
        Ok(())
    }

    pub fn make_room(&mut self) -> Result<()> {
        if !self.deferred.is_full() {
            return Ok(());
        }
        let driven =
            self.drive(self.deadline(), |session| !session.deferred.is_full() || session.deferred.is_settled());
        if self.deferred.is_full() { Err(self.deferred.no_room(driven.err())) } else { Ok(()) }
    }

    /// Settles every deferred message, for as long as the broker makes progress.
    pub fn settle(&mut self) {
        while !self.deferred.is_settled() {
            if let Err(error) = self.step(self.deadline()) {
                self.outbox.give_up(&error, |_| true);
                self.collect();
            }
        }
        self.rest();
    }

    /// Like [`Session::settle`], where there is no caller whose timeout would apply.
    pub fn settle_for_all(&mut self) {
        self.config = self.most_patient.clone();
        self.settle();
    }

    /// Like [`Session::settle`], but an alarm is an error that leaves the messages in flight.
    pub fn settle_unless_blocked(&mut self) -> Result<()> {
        let deadline = self.deadline();
        self.send_without_waiting();
        while !self.deferred.is_settled() {
            if let Some(blocked) = self.recovery.link.as_ref().and_then(|link| link.blocked()) {
                return Err(blocked.clone());
            }
            if !self.linger(deadline) {
                self.settle();
            }
        }
        Ok(())
    }

    /// Makes a topology call, after the deferred messages that came before it.
    pub fn call(&mut self, method: &Method) -> Result<Method> {
        let deadline = self.deadline();
        self.drive(deadline, |session| session.deferred.is_settled())?;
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

    fn drive(&mut self, deadline: Instant, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut has_progressed = false;
        while !is_done(self) {
            // A broker that is working through deferred messages must not be judged by what time is left.
            let is_late = has_progressed && time_left(deadline) < self.config.call_timeout / 2;
            if is_late && self.recovery.link.is_some() && !self.deferred.is_settled() {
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
        if self.recovery.link.is_some() || !self.deferred.could_not_connect {
            self.deferred.could_not_connect =
                !self.recovery.try_once(&self.config, |link| link.advance(&mut self.outbox, None));
            self.collect();
        }
    }

    fn collect(&mut self) {
        for (parcel, outcome) in self.outbox.finished.drain(..) {
            *if outcome.is_ok() { &mut self.published } else { &mut self.failed } += 1;
            let (ticket, size) = (parcel.id, parcel.message.record().len());
            let outcome = outcome.map_err(|error| {
                Box::new(Failure { ticket, error: parcel.history.verdict(error), message: parcel.message })
            });
            match ticket.owner {
                0 if ticket == self.awaited_ticket => self.awaited = Some(outcome),
                0 => {}
                _ => self.deferred.record(size, outcome),
            }
        }
    }

    fn rest(&mut self) {
        if self.deferred.is_settled() {
            self.outbox.waiting.shrink_to(4);
            self.outbox.finished.shrink_to(4);
            empty_buffer_pool();
            self.recovery.link.iter_mut().for_each(|link| link.rest());
        }
    }
}
