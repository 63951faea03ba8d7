//! Declares what a delayed message has found missing, and then has it sent again.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use super::ladder::{Destination, Ladder};
use super::rungs::{Rung, Steps};
use crate::amqp::Method;
use crate::message::{Delayed, Message};
use crate::outbox::{History, Outbox, Parcel};
use crate::{Error, Kind, Quoted, Result};

/// One repair is enough, unless someone is deleting as we declare, or a connection is lost in the middle.
const MAX_RETURNS: u8 = 5;
const ACCESS_REFUSED: u16 = 403;
/// The destination is another connection's exclusive queue. It exists, and no one else may bind it.
const RESOURCE_LOCKED: u16 = 405;

/// A link lets it [`take_returned`](Self::take_returned) messages, makes each [`next_call`](Self::next_call) and gives
/// it the [`answer`](Self::answer). The messages come back among the waiting, or finish with the cause.
pub struct Repair<T> {
    returned: Vec<Parcel<T>>,
    job: Option<Job>,
}

/// The calls for one exit and the rungs above it.
struct Job {
    exit: String,
    highest: Rung,
    /// One of the messages that need them.
    sample: Message,
    calls: VecDeque<Call>,
    is_awaiting_answer: bool,
}

enum Call {
    InspectDestination,
    /// Makes only the last of the rung's declarations, which shows whether the others are needed.
    CheckRung(Rung),
    Declare(Result<Method>),
}

impl<T> Default for Repair<T> {
    fn default() -> Self {
        Self { returned: Vec::new(), job: None }
    }
}

impl<T> Repair<T> {
    pub fn is_idle(&self) -> bool {
        self.returned.is_empty()
    }

    /// Takes those finished messages that have failed only because a part of their ladder is missing.
    pub fn take_returned(&mut self, outbox: &mut Outbox<T>) {
        let needs_repair = |(parcel, outcome): &mut (Parcel<T>, Result<()>)| match (outcome, parcel.message.delayed()) {
            (Err(error), Some(delayed)) if has_stopped_at_the_entrance(&parcel.message, error) => {
                let returns = delayed.returns.load(Ordering::Relaxed);
                if returns == MAX_RETURNS {
                    *error =
                        error.clone().with_kind(Kind::Refused).context("the delay queues were declared, to no avail");
                }
                delayed.returns.store(returns.saturating_add(1), Ordering::Relaxed);
                returns < MAX_RETURNS
            }
            _ => false,
        };
        self.returned.extend(outbox.finished.extract_if(.., needs_repair).map(|(parcel, _)| parcel));
    }

    /// None while there is nothing to do, or the last call has had no answer.
    pub fn next_call(&mut self, outbox: &mut Outbox<T>) -> Option<Method> {
        loop {
            let first = &self.returned.first()?.message;
            let job = self.job.get_or_insert_with(|| Job::new(first));
            if std::mem::replace(&mut job.is_awaiting_answer, true) {
                return None;
            }
            match job.method() {
                Ok(method) => return Some(method),
                Err(error) => self.answer(Err(error), outbox),
            }
        }
    }

    /// An error here is the broker's refusal. After an outage, call [`Repair::abandon`].
    pub fn answer(&mut self, answer: Result<()>, outbox: &mut Outbox<T>) {
        let Some(outcome) = self.job.as_mut().and_then(|job| job.answer(answer)) else { return };
        let Some(job) = self.job.take() else { return };
        let served: Vec<_> = self.returned.extract_if(.., |parcel| job.serves(&parcel.message)).collect();
        match outcome {
            Ok(()) => outbox.put_back(served.into_iter(), History::Unsent),
            Err(error) => served.into_iter().for_each(|parcel| outbox.finish(parcel, Err(error.clone()))),
        }
    }

    /// Puts all messages back, also those that have only just been returned.
    pub fn abandon(&mut self, outbox: &mut Outbox<T>) {
        self.take_returned(outbox);
        outbox.put_back(std::mem::take(self).returned.into_iter(), History::Unsent);
    }
}

impl Job {
    fn new(message: &Message) -> Self {
        let (ladder, destination) = way_of(message);
        let highest = highest_rung(message);
        let calls = [Call::InspectDestination, Call::Declare(ladder.declare_due())]
            .into_iter()
            .chain(highest.and_all_below().map(Call::CheckRung))
            .chain(ladder.declare_exit(destination).map(Call::Declare));
        let exit = ladder.exit(destination);
        Self { exit, highest, sample: message.clone(), calls: calls.collect(), is_awaiting_answer: false }
    }

    fn serves(&self, message: &Message) -> bool {
        let (ladder, destination) = way_of(message);
        ladder.exit(destination) == self.exit && highest_rung(message) <= self.highest
    }

    fn method(&self) -> Result<Method> {
        let (ladder, destination) = way_of(&self.sample);
        match &self.calls[0] {
            Call::InspectDestination => destination.inspection(),
            Call::CheckRung(rung) => {
                let [.., last] = ladder.declare_rung(*rung);
                last
            }
            Call::Declare(method) => method.clone(),
        }
    }

    /// Gives the outcome once there is one.
    fn answer(&mut self, answer: Result<()>) -> Option<Result<()>> {
        let (ladder, Destination { exchange, routing_key }) = way_of(&self.sample);
        self.is_awaiting_answer = false;
        match (self.calls.pop_front()?, answer) {
            (_, Ok(())) => {}
            (Call::InspectDestination, Err(error)) if error.is_not_found() => {
                return Some(Err(if exchange.is_empty() { Error::unroutable(exchange, routing_key) } else { error }));
            }
            // Some brokers ask more permission for an inspection than for the binding, which settles it anyway.
            (Call::InspectDestination, Err(_)) => {}
            (Call::CheckRung(missing), Err(error)) if error.is_not_found() => {
                // Those above it are most likely missing too, and each failed check is an error in the broker's log.
                self.calls.retain(|call| !matches!(call, Call::CheckRung(_)));
                let rungs = self.highest.and_all_below().filter(|rung| *rung >= missing);
                let declarations = rungs.flat_map(|rung| ladder.declare_rung(rung)).map(Call::Declare);
                self.calls = declarations.chain(self.calls.drain(..)).collect();
            }
            (_, Err(error)) if error.code == RESOURCE_LOCKED => {}
            (_, Err(error)) if error.code == ACCESS_REFUSED => {
                return Some(Err(error.context(format_args!(
                    "a delay needs configure, write and read permission on names that start with {}, and write on the destination",
                    Quoted(ladder.0.as_bytes())
                ))));
            }
            (_, Err(error)) => return Some(Err(error.context("cannot declare the delay queues"))),
        }
        self.calls.is_empty().then_some(Ok(()))
    }
}

/// A repair that finds no destination fails its messages in the same ways, but names the destination.
fn has_stopped_at_the_entrance(message: &Message, error: &Error) -> bool {
    (error.kind == Kind::Unroutable || error.is_not_found())
        && error.message.contains(&Quoted(message.exchange()).to_string())
}

fn delayed(message: &Message) -> &Delayed {
    message.delayed().expect("only delayed messages are taken")
}

fn way_of(message: &Message) -> (Ladder, Destination<'_>) {
    (Ladder(delayed(message).ladder.clone()), Destination::of(message.as_published()))
}

fn highest_rung(message: &Message) -> Rung {
    Steps::covering(delayed(message).wait).highest().unwrap_or(Rung::LOWEST)
}
