//! What a receiver holds, and how it follows its connections.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::amqp::{Connection, Event, Method};
use crate::consume::calls::{Calls, JobId};
use crate::consume::delivery::Delivery;
use crate::consume::fetcher::Fetcher;
use crate::consume::mover::{Moved, Mover};
use crate::consume::outage::Outage;
use crate::consume::plan::Plan;
use crate::consume::queue_channel::QueueChannel;
use crate::consume::supply::Supply;
use crate::{Error, Kind, Result, topology};

const CALLS: u16 = 1;
const COPIES: u16 = 2;
/// The queues' channels follow, and then the fetchers'.
pub(super) const FIRST_QUEUE: u16 = 3;
/// Lines that no one has collected, as while a handler runs for hours.
const MOST_NOTICES: usize = 100;

/// What a job came to.
#[derive(Debug)]
pub enum Answer {
    Called(Method),
    Fetched(Option<Delivery>),
    Moved(Moved),
}

pub(super) enum Asker {
    Caller(JobId),
    Mover(JobId),
    Repair,
    Census { queue: usize, opening: u64 },
}

pub struct Receiver {
    pub(super) plan: Plan,
    pub(super) queues: Vec<QueueChannel>,
    pub(super) fetchers: Vec<Fetcher>,
    pub(super) calls: Calls<Asker>,
    pub(super) mover: Mover,
    pub(super) last_job: JobId,
    /// The jobs of this connection that have not been collected. One that is not here was lost with its connection.
    pub(super) jobs: BTreeMap<JobId, Option<Result<Answer>>>,
    /// How many more messages the caller will take.
    pub(super) left: u64,
    pub(super) is_paused: bool,
    /// Which queue's message the caller is working on, and since when.
    pub(super) working: Option<(usize, Instant)>,
    pub(super) waiting_since: Option<Instant>,
    pub(super) outage: Outage,
    pub(super) has_lost_private_queue: bool,
    pub(super) first_loss: Option<Error>,
    pub(super) failure: Option<Error>,
    pub(super) notices: Vec<String>,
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

    /// Why trying again cannot help.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// Lines for the error log.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notices)
    }

    /// Has the binding made again on each new channel of the first queue.
    pub fn remember_binding(&mut self, binding: Method) {
        self.queues[0].remember_binding(binding);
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

    pub(super) fn supplies(&self) -> impl Iterator<Item = &Supply> {
        self.queues.iter().filter_map(|channel| channel.supply.as_ref())
    }

    pub(super) fn supplies_mut(&mut self) -> impl Iterator<Item = &mut Supply> {
        self.queues.iter_mut().filter_map(|channel| channel.supply.as_mut())
    }
}
