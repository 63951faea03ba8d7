//! What callers ask of a relay, and how long they wait for it.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::{Error, Result};

use crate::budget::HeldBytes;

pub enum Job {
    /// Answered once there is a connection, or an attempt has failed.
    Connect(Caller<Result<()>>),
    /// Answered with the messages that failed, once all the others are confirmed.
    Publish(Vec<Message>, HeldBytes, Caller<Vec<ReportedFailure>>),
    /// Answered with none where the broker closed the connection over this call or over something else in flight.
    Call(Method, Caller<Result<Option<Method>>>),
    Request(Message, HeldBytes, Caller<RequestOutcome>),
    /// Ends every request that is waiting, with this as the reason.
    EndRequests(Error),
    Ping(Caller<Result<()>>),
}

pub type RequestOutcome = std::result::Result<ReplyMessage, ReportedFailure>;

/// Whoever waits for a job's answer.
pub struct Caller<T> {
    pub limit: TimeLimit,
    answer: oneshot::Sender<T>,
}

impl<T> Caller<T> {
    pub fn new(limit: TimeLimit) -> (Self, oneshot::Receiver<T>) {
        let (answer, receiver) = oneshot::channel();
        (Self { limit, answer }, receiver)
    }

    /// The caller may have gone, which is no error.
    pub fn answer(self, answer: T) {
        self.answer.send(answer).ok();
    }
}

#[derive(Clone, Copy)]
pub struct TimeLimit {
    pub since: Instant,
    pub length: Duration,
}

impl TimeLimit {
    pub fn deadline(self) -> Instant {
        self.since + self.length
    }
}
