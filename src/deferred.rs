//! A request's deferred messages, across its objects and sessions.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::session::{Failure, Ticket};
use vorpal_bunny_proto::Quoted;

use crate::zend::engine;
use crate::{SESSIONS, lifecycle};

thread_local! {
    /// Numbers messages, owners and scopes alike, from 1.
    static UPCOMING_SERIAL: Cell<u64> = const { Cell::new(1) };
    /// The scopes that have been entered, each with its Fiber.
    static HANDLERS: RefCell<Vec<(u64, usize)>> = const { RefCell::new(Vec::new()) };
    static UNREPORTED: RefCell<Vec<Failure>> = const { RefCell::new(Vec::new()) };
    static IS_IN_USE: Cell<bool> = const { Cell::new(false) };
}

fn take_serial() -> u64 {
    UPCOMING_SERIAL.replace(UPCOMING_SERIAL.get() + 1)
}

fn next_serial() -> u64 {
    IS_IN_USE.set(true);
    take_serial()
}

/// One object's share of the deferred messages.
#[derive(Default)]
pub struct Account(Cell<Option<u64>>);

impl Account {
    pub fn ticket(&self) -> Ticket {
        let owner = self.0.get().unwrap_or_else(next_serial);
        self.0.set(Some(owner));
        let fiber = engine::current_fiber();
        let handler =
            HANDLERS.with_borrow(|running| running.iter().rfind(|scope| scope.1 == fiber).map_or(0, |scope| scope.0));
        Ticket { owner, serial: next_serial(), handler, index: 0 }
    }

    /// Returns how many were deferred since the last flush, and those that failed.
    pub fn flush(&self, config: &Arc<Config>) -> (u64, Vec<Failure>) {
        let Some(owner) = self.0.take() else { return (0, Vec::new()) };
        SESSIONS.with(config, |session| {
            session.settle();
            (session.deferred.take_count(owner), session.deferred.take_failures(|ticket| ticket.owner == owner))
        })
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(owner) = self.0.get() {
            SESSIONS.each_held(|session| _ = session.deferred.take_count(owner));
        }
    }
}

/// One run of a handler or a hook, which answers for what is deferred meanwhile.
pub struct Scope(u64);

impl Scope {
    pub fn enter() -> Self {
        let start = take_serial();
        HANDLERS.with_borrow_mut(|running| running.push((start, engine::current_fiber())));
        Self(start)
    }

    /// Settles its messages, whoever owns them, and returns those that failed.
    pub fn flush(self) -> Vec<Failure> {
        let start = self.0;
        drop(self);
        // Those of a handler that is suspended in another Fiber are that handler's.
        let is_others =
            |ticket: &Ticket| HANDLERS.with_borrow(|running| running.iter().any(|scope| scope.0 == ticket.handler));
        match UPCOMING_SERIAL.get() - start {
            1 => Vec::new(),
            _ => flush_from(start, |ticket| ticket.serial > start && !is_others(ticket)),
        }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        HANDLERS.with_borrow_mut(|running| running.retain(|scope| scope.0 != self.0));
    }
}

fn flush_from(first_serial: u64, chosen: impl Fn(&Ticket) -> bool) -> Vec<Failure> {
    let mut failures = Vec::new();
    SESSIONS.each_held(|session| {
        session.settle_for_all();
        failures.append(&mut session.deferred.take_failures(&chosen));
        session.deferred.close_clean_accounts(first_serial);
    });
    failures.sort_by_key(|failure| failure.ticket.serial);
    failures
}

/// Settles all that the request has left, and returns what failed.
pub fn finish_request() -> Vec<Failure> {
    HANDLERS.take();
    if IS_IN_USE.replace(false) {
        UNREPORTED.take().into_iter().chain(flush_from(0, |_| true)).collect()
    } else {
        Vec::new()
    }
}

pub fn report_later(failures: Vec<Failure>) {
    UNREPORTED.with_borrow_mut(|unreported| unreported.extend(failures));
}

/// For failures that no PHP code will hear of.
pub fn report(failures: &[Failure]) {
    if !failures.is_empty() {
        log(failures);
        lifecycle::fail_exit_status();
    }
}

pub fn log(failures: &[Failure]) {
    for Failure { message, error, .. } in failures {
        engine::log(&format!(
            "a deferred message failed (exchange {}, routing key {}, message id {}): {error}",
            Quoted(message.exchange()),
            Quoted(message.routing_key()),
            Quoted(&message.properties().message_id.unwrap_or_default()),
        ));
    }
}
