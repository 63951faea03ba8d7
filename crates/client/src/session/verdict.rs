//! What became of a message.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::{Error, Kind, Quoted};

/// Success means that the broker has confirmed the message and, if it is mandatory, routed it.
pub type Verdict<T = ()> = Result<T, Arc<Failure>>;

/// A message that the broker did not confirm. The error's kind says where it is.
#[derive(Debug)]
pub struct Failure {
    pub message: Message,
    pub error: Error,
    is_logged: AtomicBool,
}

impl Failure {
    pub(super) fn new(message: Message, error: Error) -> Arc<Self> {
        Arc::new(Self { message, error, is_logged: AtomicBool::new(false) })
    }

    /// Whether it met a missing exchange or found no route. It is then in no queue.
    pub fn has_missed_its_way(&self) -> bool {
        self.error.kind == Kind::Unroutable || self.error.is_not_found()
    }

    /// True only the first time, so that a failure that two threads find unreported is logged once.
    pub fn mark_logged(&self) -> bool {
        !self.is_logged.swap(true, Ordering::Relaxed)
    }
}

/// The line for the error log. It leaves out the body, which may be private.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "a deferred message failed (exchange {}, routing key {}, message id {}): {}",
            Quoted(self.message.as_published().exchange()),
            Quoted(self.message.routing_key()),
            Quoted(&self.message.properties().message_id.unwrap_or_default()),
            self.error,
        )
    }
}
