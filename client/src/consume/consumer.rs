//! The retry policy: where a message goes when its handler fails.

use std::cell::RefCell;
use std::time::Instant;

use super::{Delivery, Original, Settlement, Subscription, queues};
use crate::config::Config;
use crate::message::{MAX_EXPIRATION_MS, Message, Table};
use crate::session::{CLOSE_TIMEOUT, Session};
use crate::{Error, Kind, Result, topology};

/// Why a handler failed.
pub struct Reason {
    pub class: Vec<u8>,
    pub message: Vec<u8>,
    /// Trying again cannot help.
    pub is_final: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Waits {
        milliseconds: u64,
    },
    Dead,
    /// Its connection was lost, so the broker has put it back.
    Returned,
}

pub struct Consumer {
    pub subscription: Subscription,
    delays_ms: Vec<u64>,
    /// A connection of its own, since an alarm blocks a connection that publishes, acks and all.
    copier: RefCell<Session>,
}

impl Consumer {
    pub fn start(
        config: &Config,
        queue: &[u8],
        prefetch: Option<u16>,
        retry_seconds: &[f64],
        limit: Option<u64>,
    ) -> Result<Self> {
        let delays_ms = Self::check(config, queue, retry_seconds)?;
        let copier = Session::new(config.for_amqp()?.into()).into();
        Ok(Self {
            subscription: Subscription::open(config, queue, prefetch, limit, Table::default())?,
            delays_ms,
            copier,
        })
    }

    /// Refuses now what would otherwise fail at the first retry. Returns the delays in milliseconds.
    pub fn check(config: &Config, queue: &[u8], retry_seconds: &[f64]) -> Result<Vec<u64>> {
        config.for_amqp()?;
        topology::queue_name(queue)?;
        queues::dead(queue)?;
        let delay = |seconds: &f64| {
            let milliseconds = (seconds * 1000.0).round();
            if !(*seconds >= 0.0 && milliseconds <= MAX_EXPIRATION_MS as f64) {
                return Err(Error::invalid(format!(
                    "each retry delay must be from 0 to {} seconds",
                    MAX_EXPIRATION_MS / 1000
                )));
            }
            queues::wait(queue, milliseconds as u64).map(|_| milliseconds as u64)
        };
        retry_seconds.iter().map(delay).collect()
    }

    /// Copies the message to a wait queue or the dead queue, and only then acks it.
    /// After an error it is still unsettled.
    pub fn fail(&self, delivery: &mut Delivery, reason: &Reason) -> Result<Fate> {
        if !self.subscription.holds(delivery) {
            return Ok(Fate::Returned);
        }
        let (queue, (fate, copy)) = (&self.subscription.queue, self.copy(delivery, reason)?);
        let declaration = match fate {
            Fate::Waits { milliseconds } => queues::wait(queue, milliseconds),
            _ => queues::dead(queue),
        };
        let copier = &mut *self.copier.borrow_mut();
        match copier.publish(copy) {
            Err(failure) if failure.error.kind == Kind::Unroutable => {
                queues::ensure(copier, &declaration?)?;
                copier.publish(failure.message)
            }
            outcome => outcome,
        }
        .map_err(|failure| failure.error)?;
        self.subscription.settle(std::mem::take(delivery), Settlement::Acked);
        Ok(fate)
    }

    fn copy(&self, delivery: &Delivery, reason: &Reason) -> Result<(Fate, Message)> {
        let (queue, original) = (&self.subscription.queue, Original::of(delivery));
        let (fate, target) = match self.delays_ms.get(original.failed_attempts as usize).filter(|_| !reason.is_final) {
            Some(&milliseconds) => (Fate::Waits { milliseconds }, queues::wait_name(queue, milliseconds)),
            None => (Fate::Dead, queues::dead_name(queue)),
        };
        match original.copy_to(&target, Some(reason), fate != Fate::Dead) {
            Ok(copy) => Ok((fate, copy)),
            // With no count of its attempts it would be retried for ever.
            Err(_) => Ok((Fate::Dead, Original::of(delivery).bare_copy_to(&queues::dead_name(queue))?)),
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        if self.subscription.is_own() {
            self.copier.get_mut().close(Instant::now() + CLOSE_TIMEOUT);
        }
    }
}
