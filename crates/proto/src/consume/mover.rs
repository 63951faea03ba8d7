//! Publishes the copy that takes a delivery's place.
//!
//! Copies travel on the connection that delivered the original. They are never sent twice: a slow broker is waited
//! for, and if the connection is lost, the broker has put the original back anyway.

use std::collections::BTreeMap;

use super::calls::JobId;
use super::delivery::DeliveryId;
use crate::amqp::{Accepted, ConfirmChannel, Connection, Event, Method};
use crate::delay::Repair;
use crate::message::Message;
use crate::outbox::Outbox;
use crate::{Error, Kind, Result};

const PRECONDITION_FAILED: u16 = 406;

pub struct Move {
    pub original: DeliveryId,
    pub copy: Message,
    /// Declares the copy's queue, if that turns out to be missing.
    pub declaration: Option<Method>,
}

/// The broker has the copy, and the original has been acked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moved {
    pub has_declared: bool,
}

/// What the [`super::Receiver`] has to do for a move.
pub enum MoveStep {
    Declare(JobId, Method),
    /// A call that makes a part of the delay ladder.
    Repair(Method),
    Finish(JobId, DeliveryId, Result<Moved>),
}

struct Ongoing {
    request: Move,
    declared: Option<Result<()>>,
}

pub struct Mover {
    channel: ConfirmChannel<JobId>,
    outbox: Outbox<JobId>,
    accepted: Accepted,
    repair: Repair<JobId>,
    ongoing: BTreeMap<JobId, Ongoing>,
}

impl Mover {
    pub fn new(channel: u16) -> Self {
        let channel = ConfirmChannel::new(channel);
        Self {
            channel,
            outbox: Outbox::default(),
            accepted: Accepted::default(),
            repair: Repair::default(),
            ongoing: BTreeMap::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.ongoing.is_empty()
    }

    pub fn start(&mut self, job: JobId, request: Move) {
        self.outbox.push(request.copy.clone(), job);
        self.ongoing.insert(job, Ongoing { request, declared: None });
    }

    pub fn send(&mut self, connection: &mut Connection) -> bool {
        self.channel.send(connection, &mut self.outbox, &self.accepted)
    }

    pub fn handle(&mut self, event: Event) {
        self.channel.handle(event, &mut self.outbox, &mut self.accepted);
    }

    /// Even a refused declaration is followed by another try: someone else may have made the queue, in their own way.
    pub fn declared(&mut self, job: JobId, answer: Result<()>) {
        if let Some(ongoing) = self.ongoing.get_mut(&job) {
            ongoing.declared = Some(answer);
            self.outbox.push(ongoing.request.copy.clone(), job);
        }
    }

    pub fn repaired(&mut self, answer: Result<()>) {
        self.repair.answer(answer, &mut self.outbox);
    }

    pub fn take_steps(&mut self) -> Vec<MoveStep> {
        self.repair.take_returned(&mut self.outbox);
        let repair = self.repair.next_call(&mut self.outbox).map(MoveStep::Repair);
        let finished = std::mem::take(&mut self.outbox.finished);
        finished.into_iter().filter_map(|(parcel, outcome)| self.step_after(parcel.id, outcome)).chain(repair).collect()
    }

    fn step_after(&mut self, job: JobId, outcome: Result<()>) -> Option<MoveStep> {
        let request = &mut self.ongoing.get_mut(&job)?.request;
        match &outcome {
            Err(Error { kind: Kind::Unroutable, .. }) if let Some(declaration) = request.declaration.take() => {
                return Some(MoveStep::Declare(job, declaration));
            }
            // After a login with a token, the broker knows us by another name than the one that we gave.
            Err(Error { code: PRECONDITION_FAILED, .. }) if let Some(anonymous) = request.copy.without_user_id() => {
                request.copy = anonymous;
                self.outbox.push(request.copy.clone(), job);
                return None;
            }
            _ => {}
        }
        let Ongoing { request, declared } = self.ongoing.remove(&job)?;
        let outcome = match (outcome, declared) {
            (Ok(()), declared) => Ok(Moved { has_declared: declared.is_some() }),
            (Err(Error { kind: Kind::Unroutable, .. }), Some(Err(refusal))) | (Err(refusal), _) => Err(refusal),
        };
        Some(MoveStep::Finish(job, request.original, outcome))
    }
}
