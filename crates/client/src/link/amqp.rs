//! Straight to the broker.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Accepted, CallChannel, ConfirmChannel, Event, Method, ReplyMessage};
use vorpal_bunny_proto::message::LARGE_BODY;
use vorpal_bunny_proto::outbox::{Outbox, Parcel};
use vorpal_bunny_proto::{Error, Kind, Result};

use super::interface::{Link, PublishId, probed, unanswered};
use super::ladder::RepairChannel;
use super::side_channels::SideChannels;
use crate::config::Config;
use crate::net::Endpoint;
use crate::socket::Socket;

/// So that a peer that never stops talking cannot hold up a call.
const MAX_CATCH_UP_READS: usize = 64;

/// Deferring a large body waits this long for a full socket, so that a few warm buffers serve them all.
const PACING: Duration = Duration::from_millis(5);

pub struct AmqpLink {
    socket: Socket,
    channel: ConfirmChannel<PublishId>,
    accepted: Accepted,
    caller: CallChannel,
    ladder: RepairChannel,
    side: SideChannels,
    /// The broker ended the connection in answer to a call.
    is_closed: bool,
}

impl AmqpLink {
    pub fn open(endpoint: &Endpoint, config: &Config, deadline: Instant) -> Result<Self> {
        // An idle worker cannot send heartbeats.
        let socket = Socket::open_at(endpoint, config, 0, deadline)?;
        Ok(Self {
            socket,
            channel: ConfirmChannel::new(1),
            accepted: Accepted::default(),
            caller: CallChannel::new(2),
            ladder: RepairChannel::new(5),
            side: SideChannels::new(3, 4),
            is_closed: false,
        })
    }

    /// Takes in what has come since the last call, such as a close, before anything is written.
    fn catch_up(&mut self, outbox: &mut Outbox<PublishId>) -> Result<()> {
        if self.is_closed {
            return Err(Error::unreachable("the broker closed the connection"));
        }
        self.socket.renew_secret();
        for _ in 0..MAX_CATCH_UP_READS {
            self.handle_events(outbox)?;
            if !self.socket.read()? {
                break;
            }
        }
        self.handle_events(outbox)
    }

    fn handle_events(&mut self, outbox: &mut Outbox<PublishId>) -> Result<()> {
        while let Some(event) = self.socket.next_event()? {
            if event.channel == self.channel.number() {
                self.channel.handle(event, outbox, &mut self.accepted);
            } else if event.channel == self.ladder.number() {
                self.ladder.handle(event, outbox);
            } else {
                self.side.handle(event);
            }
        }
        self.ladder.advance(&mut self.socket.connection, outbox);
        Ok(())
    }

    /// For all that is done with no message in flight.
    fn check_usable(&mut self) -> Result<()> {
        self.catch_up(&mut Outbox::default()).map_err(|error| error.with_kind(Kind::Unreachable))?;
        self.socket.connection.blocked().cloned().map_or(Ok(()), Err)
    }

    fn should_pace(&self, outbox: &Outbox<PublishId>) -> bool {
        let is_large = outbox.waiting.back().is_some_and(|parcel| parcel.message.body().len() >= LARGE_BODY);
        is_large && self.socket.has_output() && self.socket.connection.blocked().is_none()
    }

    fn run(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()> {
        self.catch_up(outbox)?;
        let paced_until = Instant::now() + PACING;
        loop {
            let is_repairing = !self.ladder.repair.is_idle();
            while self.socket.write()
                && !is_repairing
                && self.channel.send(&mut self.socket.connection, outbox, &self.accepted)
            {}
            let is_done =
                !outbox.finished.is_empty() || (self.channel.is_idle() && outbox.waiting.is_empty() && !is_repairing);
            let Some(deadline) = deadline.filter(|_| !is_done) else {
                if deadline.is_none() && self.should_pace(outbox) && self.socket.stream.await_room(paced_until).is_ok()
                {
                    continue;
                }
                return if is_done { Ok(()) } else { self.socket.stream.check_alive() };
            };
            if let Some(blocked) = self.socket.connection.blocked().filter(|_| self.channel.is_idle()) {
                return Err(blocked.clone());
            }
            self.socket.stream.await_answer(self.socket.has_output(), deadline)?;
            self.socket.read()?;
            self.handle_events(outbox)?;
        }
    }
}

impl Link for AmqpLink {
    fn advance(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()> {
        self.run(outbox, deadline).map_err(|error| {
            match error.kind {
                // The connection is kept through an alarm, and the broker goes on counting its messages.
                Kind::TimedOut | Kind::Blocked => self.channel.recall(outbox, |_| true),
                _ => self.channel.connection_ended(&error, true, outbox, &mut self.accepted),
            }
            // The answer to a repair's last call would come to a link that no longer expects it.
            self.is_closed |= !self.ladder.repair.is_idle();
            self.ladder.repair.abandon(outbox);
            match (error.kind, self.socket.connection.blocked()) {
                (Kind::TimedOut | Kind::Blocked, Some(blocked)) => blocked.clone(),
                (Kind::TimedOut, None) => error,
                _ => error.with_kind(Kind::Unreachable),
            }
        })
    }

    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method> {
        self.check_usable()?;
        if matches!(method, Method::ExchangeDelete { .. }) {
            self.accepted = Accepted::default();
        }
        let mut on_late_confirm = late_confirms(&mut self.channel, &mut self.accepted);
        let other = |event| self.side.handle(event).into_iter().for_each(&mut on_late_confirm);
        match self.socket.call(&mut self.caller, method, deadline, other) {
            Ok(reply) => Ok(reply?.method),
            Err(error) => {
                self.is_closed = true;
                Err(unanswered(method, error))
            }
        }
    }

    fn probe(&mut self, deadline: Instant) -> Result<()> {
        probed(self.call(&Method::ConfirmSelect { nowait: false }, deadline))
    }

    fn ping(&mut self, deadline: Instant) -> Result<()> {
        self.check_usable()?;
        let pinged = self.side.ping(&mut self.socket, deadline, late_confirms(&mut self.channel, &mut self.accepted));
        pinged.map_err(|error| if error.kind.is_outage() { error } else { error.with_kind(Kind::Unreachable) })
    }

    fn request(&mut self, request: &mut Parcel<()>, deadline: Instant) -> Result<ReplyMessage> {
        self.check_usable()?;
        let other = late_confirms(&mut self.channel, &mut self.accepted);
        self.side.request(&mut self.socket, request, deadline, other).inspect_err(|_| self.is_closed = true)?
    }

    fn is_pipelined(&self) -> bool {
        true
    }

    fn rest(&mut self) {
        self.socket.connection.shrink();
    }

    fn close(self: Box<Self>, deadline: Instant) {
        self.socket.close(deadline);
    }
}

/// While no message is in flight, the broker may still answer for some that were given up on.
fn late_confirms(channel: &mut ConfirmChannel<PublishId>, accepted: &mut Accepted) -> impl FnMut(Event) {
    |event| {
        if event.channel == channel.number() {
            channel.handle(event, &mut Outbox::default(), accepted);
        }
    }
}
