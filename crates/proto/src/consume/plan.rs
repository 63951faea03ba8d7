//! What to receive, and how.

use std::sync::Arc;
use std::time::Duration;

use crate::Quoted;
use crate::message::Table;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// An earlier one is served first.
    pub queues: Vec<QueuePlan>,
    /// For `basic.consume`.
    pub arguments: Table,
    /// The most messages to hold from one queue, handed out or not.
    pub ceiling: Option<u16>,
    /// How many the caller means to hold at a time. 0 is taken as 1.
    pub batch: u16,
    /// How many the caller will take in all.
    pub limit: Option<u64>,
    pub refuses_streams: bool,
    /// Takes no more messages than the queue holds at the start.
    pub takes_only_backlog: bool,
    /// How long the broker may be silent while a queue's channel is being set up.
    pub timeout: Duration,
}

impl Plan {
    /// A line for the error log, which says that its consumer does or has done `what`.
    pub fn notice(&self, what: &str) -> String {
        let names: Vec<_> = self.queues.iter().map(|queue| Quoted(&queue.name).to_string()).collect();
        format!("the consumer of {} {what}", names.join(", "))
    }
}

#[derive(Clone, Debug)]
pub struct QueuePlan {
    pub name: Arc<[u8]>,
    /// It is declared on each connection, and goes with it.
    pub is_private: bool,
}
