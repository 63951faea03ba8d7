//! Topology calls, one at a time on a channel of their own.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::amqp::{CallChannel, Connection, Event, Method};

use super::job::{Call, MEANINGFUL_WAIT};

/// Past this, the small risk of a duplicate is better than holding everyone up.
const LONGEST_QUIET: Duration = Duration::from_millis(50);

/// A call that the broker has yet to answer. Its caller may have been told already that time ran out.
struct Sent {
    call: Option<Call>,
    at: Instant,
}

pub struct Calls {
    caller: CallChannel,
    waiting: VecDeque<Call>,
    sent: Option<Sent>,
    quiet_since: Option<Instant>,
}

impl Calls {
    pub fn new(channel: u16) -> Self {
        Self { caller: CallChannel::new(channel), waiting: VecDeque::new(), sent: None, quiet_since: None }
    }

    pub fn push(&mut self, call: Call) {
        self.waiting.push_back(call);
    }

    pub fn is_busy(&self) -> bool {
        self.current().is_some() || !self.waiting.is_empty()
    }

    /// Whether messages have to wait, since the broker may answer this call by closing the connection.
    pub fn needs_quiet(&mut self, now: Instant) -> bool {
        let is_risky = self.current().is_some_and(|call| match &call.method {
            _ if call.is_suspect => true,
            Method::ExchangeDeclare { kind, .. } => !matches!(&kind[..], b"direct" | b"fanout" | b"topic" | b"headers"),
            Method::QueueDeclare { durable, .. } => !durable,
            _ => false,
        });
        self.quiet_since = is_risky.then(|| self.quiet_since.unwrap_or(now));
        self.quiet_since.is_some_and(|since| now < since + LONGEST_QUIET)
    }

    /// Sends the next call if it may go. `is_quiet` says that no message is in flight.
    pub fn send(&mut self, connection: &mut Connection, is_quiet: bool, now: Instant) -> Option<&Method> {
        if self.sent.is_some() || connection.blocked().is_some() || (self.needs_quiet(now) && !is_quiet) {
            return None;
        }
        let call = self.waiting.pop_front()?;
        self.caller.send(connection, &call.method);
        self.sent.insert(Sent { call: Some(call), at: now }).call.as_ref().map(|call| &call.method)
    }

    pub fn handle(&mut self, event: Event) {
        if let Some(outcome) = self.caller.handle(event)
            && let Some(Sent { call: Some(call), .. }) = self.sent.take()
        {
            call.reply.send(outcome.map(|event| event.method)).ok();
        }
    }

    pub fn fail_waiting(&mut self, error: &Error) {
        self.waiting.drain(..).for_each(|call| _ = call.reply.send(Err(error.clone())));
    }

    /// Fails the calls that are past their deadline. Returns whether the channel is stuck.
    pub fn expire(&mut self, now: Instant, error: impl Fn() -> Error) -> bool {
        let mut has_expired = false;
        for call in std::mem::take(&mut self.waiting) {
            if call.deadline <= now {
                call.reply.send(Err(error())).ok();
                has_expired = true;
            } else {
                self.waiting.push_back(call);
            }
        }
        let Some(sent) = &mut self.sent else { return false };
        if let Some(call) = sent.call.take_if(|call| call.deadline <= now) {
            call.reply.send(Err(error().unconfirmed())).ok();
            has_expired = true;
        }
        has_expired && sent.call.is_none() && now > sent.at + MEANINGFUL_WAIT
    }

    pub fn is_in_flight(&self) -> bool {
        self.sent.is_some()
    }

    /// Gets ready for a new connection. There is a `cause` where nothing else was in flight on the last.
    pub fn restart(&mut self, is_provoked: bool, cause: Option<&Error>) {
        (self.caller, self.quiet_since) = (CallChannel::new(self.caller.number()), None);
        let Some(Sent { call: Some(call), .. }) = self.sent.take() else { return };
        match cause.filter(|_| is_provoked) {
            Some(cause) => _ = call.reply.send(Err(cause.clone())),
            None => self.waiting.push_front(Call { is_suspect: is_provoked, ..call }),
        }
    }

    fn current(&self) -> Option<&Call> {
        self.sent.as_ref().map_or(self.waiting.front(), |sent| sent.call.as_ref())
    }
}
