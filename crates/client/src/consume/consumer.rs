//! The retry policy: where a message goes when its handler fails.

use std::cell::{Cell, RefCell};
use std::time::Instant;

use vorpal_bunny_proto::message::{MAX_EXPIRATION_MS, Message, Table};
use vorpal_bunny_proto::{Error, Kind, Result, topology};

use super::{Delivery, Original, Settlement, Subscription, queues};
use crate::config::Config;
use crate::net::CLOSE_TIMEOUT;
use crate::session::{PublishId, Session};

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

type DeliveryKey = (u64, u64);

pub struct Consumer {
    pub subscription: Subscription,
    delays_ms: Vec<u64>,
    /// A connection of its own, since an alarm blocks a connection that publishes, acks and all.
    copier: RefCell<Session>,
    /// The copy that an alarm holds up. A second one would arrive too.
    copying: Cell<Option<(DeliveryKey, PublishId, Fate)>>,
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
            copying: Cell::new(None),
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
        let fate = match self.send_copy(delivery, reason)? {
            Some(fate) => fate,
            None => {
                self.send_copy(delivery, reason)?.ok_or_else(|| Error::unroutable(b"", &self.subscription.queue))?
            }
        };
        self.subscription.settle(std::mem::take(delivery), Settlement::Acked);
        Ok(fate)
    }

    /// Gives none where the copy's queue was missing, and has now been declared.
    fn send_copy(&self, delivery: &Delivery, reason: &Reason) -> Result<Option<Fate>> {
        let (queue, copier) = (&self.subscription.queue, &mut *self.copier.borrow_mut());
        let (id, fate) = match self.copying.get() {
            Some((original, id, fate)) if original == (delivery.epoch, delivery.tag) => (id, fate),
            _ => {
                let (fate, copy) = self.copy(delivery, reason)?;
                (copier.start(copy), fate)
            }
        };
        self.copying.set(Some(((delivery.epoch, delivery.tag), id, fate)));
        let verdict = copier.wait(id)?;
        self.copying.set(None);
        match verdict.err() {
            Some(failure) if failure.error.kind == Kind::Unroutable => {
                let declaration = match fate {
                    Fate::Waits { milliseconds } => queues::wait(queue, milliseconds),
                    _ => queues::dead(queue),
                };
                queues::ensure(copier, &declaration?)?;
                Ok(None)
            }
            Some(failure) => Err(failure.error.clone()),
            None => Ok(Some(fate)),
        }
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
