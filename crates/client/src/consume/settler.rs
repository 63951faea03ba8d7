//! Carries out what the caller says of a delivery. The original is acked only once its copy is confirmed.

use std::time::{Instant, SystemTime};

use vorpal_bunny_proto::consume::{Answer, Delivery, JobId, Settlement};
use vorpal_bunny_proto::retry::{Disposal, Envelope, Fate, Policy, Sender};
use vorpal_bunny_proto::{Quoted, Result};

use super::driver::{Driver, SHORT_TICK};

/// A delivery that has been handed out.
#[derive(Default)]
pub struct Held {
    pub delivery: Delivery,
    /// The copy that the broker has yet to confirm. A second one would arrive too.
    moving: Option<Moving>,
}

struct Moving {
    job: JobId,
    fate: Fate,
    /// The wait or dead queue that it goes to.
    target: Option<Vec<u8>>,
    /// It only replaces a message that is going back to its queue anyway.
    is_optional: bool,
}

impl From<Delivery> for Held {
    fn from(delivery: Delivery) -> Self {
        Self { delivery, moving: None }
    }
}

/// A queue that has just taken a copy.
pub struct Reached {
    pub queue: Vec<u8>,
    pub fate: Fate,
    pub was_missing: bool,
}

pub struct Settler {
    pub driver: Driver,
    pub policy: Policy,
    /// For the upkeep.
    pub reached: Vec<Reached>,
    /// Lines for the error log.
    pub notices: Vec<String>,
    /// Plain settlements are left unwritten, since more are about to follow.
    pub is_corked: bool,
}

impl Settler {
    pub fn new(driver: Driver, policy: Policy) -> Self {
        Self { driver, policy, reached: Vec::new(), notices: Vec::new(), is_corked: false }
    }

    /// The user that the broker knows us as. With a client certificate we are not told.
    fn login(&self) -> Option<&[u8]> {
        let access = &self.driver.config.access;
        access.tls.as_ref().is_none_or(|tls| !tls.external).then_some(access.user.as_bytes())
    }

    /// Gives none if a copy is still unconfirmed at the deadline. Whatever a later call says, it only goes on waiting
    /// for that copy. After an error the delivery is still unsettled.
    pub fn dispose(&mut self, held: &mut Held, disposal: Disposal, deadline: Instant) -> Result<Option<Fate>> {
        if let Some((settlement, fate)) =
            Policy::plain_settlement(&held.delivery, disposal).filter(|_| held.moving.is_none())
        {
            return self.settle(&mut held.delivery, settlement, fate).map(Some);
        }
        self.begin(held, disposal)?;
        let Some(moving) = &held.moving else { return Ok(Some(Fate::TakenBack)) };
        let Some(answer) = self.driver.answer(moving.job, deadline).transpose() else { return Ok(None) };
        let Moving { fate, target, is_optional, .. } = held.moving.take().expect("it has been started");
        match answer {
            Ok(answer) => {
                let was_missing = matches!(answer, Answer::Moved(moved) if moved.has_declared);
                let new = target.filter(|target| self.reached.iter().all(|reached| reached.queue != *target));
                self.reached.extend(new.map(|queue| Reached { queue, fate, was_missing }));
                Ok(Some(fate))
            }
            Err(_) if !self.driver.state()?.receiver.holds(held.delivery.id) => Ok(Some(Fate::TakenBack)),
            Err(refusal) if is_optional => {
                self.notices.push(format!(
                    "{} has gone back to its queue {} times, and could not be replaced by a fresh copy, \
                     so it may reach the queue's delivery limit: {refusal}",
                    self.describe(&held.delivery),
                    held.delivery.returns + 1,
                ));
                self.settle(&mut held.delivery, Settlement::Release, fate).map(Some)
            }
            Err(refusal) => Err(refusal),
        }
    }

    pub fn envelope<'a>(&self, delivery: &'a Delivery) -> Envelope<'a> {
        Envelope::open(delivery, self.login())
    }

    /// For a log line.
    pub fn describe(&self, delivery: &Delivery) -> String {
        let envelope = self.envelope(delivery);
        let id = envelope.properties.message_id.as_deref().unwrap_or_default();
        describe_for_log(&delivery.queue, id, &envelope.routing_key, u64::from(envelope.failed_attempts) + 1)
    }

    /// Starts the copy that the disposal takes, so that several can be awaited together.
    pub fn begin(&mut self, held: &mut Held, disposal: Disposal) -> Result<()> {
        if held.moving.is_some() {
            return Ok(());
        }
        let host = nix::unistd::gethostname().unwrap_or_default();
        let unix_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        let sender = Sender { login: self.login(), host: host.as_encoded_bytes(), unix_ms };
        let (request, fate) =
            self.policy.copy_for(&held.delivery, disposal, sender, &self.driver.config.delay_prefix)?;
        let mut state = self.driver.state()?;
        if !state.receiver.holds(held.delivery.id) {
            return Ok(());
        }
        let (target, is_optional) = (
            request.declaration.as_ref().map(|_| request.copy.routing_key().to_vec()),
            matches!(disposal, Disposal::Settle(_) | Disposal::Renew(_)),
        );
        held.moving = Some(Moving { job: state.receiver.start_move(request), fate, target, is_optional });
        Ok(())
    }

    fn settle(&self, delivery: &mut Delivery, settlement: Settlement, fate: Fate) -> Result<Fate> {
        let mut state = self.driver.state()?;
        // The broker may have ended the channel since the keeper last looked, as over its consumer timeout.
        if state.read_at.elapsed() > 2 * SHORT_TICK {
            state.pump(false);
        }
        let is_in_time = state.on_connection(|receiver, connection| {
            let is_in_time = receiver.settle(connection, delivery.id, settlement);
            if is_in_time {
                connection.recycle(std::mem::take(&mut delivery.content.body));
            }
            is_in_time
        });
        if !self.is_corked {
            state.flush();
        }
        Ok(if is_in_time == Some(true) { fate } else { Fate::TakenBack })
    }
}

pub fn describe_for_log(queue: &[u8], message_id: &[u8], routing_key: &[u8], attempt: u64) -> String {
    let (queue, id, key) = (Quoted(queue), Quoted(message_id), Quoted(routing_key));
    format!("a message from queue {queue} (message id {id}, routing key {key}, attempt {attempt})")
}
