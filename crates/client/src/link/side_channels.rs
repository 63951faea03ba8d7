//! The channels of an AMQP link that pings and requests use. Each is opened when it is first needed.

use std::time::Instant;

use vorpal_bunny_proto::amqp::{Event, PingChannel, ReplyMessage, RequestChannel};
use vorpal_bunny_proto::outbox::{History, Parcel};
use vorpal_bunny_proto::{Kind, Result};

use crate::net::time_left;
use crate::socket::Socket;

pub struct SideChannels {
    pings: PingChannel,
    requests: RequestChannel,
    outcome: Option<Result<ReplyMessage>>,
}

impl SideChannels {
    pub fn new(ping_channel: u16, request_channel: u16) -> Self {
        Self { pings: PingChannel::new(ping_channel), requests: RequestChannel::new(request_channel), outcome: None }
    }

    /// Gives the event back if it is for neither channel.
    pub fn handle(&mut self, event: Event) -> Option<Event> {
        match event.channel {
            channel if channel == self.pings.number() => self.pings.handle(&event),
            channel if channel == self.requests.number() => {
                self.outcome = self.outcome.take().or(self.requests.handle(event));
            }
            _ => return Some(event),
        }
        None
    }

    /// Events of other channels go to `other`.
    pub fn ping(&mut self, socket: &mut Socket, deadline: Instant, mut other: impl FnMut(Event)) -> Result<()> {
        self.pings.send(&mut socket.connection);
        while self.pings.is_waiting() && socket.connection.blocked().is_none() {
            self.exchange(socket, deadline, &mut other)?;
        }
        socket.connection.blocked().cloned().map_or(Ok(()), Err)
    }

    /// The outer error is the connection's, and ends it. The inner one is about the request alone.
    pub fn request(
        &mut self,
        socket: &mut Socket,
        request: &mut Parcel<()>,
        deadline: Instant,
        mut other: impl FnMut(Event),
    ) -> Result<Result<ReplyMessage>> {
        while !self.requests.make_ready(&mut socket.connection) || !socket.connection.wants_messages() {
            if let Some(blocked) = socket.connection.blocked() {
                return Ok(Err(blocked.clone()));
            }
            self.exchange(socket, deadline, &mut other)?;
        }
        if let Err(error) = self.requests.send(&mut socket.connection, &request.message, time_left(deadline)) {
            return Ok(Err(error));
        }
        let error = loop {
            let exchanged = self.exchange(socket, deadline, &mut other);
            match (self.outcome.take(), exchanged) {
                (Some(outcome), _) => return Ok(outcome),
                (None, Err(error)) => break error,
                (None, Ok(())) => {}
            }
        };
        request.history = History::Unanswered;
        let has_timed_out = error.kind == Kind::TimedOut;
        let blocked = socket.connection.blocked().filter(|_| has_timed_out).cloned();
        let error = self.requests.give_up(blocked.unwrap_or(error));
        // A responder that is slow, or an alarm, says nothing against the connection.
        if has_timed_out && error.kind != Kind::TimedOut {
            self.requests.stop_consuming(&mut socket.connection);
            socket.write();
            return Ok(Err(error));
        }
        Err(error)
    }

    fn exchange(&mut self, socket: &mut Socket, deadline: Instant, other: &mut impl FnMut(Event)) -> Result<()> {
        socket.exchange(deadline)?;
        while let Some(event) = socket.next_event()? {
            self.handle(event).into_iter().for_each(&mut *other);
        }
        Ok(())
    }
}
