//! What a dead letter says about its last failure.

use super::envelope::{Envelope, latest_death};
use super::headers;
use crate::Printable;
use crate::message::{Table, Value};

/// Earlier releases recorded no place or time, and the broker records no exception.
#[derive(Debug, Default, PartialEq)]
pub struct FailureRecord {
    pub attempts: u32,
    pub exception: Option<Vec<u8>>,
    pub error: Option<Vec<u8>>,
    pub location: Option<Vec<u8>>,
    pub host: Option<Vec<u8>>,
    pub unix_ms: Option<i64>,
}

impl FailureRecord {
    /// For a letter in the dead queue of `queue`.
    pub fn of(envelope: &Envelope, queue: &[u8]) -> Self {
        let text = |name| envelope.notes.get(name)?.as_text().filter(|text| !text.is_empty()).map(Vec::from);
        let ours = Self {
            attempts: envelope.failed_attempts,
            exception: text(headers::EXCEPTION),
            error: text(headers::ERROR),
            location: text(headers::LOCATION),
            host: text(headers::HOST),
            unix_ms: envelope.notes.get(headers::FAILED_AT).and_then(Value::as_int),
        };
        // A letter may have failed in a handler first and been moved by the broker later, or the other way round.
        let is_later =
            |brokers: &Self| ours.attempts == 0 || (ours.unix_ms.is_some() && brokers.unix_ms > ours.unix_ms);
        let death = envelope.properties.headers.as_ref().and_then(latest_death);
        death.and_then(|death| Self::by_broker(death, queue, ours.attempts)).filter(is_later).unwrap_or(ours)
    }

    fn by_broker(death: &Table, queue: &[u8], earlier_attempts: u32) -> Option<Self> {
        death.get("queue")?.as_text().filter(|from| *from == queue)?;
        let error = match death.get("reason")?.as_text()? {
            b"delivery_limit" => "it reached its queue's delivery limit, as when its worker crashes each time".into(),
            other => format!("the broker dead-lettered it: {}", Printable(other)),
        };
        let Value::Timestamp(seconds) = death.get("time")? else { return None };
        let unix_ms = i64::try_from(*seconds).ok().and_then(|seconds| seconds.checked_mul(1000));
        Some(Self { attempts: earlier_attempts + 1, error: Some(error.into()), unix_ms, ..Self::default() })
    }
}
