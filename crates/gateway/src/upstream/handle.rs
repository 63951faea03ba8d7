//! One login's connection to the broker, which all of its sessions share.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::{JoinHandle, spawn_local};
use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::net::Rotation;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::{Error, Result};

use super::state::{CANNOT_REACH, UpstreamState};
use super::task;
use crate::metrics::{GaugeShare, Metrics};
use crate::relay::{Call, Job};

/// How long the broker's acceptance of a password counts for new sessions.
const LOGIN_VALIDITY: Duration = Duration::from_secs(60);

const ALWAYS_ANSWERED: &str = "the task answers every job while its handle lives";

/// The connection is closed when this is dropped.
pub struct Upstream {
    state: Rc<UpstreamState>,
    jobs: mpsc::UnboundedSender<Job>,
    task: JoinHandle<()>,
    verifying: Mutex<()>,
}

impl Upstream {
    pub fn start(config: Config, metrics: Rc<Metrics>) -> Self {
        let state =
            Rc::new(UpstreamState { config: config.into(), metrics, accepted_at: None.into(), trouble: None.into() });
        let (jobs, receiver) = mpsc::unbounded_channel();
        Self { task: spawn_local(task::run(state.clone(), receiver)), state, jobs, verifying: Mutex::new(()) }
    }

    /// An open connection outlives a password change, so after a while the broker is asked again.
    pub async fn verify_login(&self, deadline: Instant) -> Result<()> {
        let verify = async {
            self.submit(Job::Connect).await?;
            let _one_at_a_time = self.verifying.lock().await;
            if self.state.accepted_at.get().is_none_or(|accepted_at| accepted_at.elapsed() > LOGIN_VALIDITY) {
                let (socket, _) = task::dial(&self.state, Rotation::default(), deadline).await;
                task::hang_up(socket?).await;
            }
            Ok(())
        };
        let timed_out = |_| Err(Error::timed_out().context(CANNOT_REACH));
        tokio::time::timeout_at(deadline.into(), verify).await.unwrap_or_else(timed_out)
    }

    /// The deadline moves on each time that one of the messages is finished.
    pub fn publish(&self, messages: Vec<Message>, held: GaugeShare, deadline: Instant) -> Publishing {
        let (count, (reply, answer)) = (messages.len(), oneshot::channel());
        self.jobs.send(Job::Publish { messages, held, deadline, reply }).ok();
        Publishing { count, answer, metrics: self.state.metrics.clone() }
    }

    pub async fn call(&self, method: Method, deadline: Instant) -> Result<Method> {
        self.submit(|reply| Job::Call(Call { method, deadline, is_suspect: false, reply })).await
    }

    pub fn trouble(&self) -> Option<Error> {
        self.state.trouble.borrow().clone()
    }

    /// The task ends when the broker has heard our goodbye.
    pub fn close(self) -> JoinHandle<()> {
        self.task
    }

    async fn submit<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> T {
        let (reply, answer) = oneshot::channel();
        self.jobs.send(job(reply)).ok();
        answer.await.expect(ALWAYS_ANSWERED)
    }
}

/// A batch on its way.
pub struct Publishing {
    pub count: usize,
    answer: oneshot::Receiver<Vec<ReportedFailure>>,
    metrics: Rc<Metrics>,
}

impl Publishing {
    /// Returns once each message is confirmed or among the failures.
    pub async fn failures(&mut self) -> Vec<ReportedFailure> {
        let failures = (&mut self.answer).await.expect(ALWAYS_ANSWERED);
        self.metrics.confirmed.inc_by((self.count - failures.len()) as u64);
        self.metrics.failed.inc_by(failures.len() as u64);
        failures
    }
}
