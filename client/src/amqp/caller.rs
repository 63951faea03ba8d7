//! Requests and their replies on one channel, one at a time.

use super::{Connection, Event, Method};
use crate::{Error, Kind, Result};

pub struct Caller {
    channel: u16,
    is_open: bool,
}

impl Caller {
    pub fn new(channel: u16) -> Self {
        Self { channel, is_open: false }
    }

    pub fn channel(&self) -> u16 {
        self.channel
    }

    pub fn send(&mut self, connection: &mut Connection, method: &Method) {
        if !self.is_open {
            connection.open_channel(self.channel);
            self.is_open = true;
        }
        connection.send(self.channel, method);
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
