//! Finds out whether the broker would read a message now, and leaves no message behind.
//!
//! During an alarm the broker goes on answering a connection until it sees a publish. So a ping publishes, inside a
//! transaction that it rolls back.

use super::connection::{Connection, Event};
use super::method::Method;
use crate::message::{Message, Properties};

pub struct PingChannel {
    number: u16,
    is_open: bool,
    is_waiting: bool,
    /// The user may not write to the default exchange. The refusal answers a ping as well, but the broker logs each
    /// one as an error, so later pings on this connection do not publish.
    was_refused: bool,
}

impl PingChannel {
    pub fn new(number: u16) -> Self {
        Self { number, is_open: false, is_waiting: false, was_refused: false }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// Whether a ping has yet to be answered.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Sends nothing while an earlier ping is unanswered, since that one's answer will prove the same.
    pub fn send(&mut self, connection: &mut Connection) {
        if std::mem::replace(&mut self.is_waiting, true) {
            return;
        }
        if !std::mem::replace(&mut self.is_open, true) {
            connection.open_channel(self.number);
            connection.send(self.number, &Method::TxSelect {});
        }
        if !self.was_refused {
            // The broker blocks between a message's header and its body, so the notice comes before any answer.
            Message::new(b"", b"", false, &mut Properties::default(), b"?")
                .and_then(|message| connection.publish(self.number, &message))
                .expect("this message is valid");
        }
        connection.send(self.number, &Method::TxRollback {});
    }

    pub fn handle(&mut self, event: &Event) {
        match event.method {
            Method::TxRollbackOk {} => self.is_waiting = false,
            Method::ChannelClose { .. } => *self = Self { was_refused: true, ..Self::new(self.number) },
            _ => {}
        }
    }
}
