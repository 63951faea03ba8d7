//! Requests on one channel, one after the other. A refusal closes only this channel, so it disturbs no delivery.

use std::collections::VecDeque;

use crate::Result;
use crate::amqp::{CallChannel, Connection, Event, Method};

/// The handle of a call, a fetch or a move that a [`super::Receiver`] has been asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub(super) u64);

/// `Asker` says who is to get each answer.
pub struct Calls<Asker> {
    channel: CallChannel,
    /// The first has been sent.
    unanswered: VecDeque<(Asker, Method)>,
}

impl<Asker> Calls<Asker> {
    pub fn new(channel: u16) -> Self {
        Self { channel: CallChannel::new(channel), unanswered: VecDeque::new() }
    }

    pub fn ask(&mut self, connection: &mut Connection, asker: Asker, method: Method) {
        if self.unanswered.is_empty() {
            self.channel.send(connection, &method);
        }
        self.unanswered.push_back((asker, method));
    }

    pub fn handle(&mut self, connection: &mut Connection, event: Event) -> Option<(Asker, Result<Method>)> {
        let answer = self.channel.handle(event)?;
        let (asker, _) = self.unanswered.pop_front()?;
        if let Some((_, next)) = self.unanswered.front() {
            self.channel.send(connection, next);
        }
        Some((asker, answer.map(|event| event.method)))
    }
}
