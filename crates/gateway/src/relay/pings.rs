//! Pings. All that are waiting share one round trip.

use vorpal_bunny_proto::amqp::{Connection, Event, PingChannel};
use vorpal_bunny_proto::{Error, Result};

use super::channel_numbers::ChannelNumbers;
use super::job::{Caller, TimeLimit};

#[derive(Default)]
pub struct Pings {
    pub waiting: Vec<Caller<Result<()>>>,
    channel: Option<PingChannel>,
}

impl Pings {
    /// Returns whether it gave the connection anything.
    pub fn send(&mut self, connection: &mut Connection, numbers: &mut ChannelNumbers) -> bool {
        if self.waiting.is_empty() {
            return false;
        }
        self.channel = self.channel.take().or_else(|| numbers.take(0, connection).map(PingChannel::new));
        self.channel.as_mut().filter(|channel| !channel.is_waiting()).map(|channel| channel.send(connection)).is_some()
    }

    pub fn handle(&mut self, event: &Event) {
        let Some(channel) = self.channel.as_mut().filter(|channel| channel.number() == event.channel) else { return };
        channel.handle(event);
        if !channel.is_waiting() {
            self.waiting.drain(..).for_each(|caller| caller.answer(Ok(())));
        }
    }

    pub fn fail_waiting(&mut self, error: &Error, chosen: impl Fn(TimeLimit) -> bool) {
        self.waiting.extract_if(.., |caller| chosen(caller.limit)).for_each(|caller| caller.answer(Err(error.clone())));
    }

    /// Takes out the callers, to be answered through another connection.
    pub fn split_off(&mut self) -> Self {
        Self { waiting: std::mem::take(&mut self.waiting), channel: None }
    }
}
