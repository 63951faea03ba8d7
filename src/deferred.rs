//! A request's deferred messages, across its objects and sessions.

use std::cell::Cell;
use std::num::NonZeroU64;

use vorpal_bunny_client::Quoted;
use vorpal_bunny_client::session::Failure;

use crate::{SESSIONS, lifecycle};

thread_local! {
    /// Numbers messages and owners alike, from 1.
    static UPCOMING_SERIAL: Cell<NonZeroU64> = const { Cell::new(NonZeroU64::MIN) };
    static IS_IN_USE: Cell<bool> = const { Cell::new(false) };
}

pub fn upcoming_serial() -> u64 {
    UPCOMING_SERIAL.get().get()
}

pub fn next_serial() -> u64 {
    IS_IN_USE.set(true);
    UPCOMING_SERIAL.replace(UPCOMING_SERIAL.get().saturating_add(1)).get()
}

/// Whether this request has deferred anything.
pub fn is_in_use() -> bool {
    IS_IN_USE.get()
}

/// One object's share of the deferred messages.
#[derive(Default)]
pub struct Account(Cell<Option<u64>>);

impl Account {
    pub fn owner(&self) -> u64 {
        let owner = self.0.get().unwrap_or_else(next_serial);
        self.0.set(Some(owner));
        owner
    }

    /// Returns how many were deferred since the last flush, and those that failed.
    pub fn flush(&self) -> (u64, Vec<Failure>) {
        let (mut count, mut failures) = (0, Vec::new());
        if let Some(owner) = self.0.take() {
            SESSIONS.each_held(|session| {
                if let own @ 1.. = session.deferred.take_count(owner) {
                    session.settle();
                    (count, failures) = (own, session.deferred.take_failures(|ticket| ticket.owner == owner));
                }
            });
        }
        (count, failures)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(owner) = self.0.get() {
            SESSIONS.each_held(|session| _ = session.deferred.take_count(owner));
        }
    }
}

/// Settles what was deferred from `first_serial` on, whoever owns it, and returns what failed.
pub fn flush_from(first_serial: u64) -> Vec<Failure> {
    let mut failures = Vec::new();
    if first_serial != upcoming_serial() {
        SESSIONS.each_held(|session| {
            session.settle();
            failures.append(&mut session.deferred.take_failures(|ticket| ticket.serial >= first_serial));
            session.deferred.close_clean_accounts();
        });
        failures.sort_by_key(|failure| failure.ticket.serial);
    }
    failures
}

/// Settles all that the request has left, and returns what failed.
pub fn finish_request() -> Vec<Failure> {
    if IS_IN_USE.replace(false) { flush_from(0) } else { Vec::new() }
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
        crate::zend::engine::log(&format!(
            "a deferred message failed (exchange {}, routing key {}, message id {}): {error}",
            Quoted(message.exchange()),
            Quoted(message.routing_key()),
            Quoted(&message.properties().message_id.unwrap_or_default()),
        ));
    }
}
