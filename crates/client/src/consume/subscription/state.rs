//! What a subscription holds, and how it is set up.

use std::sync::MutexGuard;
use std::time::Instant;

use vorpal_bunny_proto::consume::{Plan, QueuePlan};
use vorpal_bunny_proto::message::Table;
use vorpal_bunny_proto::retry::Policy;
use vorpal_bunny_proto::topology::{self, Binding};
use vorpal_bunny_proto::{Error, Kind, Quoted, Result};

use crate::config::Config;
use crate::consume::driver::{Driver, SHORT_TICK, State};
use crate::consume::screen::Screen;
use crate::consume::settler::Settler;
use crate::consume::upkeep::Upkeep;
use crate::net::CLOSE_TIMEOUT;
use crate::random::random_token;

/// Each takes a channel, and hosted brokers allow as few as 128.
const MOST_QUEUES: usize = 100;
/// A caller with a loop of its own has no retry schedule. A job of its that outlasts the consumer timeout gets this one.
const OWN_LOOP_RETRIES: [f64; 3] = [0.0; 3];

/// Who takes the deliveries.
pub enum Usage {
    /// `consume()`, which retries by this schedule and waits for a broker that is away.
    Worker(Policy),
    /// Code that settles each delivery itself.
    OwnLoop,
    /// Goes through a dead queue, and leaves what it does not settle in its place.
    Listing,
}

pub struct Subscription {
    pub queues: Vec<QueuePlan>,
    pub(in crate::consume) settler: Settler,
    pub(super) upkeep: Upkeep,
    pub is_worker: bool,
    pub(super) is_listing: bool,
    pub(super) screen: Screen,
    pub(super) is_closed: bool,
}

impl Subscription {
    /// A private queue stands for an empty name. We name it, since the broker would refuse to declare a name of its
    /// own again.
    pub fn queue_plans(names: &[&[u8]], may_be_private: bool) -> Result<Vec<QueuePlan>> {
        if may_be_private && names == [b""] {
            return Ok(vec![QueuePlan {
                name: format!("vorpal.{}", random_token()).as_bytes().into(),
                is_private: true,
            }]);
        }
        if !(1..=MOST_QUEUES).contains(&names.len()) {
            let size = if names.is_empty() { "is empty" } else { "is too long" };
            return Err(Error::invalid(format!("the list of queues {size}: it must name from 1 to {MOST_QUEUES}")));
        }
        let plan = |(position, name): (usize, &&[u8])| match names[..position].contains(name) {
            true => Err(Error::invalid(format!("the list of queues names {} twice", Quoted(name)))),
            false => Ok(QueuePlan { name: topology::queue_name(name)?.into(), is_private: false }),
        };
        names.iter().enumerate().map(plan).collect()
    }

    /// With no queues in the plan it serves only [`Subscription::get`].
    pub fn open(config: &Config, plan: Plan, usage: Usage) -> Result<Self> {
        topology::check_arguments(&plan.arguments)?;
        let (is_worker, is_listing) = (matches!(usage, Usage::Worker(_)), matches!(usage, Usage::Listing));
        let policy = if let Usage::Worker(policy) = usage { policy } else { Policy::new(&OWN_LOOP_RETRIES)? };
        let (queues, mut upkeep) = (plan.queues.clone(), Upkeep::new(Instant::now()));
        let delays_ms = if is_worker { policy.delays_ms() } else { &[] };
        let lasting = queues.iter().filter(|queue| !(is_listing || queue.is_private));
        lasting.for_each(|queue| upkeep.keep_queues_of(&queue.name, delays_ms));
        let plan =
            Plan { refuses_streams: is_worker, takes_only_backlog: is_listing, timeout: config.call_timeout, ..plan };
        let settler = Settler::new(Driver::new(config.for_amqp()?, plan)?, policy);
        let mut subscription =
            Self { queues, settler, upkeep, is_worker, is_listing, screen: Screen::default(), is_closed: false };
        // The receiver keeps the error of a failed attempt.
        subscription.settler.driver.connect().ok();
        let mut state = subscription.settler.driver.state()?;
        while state.is_connected()
            && !state.receiver.is_up()
            && state.receiver.failure().or(state.receiver.outage()).is_none()
        {
            state = subscription.settler.driver.wait(state, SHORT_TICK);
        }
        let error = state.receiver.failure().or(state.receiver.outage().filter(|_| !is_worker)).cloned();
        drop(state);
        error.map_or(Ok(()), |error| subscription.end_with(error))?;
        Ok(subscription)
    }

    pub fn deadline(&self) -> Instant {
        self.settler.driver.deadline()
    }

    pub fn bind(&mut self, exchange: &[u8], routing_key: &[u8], arguments: Table) -> Result<()> {
        let [queue] = &self.queues[..] else {
            return Err(Error::invalid("this subscription has several queues: bind one of them with bindQueue()"));
        };
        let binding = Binding::BindQueue.method(&queue.name, exchange, routing_key, arguments)?;
        let (driver, deadline) = (&self.settler.driver, self.deadline());
        loop {
            self.await_recovery(deadline)?;
            match driver.call(&binding, deadline) {
                Err(error) if error.kind == Kind::Unreachable => {}
                answer => break answer.map(drop)?,
            }
        }
        driver.state()?.receiver.remember_binding(binding);
        Ok(())
    }

    /// Why it is not receiving from all of its queues now.
    pub fn outage(&self) -> Option<Error> {
        self.settler.driver.state().map_or_else(Some, |mut state| {
            state.pump(true);
            (!state.is_receiving()).then(|| state.why_not_connected())
        })
    }

    /// What first interrupted it, even if it has recovered since.
    pub fn first_loss(&self) -> Option<Error> {
        self.settler.driver.state().map_or_else(Some, |state| state.receiver.first_loss().cloned())
    }

    /// Lines for the error log.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.settler.notices)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn is_own(&self) -> bool {
        self.settler.driver.is_own()
    }

    /// Whether it can serve [`Subscription::get`] for another request with this configuration.
    pub fn is_reusable(&self) -> bool {
        let is_idle = |state: MutexGuard<State>| !state.receiver.holds_fetched();
        self.queues.is_empty() && self.settler.driver.state().is_ok_and(is_idle)
    }

    pub fn config(&self) -> &Config {
        &self.settler.driver.config
    }

    fn await_recovery(&self, deadline: Instant) -> Result<()> {
        let has_ended = |state: &State| state.is_closed || state.receiver.failure().is_some();
        let is_up = self
            .settler
            .driver
            .until(deadline, |state| (state.receiver.is_up() || has_ended(state)).then(|| state.receiver.is_up()))?;
        match is_up {
            Some(true) if Instant::now() < deadline => Ok(()),
            _ => Err(self.settler.driver.state()?.why_not_connected()),
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.close_within(CLOSE_TIMEOUT);
    }
}
