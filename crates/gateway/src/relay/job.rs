//! What callers ask of a relay.

use std::time::{Duration, Instant};

use tokio::sync::oneshot;
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;

use crate::metrics::GaugeShare;

/// A caller that gives up sooner than this is impatient, and its timeout says nothing about the connection.
pub const MEANINGFUL_WAIT: Duration = Duration::from_millis(250);

pub enum Job {
    /// Answered once there is a connection, or an attempt has failed.
    Connect(oneshot::Sender<Result<()>>),
    Publish {
        messages: Vec<Message>,
        held: GaugeShare,
        deadline: Instant,
        reply: oneshot::Sender<Vec<ReportedFailure>>,
    },
    Call(Call),
}

pub struct Call {
    pub method: Method,
    pub deadline: Instant,
    /// It was in flight when the broker closed the connection over something.
    pub is_suspect: bool,
    pub reply: oneshot::Sender<Result<Method>>,
}
