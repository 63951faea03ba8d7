//! Turns what the caller says of a delivery into what the broker is told.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::envelope::{Attempts, Envelope, Reason, Sender};
use super::queues;
use crate::consume::{Delivery, Move, Settlement};
use crate::delay::{self, Prefix};
use crate::message::{Delay, MAX_EXPIRATION_MS};
use crate::{Error, Result, topology};

/// A delivery that has come back this often is dead-lettered unseen. RabbitMQ 4 would delete it on its 21st return.
/// Returns that we know to be no crash never add up to this, since a fresh copy starts the count again.
pub const CRASH_LIMIT: u32 = 10;

/// What the caller says of a delivery.
#[derive(Clone, Copy)]
pub enum Disposal<'a> {
    Settle(Settlement),
    /// An attempt has failed, and the schedule decides.
    Fail(&'a Reason),
    /// An attempt has failed, and the next is due after this many milliseconds.
    Retry(&'a Reason, u64),
    /// From a dead queue to its own, at attempt 1.
    Replay,
    /// Back to the end of the queue that it is in, which waits this many milliseconds if it is a wait queue.
    Renew(Option<u64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Acked,
    /// Left to its queue's own dead-letter settings.
    Rejected,
    Requeued,
    Waits {
        milliseconds: u64,
    },
    Dead,
    /// Its channel had ended, so the broker has put it back.
    TakenBack,
}

impl fmt::Display for Fate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Acked => formatter.write_str("it was acked"),
            Self::Rejected => formatter.write_str("it was rejected"),
            Self::Requeued | Self::TakenBack => formatter.write_str("it goes back to the queue"),
            Self::Waits { milliseconds } => write!(formatter, "it will be retried in {milliseconds} ms"),
            Self::Dead => formatter.write_str("it went to the dead queue"),
        }
    }
}

#[derive(Default)]
pub struct Policy {
    delays_ms: Vec<u64>,
}

pub fn delay_in_milliseconds(what: &str, seconds: f64) -> Result<u64> {
    let milliseconds = (seconds * 1000.0).round();
    match seconds >= 0.0 && milliseconds <= MAX_EXPIRATION_MS as f64 {
        true => Ok(milliseconds as u64),
        false => Err(Error::invalid(format!("{what} must be from 0 to {} seconds", MAX_EXPIRATION_MS / 1000))),
    }
}

impl Policy {
    pub fn new(retry_seconds: &[f64]) -> Result<Self> {
        let delays = retry_seconds.iter().map(|seconds| delay_in_milliseconds("each retry delay", *seconds));
        Ok(Self { delays_ms: delays.collect::<Result<_>>()? })
    }

    pub fn delays_ms(&self) -> &[u64] {
        &self.delays_ms
    }

    /// Refuses now what would otherwise fail at the first retry.
    pub fn check(&self, queue: &[u8]) -> Result<()> {
        topology::queue_name(queue)?;
        queues::dead(queue)?;
        self.delays_ms.iter().try_for_each(|delay| queues::wait(queue, *delay).map(drop))
    }

    /// Gives none where it takes a copy. That includes a return that would bring a message too near its delivery limit.
    pub fn plain_settlement(delivery: &Delivery, disposal: Disposal) -> Option<(Settlement, Fate)> {
        let Disposal::Settle(settlement) = disposal else { return None };
        match settlement {
            Settlement::Ack => Some((settlement, Fate::Acked)),
            Settlement::Reject => Some((settlement, Fate::Rejected)),
            Settlement::Requeue if delivery.is_costly_to_requeue() => None,
            Settlement::Release if delivery.is_costly_to_release() => None,
            Settlement::Requeue | Settlement::Release => Some((settlement, Fate::Requeued)),
        }
    }

    /// The copy that takes the place of a delivery for which there is no plain settlement.
    pub fn copy_for(
        &self,
        delivery: &Delivery,
        disposal: Disposal,
        sender: Sender,
        delay_prefix: &Prefix,
    ) -> Result<(Move, Fate)> {
        if delivery.is_from_stream() {
            return Err(Error::invalid(
                "a stream's message cannot be retried: the copy would be appended for every reader",
            ));
        }
        let (queue, envelope) = (&*delivery.queue, Envelope::open(delivery, sender.login));
        // A caller may name any delay, with jitter too, and a wait queue for each would soon be thousands.
        if let Disposal::Retry(reason, milliseconds @ 1..) = disposal
            && !self.delays_ms.contains(&milliseconds)
        {
            let (body, delay) = (envelope.body, Delay::For(Duration::from_millis(milliseconds)));
            let bodiless =
                Envelope { body: b"", ..envelope }.copy_to(queue, Attempts::OneMore(reason), None, sender)?;
            let copy = delay::wrap(bodiless, body, delay, delay_prefix, SystemTime::UNIX_EPOCH)?;
            return Ok((Move { original: delivery.id, copy, declaration: None }, Fate::Waits { milliseconds }));
        }
        let retry = |reason, milliseconds| match milliseconds {
            0 => Ok((queue.to_vec(), None, Attempts::OneMore(reason), Fate::Requeued)),
            _ => queues::wait(queue, milliseconds).map(|declaration| {
                let target = queues::wait_name(queue, milliseconds);
                (target, Some(declaration), Attempts::OneMore(reason), Fate::Waits { milliseconds })
            }),
        };
        let (target, declaration, attempts, fate) = match disposal {
            Disposal::Retry(reason, milliseconds) => retry(reason, milliseconds)?,
            Disposal::Fail(reason) => match self.delays_ms.get(envelope.failed_attempts as usize) {
                Some(milliseconds) if !reason.is_final => retry(reason, *milliseconds)?,
                _ => (queues::dead_name(queue), Some(queues::dead(queue)?), Attempts::OneMore(reason), Fate::Dead),
            },
            Disposal::Replay => {
                let owner = queues::owner_of_dead(queue).ok_or_else(|| Error::invalid("it is no dead letter"))?;
                (owner.to_vec(), None, Attempts::Forgotten, Fate::Requeued)
            }
            Disposal::Settle(_) | Disposal::Renew(_) => (queue.to_vec(), None, Attempts::Unchanged, Fate::Requeued),
        };
        let wait_ms = match (disposal, fate) {
            (Disposal::Renew(wait_ms), _) => wait_ms,
            (_, Fate::Waits { milliseconds }) => Some(milliseconds),
            _ => None,
        };
        let moving = |copy, declaration| Move { original: delivery.id, copy, declaration };
        let bare_copy_to = |target: &[u8]| Envelope::open(delivery, sender.login).bare_copy_to(target);
        Ok(match (envelope.copy_to(&target, attempts, wait_ms, sender), attempts) {
            (Ok(copy), _) => (moving(copy, declaration), fate),
            // Its headers leave no room for a count of its attempts, without which it would be retried for ever.
            (Err(_), Attempts::OneMore(_)) => {
                (moving(bare_copy_to(&queues::dead_name(queue))?, Some(queues::dead(queue)?)), Fate::Dead)
            }
            (Err(_), _) => (moving(bare_copy_to(&target)?, None), fate),
        })
    }
}
