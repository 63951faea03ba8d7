//! Messages on their way to the broker, and what became of them.

use std::collections::VecDeque;

use crate::message::Message;
use crate::{Error, Kind, Result};

/// What is known of a message's earlier attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum History {
    Unsent,
    /// The broker dropped it as it closed the channel, perhaps because of it.
    Suspect,
    /// It was on a channel that the broker closed, and may have got through before that.
    Doubtful,
    /// It was sent and no answer came, so the broker may have it.
    Unanswered,
}

#[derive(Debug)]
pub struct Parcel<T> {
    pub message: Message,
    /// Tells the sender which of its messages this is.
    pub id: T,
    pub history: History,
}

#[derive(Debug)]
pub struct Outbox<T> {
    /// In the order in which they must be sent.
    pub waiting: VecDeque<Parcel<T>>,
    /// Those whose outcome is known, until the sender collects them.
    pub finished: Vec<(Parcel<T>, Result<()>)>,
}

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), finished: Vec::new() }
    }
}

impl<T> Outbox<T> {
    pub fn push(&mut self, message: Message, id: T) {
        self.waiting.push_back(Parcel { message, id, history: History::Unsent });
    }

    pub fn finish(&mut self, parcel: Parcel<T>, outcome: Result<()>) {
        self.finished.push((parcel, outcome));
    }

    /// Puts `parcels` back ahead of those that wait.
    pub fn put_back(&mut self, parcels: impl DoubleEndedIterator<Item = Parcel<T>>, history: History) {
        for parcel in parcels.rev() {
            self.waiting.push_front(Parcel { history: parcel.history.max(history), ..parcel });
        }
    }

    /// Finishes the waiting parcels that `chosen` picks with `error`.
    pub fn give_up(&mut self, error: &Error, chosen: impl Fn(&Parcel<T>) -> bool) {
        for parcel in std::mem::take(&mut self.waiting) {
            if chosen(&parcel) {
                self.finish(parcel, Err(error.clone()));
            } else {
                self.waiting.push_back(parcel);
            }
        }
    }
}

impl History {
    /// What to tell the sender: a failure means "absent" only if no earlier attempt can have arrived.
    pub fn verdict(self, error: Error) -> Error {
        match self {
            Self::Unsent | Self::Suspect => error,
            _ if error.kind == Kind::NoReply => error,
            // It would have been refused the first time too, unless a permission or an exchange has gone since.
            Self::Doubtful if error.kind == Kind::Refused && !matches!(error.code, 403 | 404) => error,
            _ => error.unconfirmed(),
        }
    }
}
