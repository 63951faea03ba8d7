//! What the gateway serves beyond the plugin's protocol.
//!
//! Input is given as bytes that follow the JSON request and one line feed.

use serde::{Deserialize, Serialize};

use super::envelope::Fault;
use crate::amqp::{Content, ReplyMessage};
use crate::outbox::History;
use crate::wire::{Reader, put_long_string, put_short_string};
use crate::{Error, Kind};

pub const CONTENT_TYPE: &str = "application/x-vorpal-bunny";
/// Takes message records, and answers with a [`Report`].
pub const PUBLISH: &str = "publish";
/// Goes on waiting for the session's batch, after a [`Report`] that was pending.
pub const AWAIT: &str = "await";
/// Takes one encoded AMQP method, and answers as `call` does.
pub const INVOKE: &str = "invoke";
/// Takes one record and, as its parameter, the milliseconds to wait. Answers with a [`Report`] and, if that has no
/// failure, the reply's record.
pub const REQUEST: &str = "request";
/// Answers if a publish could reach the broker now.
pub const PING: &str = "ping";
pub const MAX_BATCH: usize = 2500;

/// Every one of the `count` messages that is not listed was confirmed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub count: usize,
    /// The time is up and the broker is still confirming, so this says nothing yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
    /// By rising index.
    pub failures: Vec<ReportedFailure>,
}

impl Report {
    /// Whether it can be the answer to a batch of `count`.
    pub fn is_about(&self, count: usize) -> bool {
        !self.pending
            && self.count == count
            && self.failures.is_sorted_by(|earlier, later| earlier.index < later.index)
            && self.failures.last().is_none_or(|last| last.index < count)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedFailure {
    pub index: usize,
    /// Whether it was handed to the broker.
    pub sent: bool,
    pub error: Error,
}

impl ReportedFailure {
    pub fn new(index: usize, history: History, error: Error) -> Self {
        // After an outage the client may try again, and gives the verdict itself.
        let error = if error.kind.is_outage() { error } else { history.verdict(error) };
        Self { index, sent: history > History::Suspect, error }
    }
}

/// Never 404 or 500, on which the 2011 class publishes again.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            Kind::Invalid => 400,
            Kind::Authentication => 401,
            Kind::Refused | Kind::Nack | Kind::Unroutable => 422,
            Kind::Unreachable | Kind::TimedOut | Kind::Blocked => 503,
            Kind::Unconfirmed | Kind::NoReply => 504,
        };
        Self::with_cause(code, error)
    }
}

impl Fault {
    pub fn with_cause(code: u16, cause: Error) -> Self {
        Self::new(code, &cause.message, serde_json::json!(cause))
    }

    /// The cause, where a gateway gave it.
    pub fn cause(&self) -> Option<Error> {
        Error::deserialize(&self.error).ok()
    }
}

/// Appends a reply in the form of a message's record. Its properties are whatever its sender gave it.
pub fn write_reply(out: &mut Vec<u8>, reply: &ReplyMessage) {
    put_short_string(out, &reply.exchange);
    put_short_string(out, &reply.routing_key);
    out.push(0);
    put_long_string(out, &reply.content.properties);
    put_long_string(out, &reply.content.body);
}

pub fn read_reply(record: &[u8]) -> Option<ReplyMessage> {
    let mut reader = Reader(record);
    let (exchange, routing_key, _mandatory) =
        (reader.short_string()?.into(), reader.short_string()?.into(), reader.u8()?);
    let content = Content { properties: reader.long_string()?.into(), body: reader.long_string()?.into() };
    reader.0.is_empty().then_some(ReplyMessage { exchange, routing_key, content })
}

/// A request may be no larger than either of the gateway's limits.
pub fn too_large(what: &str, limit: usize) -> Error {
    Error::invalid(format!(
        "the {what} is too large for the gateway, whose --max-request-bytes and --max-bytes-in-flight allow {limit}"
    ))
}
