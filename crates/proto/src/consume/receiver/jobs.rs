//! Copies, calls and fetches, whose answers come later.

use super::state::{Answer, Asker, FIRST_QUEUE, Receiver};
use crate::amqp::{Connection, Method};
use crate::consume::calls::JobId;
use crate::consume::delivery::{Delivery, Settlement};
use crate::consume::fetcher::Fetcher;
use crate::consume::mover::{Move, MoveStep};
use crate::{Error, Result};

impl Receiver {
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

    pub(super) fn advance_moves(&mut self, connection: &mut Connection) -> bool {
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

    pub(super) fn fetched(&mut self, connection: &mut Connection, job: JobId, answer: Result<Option<Delivery>>) {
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

    pub(super) fn record_answer(&mut self, job: JobId, answer: Result<Answer>) {
        self.jobs.entry(job).and_modify(|slot| *slot = Some(answer));
    }
}
