//! The account of a session's deferred messages: whose they are, which failed, and the window.

use std::collections::BTreeMap;

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::message::Message;

use super::Ticket;

const WINDOW_MESSAGES: usize = 10_000;
const WINDOW_BYTES: usize = 64 << 20;
/// Less than this is left for the flush, which spares a page its system calls.
const SEND_BYTES: usize = 48 << 10;

#[derive(Debug)]
pub struct Failure {
    pub ticket: Ticket,
    pub message: Message,
    pub error: Error,
}

/// One owner's messages since its last flush.
struct Tally {
    first_serial: u64,
    deferred: u64,
    /// Failures that the end of a handler has reported.
    reported: u64,
}

#[derive(Default)]
pub struct Deferred {
    counts: BTreeMap<u64, Tally>,
    unsettled: usize,
    failures: Vec<Failure>,
    /// Of the unsettled and the failures.
    bytes: usize,
    bytes_since_send: usize,
    pub(super) could_not_connect: bool,
}

impl Deferred {
    pub fn is_settled(&self) -> bool {
        self.unsettled == 0
    }

    /// Whether the request still has business here.
    pub fn is_in_use(&self) -> bool {
        !(self.is_settled() && self.failures.is_empty() && self.counts.is_empty())
    }

    pub fn is_full(&self) -> bool {
        self.unsettled + self.failures.len() >= WINDOW_MESSAGES || self.bytes >= WINDOW_BYTES
    }

    /// Starts the owner's count again, and returns what it was, less the failures already reported.
    pub fn take_count(&mut self, owner: u64) -> u64 {
        self.counts.remove(&owner).map_or(0, |tally| tally.deferred - tally.reported)
    }

    /// Hands over the failures that `chosen` picks, in the order in which they were deferred.
    pub fn take_failures(&mut self, chosen: impl Fn(&Ticket) -> bool) -> Vec<Failure> {
        let mut taken: Vec<_> = self.failures.extract_if(.., |failure| chosen(&failure.ticket)).collect();
        self.failures.shrink_to_fit();
        for Failure { ticket, message, .. } in &taken {
            self.bytes -= message.record().len();
            self.counts.entry(ticket.owner).and_modify(|tally| tally.reported += 1);
        }
        taken.sort_by_key(|failure| failure.ticket.serial);
        taken
    }

    /// Hands over the failures that no flush can report, since their owner's count is gone.
    pub fn take_orphaned_failures(&mut self) -> Vec<Failure> {
        let counts = std::mem::take(&mut self.counts);
        let orphaned = self.take_failures(|ticket| !counts.contains_key(&ticket.owner));
        self.counts = counts;
        orphaned
    }

    /// Ends each count that began with the serial `first` or later, and has no failure left to report.
    pub fn close_clean_accounts(&mut self, first: u64) {
        self.counts.retain(|owner, tally| {
            tally.first_serial < first || self.failures.iter().any(|failure| failure.ticket.owner == *owner)
        });
    }

    /// Fills in the ticket's index.
    pub(super) fn admit(&mut self, message: &Message, ticket: Ticket) -> Ticket {
        if self.is_settled() {
            (self.bytes_since_send, self.could_not_connect) = (0, false);
        }
        self.unsettled += 1;
        self.bytes += message.record().len();
        self.bytes_since_send += message.record().len();
        let tally =
            self.counts.entry(ticket.owner).or_insert(Tally { first_serial: ticket.serial, deferred: 0, reported: 0 });
        tally.deferred += 1;
        Ticket { index: tally.deferred - 1, ..ticket }
    }

    /// True once for each write's worth of messages.
    pub(super) fn is_due_to_send(&mut self) -> bool {
        let is_due = self.bytes_since_send >= SEND_BYTES;
        if is_due {
            self.bytes_since_send = 0;
        }
        is_due
    }

    pub(super) fn record(&mut self, size: usize, outcome: Result<(), Box<Failure>>) {
        self.unsettled -= 1;
        match outcome {
            Ok(()) => self.bytes -= size,
            Err(failure) => self.failures.push(*failure),
        }
    }

    pub(super) fn no_room(&self, outage: Option<Error>) -> Error {
        let cause = outage.unwrap_or_else(|| {
            Error::unreachable(format!(
                "{} have failed, and wait for flush() on the objects that deferred them",
                self.failures.len()
            ))
        });
        cause.context("the message was not taken, as 10,000 deferred messages or 64 MiB are unsettled")
    }
}
