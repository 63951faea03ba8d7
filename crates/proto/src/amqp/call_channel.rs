//! Requests and their replies on one channel, one at a time.

use super::connection::{Connection, Event};
use super::method::Method;
use crate::{Error, Kind, Result};

pub struct CallChannel {
    number: u16,
    is_open: bool,
}

impl CallChannel {
    pub fn new(number: u16) -> Self {
        Self { number, is_open: false }
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn send(&mut self, connection: &mut Connection, method: &Method) {
        if !self.is_open {
            connection.open_channel(self.number);
            self.is_open = true;
        }
        connection.send(self.number, method);
    }

    /// Gives the outcome of the request, if this event of its channel is that.
    pub fn handle(&mut self, event: Event) -> Option<Result<Event>> {
        match event.method {
            Method::ChannelOpenOk { .. } => None,
            Method::ChannelClose { code, reason, .. } => {
                self.is_open = false;
                Some(Err(Error::from_broker(Kind::Refused, code, &reason)))
            }
            _ => Some(Ok(event)),
        }
    }
}
