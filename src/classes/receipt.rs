//! The broker's side of a `Delivery`.

use std::cell::{Cell, Ref, RefCell};
use std::time::Instant;

use vorpal_bunny_client::consume::{Held, Subscription};
use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::retry::{Disposal, Fate};
use vorpal_bunny_proto::{Error, Result};

use crate::request::SubscriptionId;

#[derive(Default)]
pub struct Receipt {
    /// None for a delivery that a test has made, or that needs no settling.
    pub source: Option<SubscriptionId>,
    /// Emptied once it is settled.
    held: RefCell<Held>,
    fate: Cell<Option<Fate>>,
    /// A dispatcher had no listener for it.
    pub was_unheard: Cell<bool>,
}

impl Receipt {
    pub fn new(delivery: Delivery, source: SubscriptionId) -> Self {
        Self { source: Some(source), held: Held::from(delivery).into(), ..Self::default() }
    }

    pub fn fate(&self) -> Option<Fate> {
        self.fate.get()
    }

    pub fn delivery(&self) -> Ref<'_, Delivery> {
        Ref::map(self.held.borrow(), |held| &held.delivery)
    }

    /// Gives none where it has no subscription, or that has been destroyed.
    pub fn with<T>(&self, work: impl FnOnce(&mut Subscription, &mut Held) -> T) -> Option<T> {
        self.source?.with(|subscription| work(subscription, &mut self.held.borrow_mut()))
    }

    /// Gives none while a copy is unconfirmed at the deadline, which is the subscription's own unless one is given.
    pub fn try_dispose(&self, disposal: Disposal, deadline: Option<Instant>) -> Result<Option<Fate>> {
        let dispose = |subscription: &mut Subscription, held: &mut Held| {
            subscription.dispose(held, disposal, deadline.unwrap_or_else(|| subscription.deadline()))
        };
        let fate = self.with(dispose).unwrap_or(Ok(Some(intended_fate(disposal))))?;
        Ok(fate.inspect(|fate| self.record(*fate)))
    }

    pub fn dispose(&self, disposal: Disposal) -> Result<Fate> {
        self.try_dispose(disposal, None)?.ok_or_else(|| Error::timed_out().unconfirmed().context("its copy"))
    }

    pub fn record(&self, fate: Fate) {
        self.fate.set(Some(fate));
        // One that the broker took back may have to be recognised when it comes again.
        if fate != Fate::TakenBack {
            self.held.take();
        }
    }
}

pub fn intended_fate(disposal: Disposal) -> Fate {
    match disposal {
        Disposal::Settle(Settlement::Ack) => Fate::Acked,
        Disposal::Settle(Settlement::Reject) | Disposal::Fail(_) => Fate::Rejected,
        _ => Fate::Requeued,
    }
}
