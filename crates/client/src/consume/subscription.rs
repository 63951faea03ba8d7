//! A caller's way to its queues, however it receives.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::{Availability, Delivery, Plan, QueuePlan, Settlement};
use vorpal_bunny_proto::message::Table;
use vorpal_bunny_proto::retry::{Disposal, Envelope, Fate, Policy};
use vorpal_bunny_proto::topology::{self, Binding};
use vorpal_bunny_proto::{Error, Kind, Quoted, Result};

use super::driver::{Driver, SHORT_TICK, State};
use super::giving_back::{flush_settlements, give_back, hold_rest_of_listing, restore_listed};
use super::screen::{Next, Screen};
use super::settler::{Held, Settler};
use super::upkeep::Upkeep;
use crate::config::Config;
use crate::net::CLOSE_TIMEOUT;
use crate::random::random_token;

/// Each takes a channel, and hosted brokers allow as few as 128.
const MOST_QUEUES: usize = 100;
/// Time for the broker to read the last acks.
const EXPLICIT_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
/// With several queues the socket is read at least this often, so that an earlier queue's new message is seen.
const PRIORITY_INTERVAL: Duration = Duration::from_millis(1);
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
    pub(super) settler: Settler,
    upkeep: Upkeep,
    pub is_worker: bool,
    is_listing: bool,
    screen: Screen,
    is_closed: bool,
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

    /// Waits briefly, for `timeout` at most. A signal ends the wait. Only with `must_know` is the broker asked whether
    /// more is on its way.
    pub fn next(&mut self, timeout: Duration, must_know: bool) -> Result<Next> {
        if let Some(delivery) = self.screen.unguarded.take() {
            return Ok(Next::Delivery(delivery));
        }
        match self.take(timeout, must_know)? {
            Ok(delivery) => self.screen.pass(&mut self.settler, delivery, self.is_worker),
            Err(availability) => Ok(Next::Nothing { is_certain: availability == Availability::Dry }),
        }
    }

    /// Waits until one of them may have something new, for `timeout` at most. A signal ends the wait.
    pub fn wait_for_any(subscriptions: &[&Self], timeout: Duration) -> Result<()> {
        let drivers: Vec<_> = subscriptions.iter().map(|subscription| &subscription.settler.driver).collect();
        Driver::wait_for_any(&drivers, timeout)
    }

    /// What [`Subscription::next`] would find at once.
    pub fn availability(&mut self) -> Result<Availability> {
        let mut state = self.settler.driver.state()?;
        let found = state.on_connection(|receiver, connection| receiver.availability(connection, true, Instant::now()));
        state.flush();
        self.settler.notices.append(&mut state.receiver.take_notices());
        // `next` has something to say about a failure.
        let is_ready = self.screen.unguarded.is_some() || (state.receiver.failure().is_some() && !self.is_closed);
        Ok(if is_ready { Availability::Ready } else { found.unwrap_or(Availability::Dry) })
    }

    /// One message from any queue. None means that the queue was empty.
    pub fn get(&mut self, queue: &[u8]) -> Result<Option<Delivery>> {
        topology::queue_name(queue)?;
        self.upkeep.run(&mut self.settler, Instant::now());
        loop {
            if let Some(delivery) = self.screen.unguarded.take_if(|delivery| *delivery.queue == *queue) {
                return Ok(Some(delivery));
            }
            let (driver, deadline) = (&self.settler.driver, self.settler.driver.deadline());
            let fetch = || driver.connect().and_then(|()| driver.fetch(queue, deadline));
            // The first attempt may only show that the connection went dead while it was idle.
            let fetched = fetch().or_else(|error| if error.kind == Kind::Unreachable { fetch() } else { Err(error) });
            let Some(delivery) = fetched? else { return Ok(None) };
            if let Next::Delivery(delivery) = self.screen.pass(&mut self.settler, delivery, self.is_worker)? {
                return Ok(Some(delivery));
            }
        }
    }

    /// See [`Settler::dispose`].
    pub fn dispose(&mut self, held: &mut Held, disposal: Disposal, deadline: Instant) -> Result<Option<Fate>> {
        match disposal {
            // It goes back when the listing ends. Any sooner, the listing would get it again.
            Disposal::Settle(Settlement::Release | Settlement::Requeue) if self.is_listing => {
                return Ok(Some(Fate::Requeued));
            }
            Disposal::Settle(Settlement::Release) if held.delivery.is_from_stream() => {
                return Err(Error::invalid("a stream's message cannot be released: subscribe again at its offset"));
            }
            Disposal::Retry(_, 1..) if self.queues.iter().any(|queue| queue.is_private) => {
                return Err(Error::invalid("a private queue may be gone before a retry is due: use a named queue"));
            }
            _ => {}
        }
        let fate = self.settler.dispose(held, disposal, deadline)?;
        // A consumer logs its interruptions itself.
        if fate == Some(Fate::TakenBack) && !self.note_if_overdue(&held.delivery) && self.queues.is_empty() {
            let what = self.settler.describe(&held.delivery);
            self.settler.notices.push(format!("{what} is back in its queue, as its connection was lost"));
        }
        Ok(fate)
    }

    /// See [`Settler::begin`].
    pub fn begin(&mut self, held: &mut Held, disposal: Disposal) -> Result<()> {
        self.settler.begin(held, disposal)
    }

    /// While it is corked, plain settlements gather for one write.
    pub fn cork(&mut self, is_corked: bool) {
        if std::mem::replace(&mut self.settler.is_corked, is_corked) && !is_corked {
            self.settler.driver.state().into_iter().for_each(|mut state| state.flush());
        }
    }

    /// Why the broker has not confirmed a copy yet, as far as we know.
    pub fn why_slow(&self) -> Error {
        let alarm =
            |mut state: MutexGuard<State>| state.on_connection(|_, connection| connection.blocked().cloned())?;
        self.settler.driver.state().ok().and_then(alarm).unwrap_or_else(Error::timed_out)
    }

    pub fn envelope<'a>(&self, delivery: &'a Delivery) -> Envelope<'a> {
        self.settler.envelope(delivery)
    }

    pub fn deadline(&self) -> Instant {
        self.settler.driver.deadline()
    }

    /// Whether settling it would still reach the broker.
    pub fn holds(&mut self, delivery: &Delivery) -> bool {
        let is_held = self.settler.driver.state().is_ok_and(|mut state| {
            state.pump(true);
            state.receiver.holds(delivery.id)
        });
        // A caller that hears this will not settle it.
        if !is_held {
            self.note_if_overdue(delivery);
        }
        is_held
    }

    pub fn is_overdue(&self, delivery: &Delivery) -> bool {
        self.settler.driver.state().is_ok_and(|state| state.receiver.is_overdue(delivery.id))
    }

    /// See [`Screen::take_overdue`].
    pub fn take_overdue(&mut self, timeout: Duration) -> Result<Option<Delivery>> {
        self.screen.take_overdue(&self.settler, timeout)
    }

    /// Takes no further messages from the next settlement on.
    pub fn finish(&self) {
        self.settler.driver.state().into_iter().for_each(|mut state| state.receiver.finish());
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

    /// Whether none of the queues has a message ready, for this subscription or any other.
    pub fn is_empty(&mut self) -> Result<bool> {
        let (driver, mut has_asked) = (&self.settler.driver, false);
        let answer = driver.until(self.deadline(), |state| {
            if !(state.is_connected() && state.receiver.is_up()) {
                return Some(Err(state.why_not_connected()));
            }
            if !std::mem::replace(&mut has_asked, true) {
                state.receiver.recount();
            }
            state.receiver.is_empty(Instant::now()).map(Ok)
        })?;
        Ok(answer.unwrap_or_else(|| Err(Error::timed_out()))? && self.screen.unguarded.is_none())
    }

    /// Why it is not receiving from all of its queues now.
    pub fn outage(&self) -> Option<Error> {
        self.settler.driver.state().map_or_else(Some, |mut state| {
            state.pump(true);
            (!(state.is_connected() && state.receiver.is_up())).then(|| state.why_not_connected())
        })
    }

    /// What first interrupted it, even if it has recovered since.
    pub fn first_loss(&self) -> Option<Error> {
        self.settler.driver.state().map_or_else(Some, |state| state.receiver.first_loss().cloned())
    }

    pub fn has_reached_limit(&self) -> bool {
        self.settler.driver.state().is_ok_and(|state| state.receiver.has_reached_limit())
    }

    /// Afterwards it holds no message that it has not handed out.
    pub fn pause(&mut self) -> Result<()> {
        self.give_back(self.deadline())
    }

    pub fn resume(&self) -> Result<()> {
        self.settler.driver.state()?.receiver.resume();
        Ok(())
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

    /// What has not been settled goes back to its queue.
    pub fn close(&mut self) {
        self.close_within(EXPLICIT_CLOSE_TIMEOUT);
    }

    pub fn close_within(&mut self, timeout: Duration) {
        if std::mem::replace(&mut self.is_closed, true) {
            return;
        }
        if self.is_listing {
            hold_rest_of_listing(&self.settler.driver).ok();
        }
        let deadline = if self.is_listing { self.deadline() } else { Instant::now() + timeout };
        // Whatever fails here, the close that follows returns the messages.
        if self.is_listing {
            restore_listed(&mut self.settler, &self.queues[0].name, deadline)
        } else {
            self.give_back(deadline).and_then(|()| flush_settlements(&mut self.settler, deadline))
        }
        .ok();
        if let Ok(mut state) = self.settler.driver.state() {
            self.settler.notices.append(&mut state.receiver.take_notices());
        }
        self.settler.driver.close(deadline);
    }

    fn note_if_overdue(&mut self, delivery: &Delivery) -> bool {
        let is_overdue = self.is_overdue(delivery);
        if is_overdue {
            self.screen.remember_overdue(&self.settler, delivery);
        }
        is_overdue
    }

    fn end_with(&mut self, error: Error) -> Result<()> {
        self.close();
        Err(error)
    }

    fn take(&mut self, timeout: Duration, must_know: bool) -> Result<std::result::Result<Delivery, Availability>> {
        if self.is_closed {
            return Ok(Err(Availability::Dry));
        }
        let now = Instant::now();
        self.upkeep.run(&mut self.settler, now);
        let (driver, notices) = (&self.settler.driver, &mut self.settler.notices);
        let look = |state: &mut State| match state.has_output() {
            // An ack that is still unwritten would be lost if the next handler crashed.
            true => Err(Availability::Pending),
            false => (state.on_connection(|receiver, connection| receiver.next(connection, must_know, Instant::now())))
                .unwrap_or(Err(Availability::Dry)),
        };
        let mut state = driver.state()?;
        if self.queues.len() > 1 && now > state.read_at + PRIORITY_INTERVAL {
            state.pump(true);
        }
        let mut found = Err(Availability::Dry);
        if state.receiver.failure().is_none() {
            found = look(&mut state);
        }
        if let (Err(availability), None) = (&found, state.receiver.failure()) {
            let timeout = if *availability == Availability::Pending { timeout.min(SHORT_TICK) } else { timeout };
            state = driver.wait(state, timeout);
            found = look(&mut state);
        }
        if state.has_output() || found.is_err() {
            state.flush();
        }
        if must_know && matches!(found, Err(Availability::Dry)) {
            state.receiver.forget_emptiness();
        }
        notices.append(&mut state.receiver.take_notices());
        let failure = state.receiver.failure().filter(|_| found.is_err()).cloned();
        drop(state);
        failure.map_or(Ok(()), |error| self.end_with(error))?;
        Ok(found)
    }

    fn give_back(&mut self, deadline: Instant) -> Result<()> {
        give_back(&mut self.settler, deadline)?;
        let Some(delivery) = self.screen.unguarded.take() else { return Ok(()) };
        self.settler.dispose(&mut delivery.into(), Disposal::Settle(Settlement::Release), deadline).map(drop)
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
