//! A request's deferred messages on one session: who deferred each, which failed, and how many may wait.

use std::sync::Arc;

use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::session::{Backlog, ById, Failure, PublishId, Session};
use vorpal_bunny_proto::{Error, Result};

const WINDOW_MESSAGES: usize = 10_000;
const WINDOW_BYTES: usize = 64 << 20;

/// Which handlers fail if a message does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charge {
    NoHandler,
    /// The one that runs in this scope.
    Scope(u64),
    /// It came from a Fiber that an event loop resumed, so any handler that was running may have caused it.
    AllRunning,
}

/// Where a deferred message came from.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The object that deferred it.
    pub owner: u64,
    /// Its position among that object's messages since the last flush.
    pub index: u64,
    /// Its position among all that the request deferred, on any session.
    pub serial: u64,
    pub charge: Charge,
}

pub struct Ledger {
    /// That of the deferring object with the longest timeout. It applies where no caller is waiting.
    pub most_patient: Arc<Config>,
    undecided: ById<Origin>,
    /// They take room in the window until they are reported.
    failed: Vec<(Origin, Arc<Failure>)>,
    failed_bytes: usize,
}

impl Ledger {
    pub fn new(config: Arc<Config>) -> Self {
        Self { most_patient: config, undecided: ById::default(), failed: Vec::new(), failed_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.undecided.is_empty() && self.failed.is_empty()
    }

    pub fn record(&mut self, id: PublishId, origin: Origin, config: &Arc<Config>) {
        if self.undecided.is_empty() || config.call_timeout > self.most_patient.call_timeout {
            self.most_patient = config.clone();
        }
        self.undecided.push(id, origin);
    }

    /// Waits for the verdicts of the chosen messages.
    pub fn flush(&mut self, session: &mut Session, chosen: impl Fn(&Origin) -> bool) {
        session
            .flush(&self.undecided.iter().filter(|(_, origin)| chosen(origin)).map(|(id, _)| *id).collect::<Vec<_>>());
        self.update(session);
    }

    /// Takes the verdicts that the session has reached, and returns what it has left.
    fn update(&mut self, session: &mut Session) -> Backlog {
        let (verdicts, backlog) = session.take_verdicts();
        for (id, verdict) in verdicts {
            if let (Some(origin), Err(failure)) = (self.undecided.remove(id), verdict) {
                self.failed_bytes += failure.message.record().len();
                self.failed.push((origin, failure));
            }
        }
        backlog
    }

    /// Waits, if the window is full, until there is room for one more message.
    pub fn make_room(&mut self, session: &mut Session) -> Result<()> {
        let (mut backlog, mut waited) = (self.update(session), Ok(()));
        // A message that fails leaves the backlog and keeps its room, so one wait may not be enough.
        while self.is_full(backlog) && backlog.messages > 0 && waited.is_ok() {
            waited = session.wait_for_room(|backlog| !self.is_full(backlog));
            backlog = self.update(session);
        }
        if !self.is_full(backlog) {
            return Ok(());
        }
        let cause = waited.err().unwrap_or_else(|| {
            let count = self.failed.len();
            Error::unreachable(format!("{count} have failed, and wait for flush() on the objects that deferred them"))
        });
        Err(cause.context("the message was not taken, as 10,000 deferred messages or 64 MiB are unsettled"))
    }

    pub fn failures(&self) -> impl Iterator<Item = &(Origin, Arc<Failure>)> {
        self.failed.iter()
    }

    pub fn take_failures(&mut self, chosen: impl Fn(&Origin) -> bool) -> Vec<(Origin, Arc<Failure>)> {
        let taken: Vec<_> = self.failed.extract_if(.., |(origin, _)| chosen(origin)).collect();
        self.failed.shrink_to_fit();
        self.failed_bytes -= taken.iter().map(|(_, failure)| failure.message.record().len()).sum::<usize>();
        taken
    }

    fn is_full(&self, backlog: Backlog) -> bool {
        backlog.messages + self.failed.len() >= WINDOW_MESSAGES || backlog.bytes + self.failed_bytes >= WINDOW_BYTES
    }
}
