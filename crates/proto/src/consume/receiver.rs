//! The state of one subscription, across its connections.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::calls::{Calls, JobId};
use super::census::Backlog;
use super::delivery::{Delivery, DeliveryId, Settlement};
use super::fetcher::Fetcher;
use super::mover::{Move, MoveStep, Moved, Mover};
use super::outage::Outage;
use super::plan::Plan;
use super::queue_channel::QueueChannel;
use super::supply::{Availability, Supply};
use super::turn;
use crate::amqp::{Connection, Event, Method};
use crate::{Error, Kind, Result, topology};

const CALLS: u16 = 1;
const COPIES: u16 = 2;
/// The queues' channels follow, and then the fetchers'.
const FIRST_QUEUE: u16 = 3;
/// Lines that no one has collected, as while a handler runs for hours.
const MOST_NOTICES: usize = 100;

/// What a job came to.
#[derive(Debug)]
pub enum Answer {
    Called(Method),
    Fetched(Option<Delivery>),
    Moved(Moved),
}

enum Asker {
    Caller(JobId),
    Mover(JobId),
    Repair,
    Census { queue: usize, opening: u64 },
}

pub struct Receiver {
    plan: Plan,
    queues: Vec<QueueChannel>,
    fetchers: Vec<Fetcher>,
    calls: Calls<Asker>,
    mover: Mover,
    last_job: JobId,
    /// The jobs of this connection that have not been collected. One that is not here was lost with its connection.
    jobs: BTreeMap<JobId, Option<Result<Answer>>>,
    /// How many more messages the caller will take.
    left: u64,
    is_paused: bool,
    /// Which queue's message the caller is working on, and since when.
    working: Option<(usize, Instant)>,
    waiting_since: Option<Instant>,
    outage: Outage,
    has_lost_private_queue: bool,
    first_loss: Option<Error>,
    failure: Option<Error>,
    notices: Vec<String>,
}

impl Receiver {
    pub fn new(plan: Plan) -> Self {
        let channel = |(queue, number)| QueueChannel::new(queue, number, &plan);
        Self {
            queues: plan.queues.iter().cloned().zip(FIRST_QUEUE..).map(channel).collect(),
            fetchers: Vec::new(),
            calls: Calls::new(CALLS),
            mover: Mover::new(COPIES),
            last_job: JobId::default(),
            jobs: BTreeMap::new(),
            left: plan.limit.unwrap_or(u64::MAX),
            is_paused: false,
            working: None,
            waiting_since: None,
            outage: Outage::default(),
            has_lost_private_queue: false,
            first_loss: None,
            failure: None,
            notices: Vec::new(),
            plan,
        }
    }

    // The driver's side.

    pub fn may_connect(&self, now: Instant) -> bool {
        self.failure.is_none() && self.left > 0 && self.outage.may_try(now)
    }

    /// Records that the connection has ended, or that none could be made.
    pub fn disconnected(&mut self, error: Error, now: Instant) {
        self.has_lost_private_queue |= self.queues.iter().any(|channel| channel.queue.is_private && channel.is_open());
        self.queues.iter_mut().for_each(|channel| channel.forget_connection(&error));
        (self.fetchers, self.calls, self.mover) = (Vec::new(), Calls::new(CALLS), Mover::new(COPIES));
        self.jobs.retain(|_, answer| matches!(answer, Some(Ok(Answer::Moved(_)) | Err(_))));
        self.record_trouble(error, now);
    }

    /// Does what is due, and returns whether that may have given the connection more to write than fits at once.
    /// An error ends the connection.
    pub fn advance(&mut self, connection: &mut Connection, now: Instant) -> Result<bool> {
        let (may_open, is_consuming) = (self.may_connect(now), !self.is_paused);
        for (position, channel) in self.queues.iter_mut().enumerate() {
            if channel.is_closed() && may_open {
                channel.open(connection, &self.plan, is_consuming, now)?;
            }
            if channel.is_stuck(self.plan.timeout, now) {
                return Err(Error::timed_out().context("subscribing"));
            }
            let Some(supply) = &mut channel.supply else { continue };
            supply.keep_bounds(connection, now);
            if self.working.is_some_and(|(busy, _)| position < busy || supply.in_hand > 0) {
                supply.offer_to_others(connection, now);
            }
            match supply.census.take_question() {
                true if supply.census.cannot_ask => channel.counted(connection, None),
                true => {
                    let asker = Asker::Census { queue: position, opening: channel.opening };
                    self.calls.ask(connection, asker, topology::inspect_queue(&channel.queue.name)?);
                }
                false => {}
            }
        }
        if self.outage.cause().is_some() && self.is_up() {
            self.record_recovery(now);
        }
        Ok(!self.mover.is_idle() && self.advance_moves(connection))
    }

    pub fn handle(&mut self, connection: &mut Connection, event: Event, now: Instant) {
        let position = usize::from(event.channel.wrapping_sub(FIRST_QUEUE));
        if let Some(channel) = self.queues.get_mut(position) {
            if let Err(error) = channel.handle(connection, event, &self.plan, now) {
                self.record_trouble(error, now);
            } else if let Some(backlog) = channel.first_backlog.take() {
                self.left = self.left.min(backlog);
            }
        } else if let Some(fetcher) = self.fetchers.get_mut(position - self.queues.len()) {
            if let Some((job, answer)) = fetcher.handle(event) {
                self.fetched(connection, job, answer);
            }
        } else if event.channel == COPIES {
            self.mover.handle(event);
        } else if let Some((asker, answer)) = self.calls.handle(connection, event) {
            match asker {
                Asker::Caller(job) => self.record_answer(job, answer.map(Answer::Called)),
                Asker::Mover(job) => self.mover.declared(job, answer.map(drop)),
                Asker::Repair => self.mover.repaired(answer.map(drop)),
                Asker::Census { queue, opening } if self.queues[queue].opening == opening => {
                    self.queues[queue].counted(connection, Some(answer));
                }
                Asker::Census { .. } => {}
            }
        }
    }

    /// Whether every queue's channel is set up.
    pub fn is_up(&self) -> bool {
        self.queues.iter().all(QueueChannel::is_open)
    }

    /// Whether the broker owes no answer about any consumer or move.
    pub fn is_quiet(&self) -> bool {
        self.mover.is_idle() && self.supplies().all(Supply::is_quiet)
    }

    pub fn outage(&self) -> Option<&Error> {
        self.outage.cause()
    }

    pub fn first_loss(&self) -> Option<&Error> {
        self.first_loss.as_ref()
    }

    pub fn has_reached_limit(&self) -> bool {
        self.left == 0
    }

    /// Why trying again cannot help.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Lines for the error log.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    // Taking deliveries.

    /// Gives the next delivery, or says why not. An earlier queue has to be dry before a later one is served.
    pub fn next(
        &mut self,
        connection: &mut Connection,
        must_know: bool,
        now: Instant,
    ) -> std::result::Result<Delivery, Availability> {
        let position = self.choose(connection, must_know, now)?;
        let supply = self.queues[position].supply.as_mut().expect("it has a delivery");
        let wear = supply.inbox.worst_wear();
        let delivery = supply.hand_out(|delivery| wear.is_none_or(|wear| delivery.returns == wear), now);
        supply.pacer.record_wait(self.waiting_since.take().map_or(Duration::ZERO, |since| now - since));
        (self.left, self.working) = (self.left - 1, Some((position, now)));
        delivery.ok_or(Availability::Pending)
    }

    /// As [`Receiver::next`], without handing anything out.
    pub fn availability(&mut self, connection: &mut Connection, must_know: bool, now: Instant) -> Availability {
        self.choose(connection, must_know, now).err().unwrap_or(Availability::Ready)
    }

    /// Takes a delivery that `chosen` picks out of turn. It does not count towards the limit.
    pub fn take_waiting(&mut self, chosen: impl Fn(&Delivery) -> bool, now: Instant) -> Option<Delivery> {
        self.supplies_mut().find_map(|supply| supply.hand_out(&chosen, now))
    }

    /// Whether no queue has a message for anyone. Gives none until the broker has said so, since [`Receiver::recount`].
    pub fn is_empty(&mut self, now: Instant) -> Option<bool> {
        let mut is_empty = Some(true);
        for supply in self.supplies_mut() {
            match supply.census.backlog() {
                _ if supply.inbox.len() > 0 => return Some(false),
                Some(Backlog::Waiting) => return Some(false),
                Some(Backlog::Unknowable) if supply.window.is_full() => return Some(false),
                Some(_) if supply.census.is_dry(now) => {}
                _ => is_empty = None,
            }
        }
        is_empty
    }

    pub fn recount(&mut self) {
        self.supplies_mut().for_each(|supply| supply.census.forget());
    }

    /// For when the caller has been told that there is nothing. A message may be published before it asks again.
    pub fn forget_emptiness(&mut self) {
        self.supplies_mut().for_each(|supply| supply.census.forget_if_empty());
    }

    /// For a delivery that was handed out, and that the caller never got to work on.
    pub fn extend_limit(&mut self) {
        self.left = self.left.saturating_add(1);
    }

    pub fn shorten_limit(&mut self) {
        self.left = self.left.saturating_sub(1);
    }

    /// Takes no further messages from the next settlement on.
    pub fn finish(&mut self) {
        self.left = 0;
    }

    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Cancels the consumers, and releases what they have brought. A stream's messages stay, as that hides them from no one.
    pub fn give_back(&mut self, connection: &mut Connection) {
        let held = self.queues.iter_mut().filter(|channel| !channel.is_stream);
        held.filter_map(|channel| channel.supply.as_mut()).for_each(|supply| supply.stop(connection));
    }

    pub fn resume(&mut self) {
        self.is_paused = false;
    }

    /// Releases all that has come from the queues, in order, and returns how many that is. The caller must settle
    /// none of it afterwards.
    pub fn release_all(&mut self, connection: &mut Connection) -> usize {
        self.supplies_mut().map(|supply| supply.release_all(connection)).sum()
    }

    /// Cancels the consumers, and keeps what they have brought.
    pub fn cancel_all(&mut self, connection: &mut Connection) {
        self.left = 0;
        self.supplies_mut().for_each(|supply| supply.window.cancel_all(connection));
    }

    // Settling them.

    /// Whether settling it can still reach the broker.
    pub fn holds(&self, id: DeliveryId) -> bool {
        let position = usize::from(id.channel.wrapping_sub(FIRST_QUEUE));
        match self.queues.get(position) {
            Some(channel) => channel.holds(id),
            None => self.fetchers.get(position - self.queues.len()).is_some_and(|fetcher| fetcher.holds(id)),
        }
    }

    /// Whether the broker took it back because it had been kept for longer than the consumer timeout.
    pub fn is_overdue(&self, id: DeliveryId) -> bool {
        let channel = self.queues.get(usize::from(id.channel.wrapping_sub(FIRST_QUEUE)));
        match channel {
            Some(channel) => channel.overdue_opening == Some(id.opening),
            None => self.fetchers.iter().any(|fetcher| fetcher.is_overdue(id)),
        }
    }

    /// Each delivery may be settled once. Returns false where the broker has taken it back already.
    pub fn settle(&mut self, connection: &mut Connection, id: DeliveryId, settlement: Settlement) -> bool {
        if !self.holds(id) {
            return false;
        }
        let position = usize::from(id.channel - FIRST_QUEUE);
        match self.queues.get_mut(position) {
            Some(channel) => channel.settle(connection, id, settlement, self.left),
            None => self.fetchers[position - self.queues.len()].settle(connection, id, settlement),
        }
        true
    }

    /// The queues for which a close might lose settlements. A stream keeps none.
    pub fn unflushed_queues(&self) -> Vec<Arc<[u8]>> {
        let is_at_risk = |supply: &Supply| supply.window.unflushed.is_at_risk();
        let consumed =
            self.queues.iter().filter(|channel| !channel.is_stream && channel.supply.as_ref().is_some_and(is_at_risk));
        let fetched = self.fetchers.iter().filter(|fetcher| fetcher.unflushed.is_at_risk());
        consumed.map(|channel| &channel.queue.name).chain(fetched.map(|fetcher| &fetcher.queue)).cloned().collect()
    }

    // Jobs, whose answers come later.

    pub fn start_move(&mut self, request: Move) -> JobId {
        let job = self.new_job();
        self.mover.start(job, request);
        job
    }

    pub fn start_call(&mut self, connection: &mut Connection, method: Method) -> JobId {
        let job = self.new_job();
        self.calls.ask(connection, Asker::Caller(job), method);
        job
    }

    pub fn start_fetch(&mut self, connection: &mut Connection, queue: &[u8]) -> JobId {
        let job = self.new_job();
        let position = self.fetchers.iter().position(|fetcher| fetcher.can_serve(queue)).unwrap_or_else(|| {
            self.fetchers.push(Fetcher::new(FIRST_QUEUE + (self.queues.len() + self.fetchers.len()) as u16));
            self.fetchers.len() - 1
        });
        self.fetchers[position].ask(connection, job, queue);
        job
    }

    /// Whether any message that was consumed is unsettled.
    pub fn holds_consumed(&self) -> bool {
        self.supplies().any(|supply| supply.in_hand + supply.inbox.len() > 0)
    }

    /// Whether any message that was fetched is unsettled.
    pub fn holds_fetched(&self) -> bool {
        !self.fetchers.iter().all(Fetcher::is_idle)
    }

    /// Gives none while the broker has not answered. Asking again never does the job again.
    pub fn take_answer(&mut self, job: JobId) -> Option<Result<Answer>> {
        match self.jobs.get(&job) {
            Some(None) => None,
            Some(Some(_)) => self.jobs.remove(&job).flatten(),
            None => Some(Err(self.outage().cloned().unwrap_or_else(|| Error::unreachable("the connection was lost")))),
        }
    }

    /// For a job whose answer no one will collect.
    pub fn abandon(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }

    /// Has the binding made again on each new channel of the first queue.
    pub fn remember_binding(&mut self, binding: Method) {
        self.queues[0].remember_binding(binding);
    }

    fn choose(
        &mut self,
        connection: &mut Connection,
        must_know: bool,
        now: Instant,
    ) -> std::result::Result<usize, Availability> {
        if let Some((position, since)) = self.working.take()
            && let Some(supply) = &mut self.queues[position].supply
        {
            supply.pacer.record_work(now - since, supply.window.prefetch());
        }
        self.waiting_since.get_or_insert(now);
        if self.is_paused || self.left == 0 {
            return Err(Availability::Dry);
        }
        turn::choose(&mut self.queues, connection, self.left, must_know, now)
    }

    fn advance_moves(&mut self, connection: &mut Connection) -> bool {
        for step in self.mover.take_steps() {
            match step {
                MoveStep::Declare(job, declaration) => self.calls.ask(connection, Asker::Mover(job), declaration),
                MoveStep::Repair(method) => self.calls.ask(connection, Asker::Repair, method),
                MoveStep::Finish(job, original, outcome) => {
                    if outcome.is_ok() {
                        self.settle(connection, original, Settlement::Ack);
                    }
                    self.record_answer(job, outcome.map(Answer::Moved));
                }
            }
        }
        self.mover.send(connection)
    }

    fn fetched(&mut self, connection: &mut Connection, job: JobId, answer: Result<Option<Delivery>>) {
        if let (Ok(Some(late)), false) = (&answer, self.jobs.contains_key(&job)) {
            self.settle(connection, late.id, Settlement::Release);
        }
        self.record_answer(job, answer.map(Answer::Fetched));
    }

    fn new_job(&mut self) -> JobId {
        self.last_job.0 += 1;
        self.jobs.insert(self.last_job, None);
        self.last_job
    }

    fn record_answer(&mut self, job: JobId, answer: Result<Answer>) {
        self.jobs.entry(job).and_modify(|slot| *slot = Some(answer));
    }

    fn record_trouble(&mut self, error: Error, now: Instant) {
        let is_lasting = match (error.kind, error.code) {
            (Kind::Refused, 403 | 406) | (Kind::Authentication | Kind::Invalid, _) => true,
            _ => error.is_not_found(),
        };
        self.first_loss.get_or_insert_with(|| error.clone());
        // With no queue to consume, the next caller may try again with a login that works by then.
        if is_lasting && !self.queues.is_empty() {
            self.failure.get_or_insert(error);
        } else if let Some(line) = self.outage.record_failure(error, now) {
            self.note(&line);
        }
    }

    fn record_recovery(&mut self, now: Instant) {
        self.outage.record_recovery(now).into_iter().for_each(|line| self.note(&line));
        if std::mem::take(&mut self.has_lost_private_queue) {
            self.note("has lost messages: a private queue goes with its connection, and gets none until it is back");
        }
    }

    /// With no queue to consume, each caller hears of an outage as an error, and nothing needs logging.
    fn note(&mut self, line: &str) {
        if !self.queues.is_empty() && self.notices.len() < MOST_NOTICES {
            self.notices.push(self.plan.notice(line));
        }
    }

    fn supplies(&self) -> impl Iterator<Item = &Supply> {
        self.queues.iter().filter_map(|channel| channel.supply.as_ref())
    }

    fn supplies_mut(&mut self) -> impl Iterator<Item = &mut Supply> {
        self.queues.iter_mut().filter_map(|channel| channel.supply.as_mut())
    }
}
