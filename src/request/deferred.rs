//! A request's deferred messages, and who hears of each failure: the object that deferred the message, the
//! handler during which it did, or in the end the error log.

use std::collections::BTreeMap;
use std::sync::Arc;

use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::session::{Failure, Session};
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::message::Message;

use super::background_log;
use super::failures::DeferredFailure;
use super::ledger::{Charge, Ledger, Origin};
use super::sessions::SESSIONS;
use super::termination::Reprieve;
use crate::zend::engine::{self, FrameId};

/// One object's messages since its last flush.
struct Tally {
    first_serial: u64,
    deferred: u64,
    /// Failures that the end of a handler has reported.
    reported: u64,
}

/// One run of a handler or a hook.
struct OpenScope {
    /// A serial, so all that is deferred in the scope has a greater one.
    start: u64,
    /// The call of `consume()` that runs it.
    frame: FrameId,
}

#[derive(Default)]
pub struct Deferred {
    last_serial: u64,
    ledgers: Vec<Ledger>,
    /// By owner.
    tallies: BTreeMap<u64, Tally>,
    scopes: Vec<OpenScope>,
    unreported: Vec<DeferredFailure>,
    /// Inside, None where there can be none.
    reprieve: Option<Option<Reprieve>>,
}

impl Deferred {
    /// Hands the message to `session`, unless its window is full and stays so. Also returns the failures that were
    /// dropped from a full window: their objects are gone, and in a daemon they would fill it for good.
    pub fn add(
        &mut self,
        session: &mut Session,
        config: &Arc<Config>,
        owner: u64,
        message: Message,
    ) -> (Result<()>, Vec<DeferredFailure>) {
        let (charge, position) = (self.charge(), self.position_of(config));
        let (ledger, mut orphaned) = (&mut self.ledgers[position], Vec::new());
        if let Err(error) = ledger.make_room(session) {
            orphaned = ledger.take_failures(|origin| !self.tallies.contains_key(&origin.owner));
            if orphaned.is_empty() {
                return (Err(error), Vec::new());
            }
        }
        self.reprieve.get_or_insert_with(Reprieve::begin);
        background_log::follow_error_log();
        self.last_serial += 1;
        let serial = self.last_serial;
        let tally = self.tallies.entry(owner).or_insert(Tally { first_serial: serial, deferred: 0, reported: 0 });
        ledger.record(
            session.defer(message, background_log::write),
            Origin { owner, index: tally.deferred, serial, charge },
            config,
        );
        tally.deferred += 1;
        (Ok(()), in_order(orphaned))
    }

    /// Returns how many the object has deferred since its last flush, and those that failed.
    pub fn flush_owner(&mut self, config: &Arc<Config>, owner: u64) -> (u64, Vec<DeferredFailure>) {
        let Some(tally) = self.tallies.remove(&owner) else { return (0, Vec::new()) };
        let position = self.position_of(config);
        let (ledger, is_own) = (&mut self.ledgers[position], |origin: &Origin| origin.owner == owner);
        SESSIONS.with(config, |session| ledger.flush(session, is_own));
        let failures = ledger.take_failures(is_own);
        self.ledgers.retain(|ledger| !ledger.is_empty());
        (tally.deferred - tally.reported, in_order(failures))
    }

    pub fn forget_owner(&mut self, owner: u64) {
        self.tallies.remove(&owner);
    }

    /// Called by the method that is about to run a handler. Returns the scope's start.
    pub fn open_scope(&mut self) -> u64 {
        self.last_serial += 1;
        self.scopes.push(OpenScope { start: self.last_serial, frame: engine::current_frame() });
        self.last_serial
    }

    pub fn close_scope(&mut self, start: u64) {
        self.scopes.retain(|scope| scope.start != start);
    }

    /// Closes the scope, waits for what was deferred in it by any object, and returns what failed.
    pub fn flush_scope(&mut self, start: u64) -> Vec<DeferredFailure> {
        self.close_scope(start);
        if self.last_serial == start {
            return Vec::new();
        }
        self.flush_all();
        let is_ours = |origin: &Origin| {
            origin.charge == Charge::Scope(start) || (origin.charge == Charge::AllRunning && origin.serial > start)
        };
        let is_shared = |origin: &Origin| {
            origin.charge == Charge::AllRunning && self.scopes.iter().any(|other| other.start < origin.serial)
        };
        let mut failures = Vec::new();
        for ledger in &mut self.ledgers {
            for (origin, failure) in ledger.take_failures(|origin| is_ours(origin) && !is_shared(origin)) {
                self.tallies.entry(origin.owner).and_modify(|tally| tally.reported += 1);
                failures.push((origin, failure));
            }
            failures.extend(ledger.failures().filter(|(origin, _)| is_ours(origin)).cloned());
        }
        self.ledgers.retain(|ledger| !ledger.is_empty());
        // An object that began deferring in this scope starts its count again, as after a flush of its own.
        self.tallies.retain(|owner, tally| {
            let mut kept = self.ledgers.iter().flat_map(Ledger::failures);
            tally.first_serial < start || kept.any(|(origin, _)| origin.owner == *owner)
        });
        in_order(failures)
    }

    /// For failures that could not be given to PHP code.
    pub fn report_at_end(&mut self, failures: Vec<DeferredFailure>) {
        self.unreported.extend(failures);
    }

    /// Waits for all that is left, and gives `report` every failure that no one has heard of.
    pub fn finish(mut self, report: impl FnOnce(&[DeferredFailure])) {
        self.flush_all();
        let failures = self.ledgers.iter_mut().flat_map(|ledger| ledger.take_failures(|_| true)).collect();
        self.unreported.extend(in_order(failures));
        report(&self.unreported);
    }

    fn flush_all(&mut self) {
        for ledger in &mut self.ledgers {
            SESSIONS.with(&ledger.most_patient.clone(), |session| ledger.flush(session, |_| true));
        }
    }

    /// The handler that is deferring is the nearest one among the callers, also across a Fiber that it started.
    fn charge(&self) -> Charge {
        if self.scopes.is_empty() {
            return Charge::NoHandler;
        }
        match engine::call_stack().find_map(|frame| self.scopes.iter().rfind(|scope| scope.frame == frame)) {
            Some(scope) => Charge::Scope(scope.start),
            None if engine::is_in_fiber() => Charge::AllRunning,
            None => Charge::NoHandler,
        }
    }

    fn position_of(&mut self, config: &Arc<Config>) -> usize {
        let is_its =
            |ledger: &Ledger| Arc::ptr_eq(&ledger.most_patient, config) || ledger.most_patient.access == config.access;
        self.ledgers.iter().rposition(is_its).unwrap_or_else(|| {
            self.ledgers.push(Ledger::new(config.clone()));
            self.ledgers.len() - 1
        })
    }
}

fn in_order(mut failures: Vec<(Origin, Arc<Failure>)>) -> Vec<DeferredFailure> {
    failures.sort_by_key(|(origin, _)| origin.serial);
    failures.into_iter().map(|(origin, failure)| DeferredFailure { index: origin.index, failure }).collect()
}
