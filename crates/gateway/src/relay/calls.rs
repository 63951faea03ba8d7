//! Topology calls. Each has a channel to itself until the broker answers, so one about a stuck queue holds up only
//! the later calls about that queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{CallChannel, Connection, Event, Method};
use vorpal_bunny_proto::{Error, Kind, Result};

use super::channel_numbers::ChannelNumbers;
use super::job::{Caller, TimeLimit};

const MAX_CHANNELS: usize = 32;
/// Most calls are answered at once, so another channel is opened only when all have been busy for this long.
const GROWTH_INTERVAL: Duration = Duration::from_millis(20);
/// A call that its caller has given up on and that stays unanswered for this long may never be answered.
const STUCK_TIME: Duration = Duration::from_secs(10);

type CallCaller = Caller<Result<Option<Method>>>;

struct SentCall {
    method: Method,
    /// None once it has been told that its time ran out.
    caller: Option<CallCaller>,
    at: Instant,
}

#[derive(Default)]
pub struct Calls {
    waiting: VecDeque<(Method, CallCaller)>,
    channels: Vec<(CallChannel, Option<SentCall>)>,
}

impl Calls {
    pub fn push(&mut self, method: Method, caller: CallCaller) {
        self.waiting.push_back((method, caller));
    }

    pub fn limits(&self) -> impl Iterator<Item = TimeLimit> {
        let sent = self.sent().flat_map(|sent| &sent.caller);
        self.waiting.iter().map(|(_, caller)| caller).chain(sent).map(|caller| caller.limit)
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn busy_channels(&self) -> usize {
        self.sent().count()
    }

    /// Whether calls wait behind one that may never be answered, so that only a new connection can help them.
    pub fn is_stuck(&self, now: Instant) -> bool {
        self.has_waiting() && self.sent().any(|sent| sent.caller.is_none() && now > sent.at + STUCK_TIME)
    }

    /// Sends the first call that may go, and gives its method.
    pub fn send(&mut self, connection: &mut Connection, numbers: &mut ChannelNumbers, now: Instant) -> Option<&Method> {
        let free = self.channels.iter().position(|(_, sent)| sent.is_none());
        let may_grow =
            || self.channels.len() < MAX_CHANNELS && self.sent().all(|sent| now >= sent.at + GROWTH_INTERVAL);
        if !self.has_waiting() || (free.is_none() && !may_grow()) {
            return None;
        }
        let is_taken = |queue| self.sent().any(|sent| queue_of(&sent.method) == Some(queue));
        let next = self.waiting.iter().position(|(method, _)| !queue_of(method).is_some_and(is_taken))?;
        if free.is_none() {
            self.channels.push((CallChannel::new(numbers.take(self.channels.len(), connection)?), None));
        }
        let index = free.unwrap_or(self.channels.len() - 1);
        let ((channel, sent), (method, caller)) = (&mut self.channels[index], self.waiting.remove(next)?);
        channel.send(connection, &method);
        Some(&sent.insert(SentCall { method, caller: Some(caller), at: now }).method)
    }

    /// Gives the event back if it is for none of these channels.
    pub fn handle(&mut self, event: Event) -> Option<Event> {
        let Some((channel, sent)) = self.channels.iter_mut().find(|(one, _)| one.number() == event.channel) else {
            return Some(event);
        };
        let outcome = channel.handle(event)?;
        sent.take()?.caller?.answer(outcome.map(|event| Some(event.method)));
        None
    }

    pub fn fail_waiting(&mut self, error: &Error, chosen: impl Fn(TimeLimit) -> bool) {
        for (method, caller) in std::mem::take(&mut self.waiting) {
            if chosen(caller.limit) { caller.answer(Err(error.clone())) } else { self.push(method, caller) }
        }
    }

    /// Stops waiting for the answers to the calls that are past their deadline.
    pub fn abandon_expired(&mut self, error: &Error, now: Instant) {
        let sent = self.channels.iter_mut().flat_map(|(_, sent)| sent);
        for caller in sent.filter_map(|sent| sent.caller.take_if(|caller| caller.limit.deadline() <= now)) {
            caller.answer(Err(error.clone().unconfirmed()));
        }
    }

    /// `is_alone` says that only one channel of the connection had anything in flight.
    pub fn connection_ended(&mut self, error: &Error, is_alone: bool) {
        for sent in self.channels.drain(..).flat_map(|(_, sent)| sent) {
            let SentCall { method, caller: Some(caller), .. } = sent else { continue };
            match error.kind == Kind::Refused {
                true if is_alone => caller.answer(Err(error.clone())),
                _ if method.is_destructive() => caller.answer(Err(error.clone().unconfirmed())),
                true => caller.answer(Ok(None)),
                false => self.waiting.push_front((method, caller)),
            }
        }
    }

    /// Takes out the calls that have not been sent, to go on another connection.
    pub fn split_off_unstarted(&mut self) -> Self {
        Self { waiting: std::mem::take(&mut self.waiting), channels: Vec::new() }
    }

    fn sent(&self) -> impl Iterator<Item = &SentCall> {
        self.channels.iter().flat_map(|(_, sent)| sent)
    }
}

/// The queue whose own process has to answer this call.
fn queue_of(method: &Method) -> Option<&[u8]> {
    match method {
        Method::QueueDeclare { queue, .. } | Method::QueuePurge { queue, .. } | Method::QueueDelete { queue, .. } => {
            Some(queue)
        }
        _ => None,
    }
}
