//! One login's connection, as its sessions use it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout_at;
use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::net::{CLOSE_TIMEOUT, Rotation};
use vorpal_bunny_proto::amqp::{CallChannel, Method};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::dial::{dial, hang_up, on_a_thread};
use super::state::{CANNOT_REACH, ConnectionStatus, OptionalFeature, UpstreamState};
use super::task;
use crate::budget::HeldBytes;
use crate::metrics::Metrics;
use crate::relay::{Caller, Job, RequestOutcome, TimeLimit};

/// How long the broker's acceptance of a password counts for new sessions.
const LOGIN_VALIDITY: Duration = Duration::from_secs(60);

const ALWAYS_ANSWERED: &str = "the task answers every job that it has taken";

/// The connection is closed when this is dropped.
pub struct Upstream {
    /// This login's part of the bytes in flight, in large requests.
    pub bytes_in_flight: Gauge,
    state: Rc<UpstreamState>,
    jobs: mpsc::UnboundedSender<Job>,
    task: JoinHandle<()>,
    /// Held for a connection beside the shared one, so that a crowd of callers opens only one at a time.
    side_connection: Mutex<()>,
}

impl Upstream {
    pub fn start(config: Config, metrics: Rc<Metrics>) -> Self {
        let (state, (jobs, receiver)) = (Rc::new(UpstreamState::new(config, metrics)), mpsc::unbounded_channel());
        let task = spawn_local(task::run(state.clone(), receiver));
        Self { bytes_in_flight: Gauge::default(), state, jobs, task, side_connection: Mutex::new(()) }
    }

    /// An open connection outlives a password change, so after a while the broker is asked again.
    pub async fn verify_login(&self, limit: TimeLimit) -> Result<()> {
        let is_due =
            || self.state.has_expired() || self.state.accepted_at.get().is_none_or(|at| at.elapsed() > LOGIN_VALIDITY);
        self.submit(limit, Job::Connect).await.expect(ALWAYS_ANSWERED)?;
        if is_due() {
            let _turn = timeout_at(limit.deadline().into(), self.side_connection.lock()).await.map_err(timed_out)?;
            if is_due() {
                hang_up(dial(&self.state, Rotation::default(), limit.deadline()).await.0?).await;
            }
        }
        Ok(())
    }

    /// The time limit starts again whenever one of the messages is finished.
    pub fn publish(&self, messages: Vec<Message>, held: HeldBytes, limit: TimeLimit) -> Publishing {
        Publishing { count: messages.len(), answer: self.submit(limit, |caller| Job::Publish(messages, held, caller)) }
    }

    pub async fn request(&self, request: Message, held: HeldBytes, limit: TimeLimit) -> RequestOutcome {
        let outcome = self.submit(limit, |caller| Job::Request(request, held, caller)).await.expect(ALWAYS_ANSWERED);
        let has_failed = outcome.as_ref().is_err_and(|failure| failure.error.kind != Kind::NoReply);
        if has_failed { &self.state.metrics.failed } else { &self.state.metrics.confirmed }.inc();
        outcome
    }

    pub fn end_requests(&self, reason: Error) {
        self.jobs.send(Job::EndRequests(reason)).ok();
    }

    pub async fn ping(&self, limit: TimeLimit) -> Result<()> {
        self.submit(limit, Job::Ping).await.expect(ALWAYS_ANSWERED)
    }

    /// The broker refuses a few calls by closing the whole connection. A call that may be one of them is made on a
    /// connection of its own, until one like it has passed.
    pub async fn call(&self, method: Method, limit: TimeLimit) -> Result<Method> {
        let is_safe =
            || feature_of(&method).is_none_or(|feature| self.state.known_features.borrow().contains(&feature));
        let mut turn = None;
        if !is_safe() {
            turn = Some(timeout_at(limit.deadline().into(), self.side_connection.lock()).await.map_err(timed_out)?);
        }
        if is_safe() {
            turn = None;
            let answer = self.submit(limit, |caller| Job::Call(method.clone(), caller));
            if let Some(reply) = answer.await.expect(ALWAYS_ANSWERED)? {
                return Ok(reply);
            }
        }
        let reply = self.call_alone(method.clone(), limit.deadline()).await?;
        self.state.known_features.borrow_mut().extend(feature_of(&method));
        drop(turn);
        Ok(reply)
    }

    async fn call_alone(&self, method: Method, deadline: Instant) -> Result<Method> {
        let mut socket = dial(&self.state, Rotation::default(), deadline).await.0?;
        on_a_thread(move || match socket.call(&mut CallChannel::new(1), &method, deadline, drop) {
            Ok(outcome) => {
                socket.close(deadline.min(Instant::now() + CLOSE_TIMEOUT));
                Ok(outcome?.method)
            }
            Err(error) if error.kind == Kind::TimedOut => Err(error.unconfirmed()),
            Err(error) => Err(error),
        })
        .await
    }

    /// Asks the broker for something that changes nothing. Unlike a ping it publishes nothing, so it never leaves a
    /// refusal in the broker's log. The future does not keep the connection alive.
    pub fn check(&self, limit: TimeLimit) -> impl Future<Output = Result<()>> + use<> {
        let harmless = Method::Qos { prefetch_size: 0, prefetch: 0, global: false };
        let answer = self.submit(limit, |caller| Job::Call(harmless, caller));
        async {
            match answer.await {
                Ok(Ok(_)) => Ok(()),
                Ok(Err(error)) if error.kind != Kind::Unconfirmed => Err(error),
                unanswered => Err(timed_out(unanswered)),
            }
        }
    }

    pub fn status(&self) -> ConnectionStatus {
        self.state.status.borrow().clone()
    }

    /// Whether the login is of no more use: its token has run out, or the broker has refused it a new connection.
    pub fn has_ended(&self) -> bool {
        self.state.has_expired() || *self.state.status.borrow() == ConnectionStatus::Refused
    }

    /// The task ends when the broker has heard our goodbye.
    pub fn close(self) -> JoinHandle<()> {
        self.task
    }

    fn submit<T>(&self, limit: TimeLimit, job: impl FnOnce(Caller<T>) -> Job) -> oneshot::Receiver<T> {
        let (caller, answer) = Caller::new(limit);
        self.jobs.send(job(caller)).ok();
        answer
    }
}

fn feature_of(method: &Method) -> Option<OptionalFeature> {
    match method {
        Method::QueueDeclare { passive: false, durable: false, .. } => Some(OptionalFeature::TransientQueues),
        Method::ExchangeDeclare { passive: false, kind, .. } => {
            let is_built_in = matches!(&kind[..], b"direct" | b"fanout" | b"topic" | b"headers");
            (!is_built_in).then(|| OptionalFeature::ExchangeType(kind.clone()))
        }
        _ => None,
    }
}

fn timed_out<T>(_: T) -> Error {
    Error::timed_out().context(CANNOT_REACH)
}

/// A batch on its way.
pub struct Publishing {
    pub count: usize,
    answer: oneshot::Receiver<Vec<ReportedFailure>>,
}

impl Publishing {
    /// Returns once each message is confirmed or among the failures.
    pub async fn failures(&mut self) -> Vec<ReportedFailure> {
        (&mut self.answer).await.expect(ALWAYS_ANSWERED)
    }
}
