//! The one error type. Its kind says where the message is.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The caller's input is wrong.
    Invalid,
    /// A connection could not be made or was lost. Another may work.
    Unreachable,
    /// The peer did not answer in time.
    TimedOut,
    /// The broker has stopped reading because of an alarm.
    Blocked,
    Authentication,
    Refused,
    Nack,
    Unroutable,
    /// Sent and never answered: it may still take effect.
    Unconfirmed,
    /// The broker has confirmed a request, and no reply to it came.
    NoReply,
}

impl Kind {
    /// Whether it describes the link to the broker, and is no verdict on a message.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::Unreachable | Self::TimedOut | Self::Blocked | Self::Authentication)
    }

    /// Whether a link that reports it for a whole call is of no more use.
    pub fn ends_link(self) -> bool {
        matches!(self, Self::Unreachable | Self::TimedOut | Self::Authentication | Self::Unconfirmed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Error {
    pub kind: Kind,
    /// The broker's reply code, or 0.
    pub code: u16,
    pub message: String,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, code: 0, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, message)
    }

    pub fn unreachable(message: impl Into<String>) -> Self {
        Self::new(Kind::Unreachable, message)
    }

    pub fn timed_out() -> Self {
        Self::new(Kind::TimedOut, "timed out waiting for an answer")
    }

    pub fn unroutable(exchange: &[u8], routing_key: &[u8]) -> Self {
        let (exchange, key) = (Quoted(exchange), Quoted(routing_key));
        let message = format!("NO_ROUTE - no queue is bound to exchange {exchange} for routing key {key}");
        Self::new(Kind::Unroutable, message).with_code(312)
    }

    pub fn nack(exchange: &[u8], routing_key: &[u8]) -> Self {
        let (exchange, key) = (Quoted(exchange), Quoted(routing_key));
        let message = format!(
            "the broker nacked the message to exchange {exchange} with routing key {key}: a queue is full or unavailable"
        );
        Self::new(Kind::Nack, message)
    }

    pub fn from_broker(kind: Kind, code: u16, text: &[u8]) -> Self {
        Self::new(kind, Printable(text).to_string()).with_code(code)
    }

    pub fn with_code(self, code: u16) -> Self {
        Self { code, ..self }
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// This error as it concerns something that had already been sent.
    pub fn unconfirmed(self) -> Self {
        match self.kind {
            Kind::Unconfirmed => self,
            _ => {
                self.with_kind(Kind::Unconfirmed).with_code(0).context("sent but not confirmed, so it may still arrive")
            }
        }
    }

    /// Whether the queue or exchange that the refused method named does not exist.
    pub fn is_not_found(&self) -> bool {
        self.kind == Kind::Refused && self.code == 404 && !self.is_about_a_stopped_queue()
    }

    /// RabbitMQ also answers 404 for a queue that exists and is not running, as when its node is down. AMQP has no
    /// code for that state, so only RabbitMQ's own words show it. Any other 404, in any words, means "missing".
    fn is_about_a_stopped_queue(&self) -> bool {
        ["NOT_FOUND - home node ", "NOT_FOUND - failed to perform "].iter().any(|start| self.message.contains(start))
            || ["stopped by supervisor", "failed to restart"].iter().any(|end| self.message.ends_with(end))
    }

    pub fn missing(what: &str, name: &[u8]) -> Self {
        Self::new(Kind::Refused, format!("NOT_FOUND - no {what} {}", Quoted(name))).with_code(404)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::unreachable(error.to_string())
    }
}

/// Any bytes as one line of text, so that they can forge no log entry.
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                if character.is_control() {
                    write!(formatter, "{}", character.escape_default())?;
                } else {
                    formatter.write_char(character)?;
                }
            }
            write!(formatter, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// A name for an error message: printable, in quotes, and no longer than a valid name.
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "'{}'", Printable(&self.0[..self.0.len().min(255)]))
    }
}
