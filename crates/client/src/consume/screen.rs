//! Keeps from the caller the deliveries that it must not run again.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::consume::Delivery;
use vorpal_bunny_proto::retry::{CRASH_LIMIT, Disposal, Reason, queues};

use super::driver::State;
use super::giving_back::replace_waiting;
use super::settler::{Held, Settler};

pub enum Next {
    Delivery(Delivery),
    /// The job that has just outlasted the consumer timeout. A worker is to count that as its failure, and not run it.
    Overdue(Delivery),
    /// It is certain where waiting longer would be waiting for a publisher, or for the end of an outage.
    Nothing {
        is_certain: bool,
    },
}

#[derive(Default)]
pub struct Screen {
    /// Fingerprints of the deliveries that the broker took back over its consumer timeout.
    overdue: HashSet<u64>,
    /// It should have been dead-lettered, the caller has been told why it was not, and it is the caller's now.
    pub unguarded: Option<Delivery>,
}

impl Screen {
    pub fn pass(&mut self, settler: &mut Settler, delivery: Delivery, is_worker: bool) -> Result<Next> {
        // A dead queue is the end of the road, and has no delivery limit to speak of.
        if !delivery.redelivered || queues::owner_of_dead(&delivery.queue).is_some() {
            return Ok(Next::Delivery(delivery));
        }
        let is_overdue = !self.overdue.is_empty() && self.overdue.remove(&settler.envelope(&delivery).fingerprint());
        if delivery.returns < CRASH_LIMIT && !is_overdue {
            // If this one crashes the worker, that is a return for each of the others too.
            if delivery.is_worn() {
                replace_waiting(settler, Delivery::is_worn, settler.driver.deadline())?;
            }
            return Ok(Next::Delivery(delivery));
        }
        settler.driver.state()?.receiver.extend_limit();
        if is_overdue && is_worker {
            return Ok(Next::Overdue(delivery));
        }
        let reason = if is_overdue { overdue_reason() } else { crash_reason(delivery.returns) };
        self.set_aside(settler, delivery.into(), &reason).map(|()| Next::Nothing { is_certain: false })
    }

    /// The broker has put this one back already, and may count nothing. So the failure is charged to its next delivery.
    pub fn remember_overdue(&mut self, settler: &Settler, delivery: &Delivery) {
        self.overdue.insert(settler.envelope(delivery).fingerprint());
    }

    /// For a worker that may be about to end: the next delivery of an overdue job, if it comes within `timeout`.
    pub fn take_overdue(&mut self, settler: &Settler, timeout: Duration) -> Result<Option<Delivery>> {
        let fingerprint = |delivery: &Delivery| settler.envelope(delivery).fingerprint();
        let is_overdue = |delivery: &Delivery| self.overdue.contains(&fingerprint(delivery));
        let take = |state: &mut State| state.receiver.take_waiting(is_overdue, Instant::now());
        // A receiver that has reached its limit would not subscribe again.
        settler.driver.state()?.receiver.extend_limit();
        let found = settler.driver.until(Instant::now() + timeout, take)?;
        settler.driver.state()?.receiver.shorten_limit();
        Ok(found.inspect(|delivery| _ = self.overdue.remove(&fingerprint(delivery))))
    }

    fn set_aside(&mut self, settler: &mut Settler, mut held: Held, reason: &Reason) -> Result<()> {
        let (deadline, why) = (settler.driver.deadline(), String::from_utf8_lossy(&reason.message));
        let what = settler.describe(&held.delivery);
        let refusal = match settler.dispose(&mut held, Disposal::Fail(reason), deadline) {
            Ok(fate) => {
                let fate = fate.map_or("the broker has yet to confirm its copy".into(), |fate| fate.to_string());
                settler.notices.push(format!("{what} failed, and {fate}: {why}"));
                return Ok(());
            }
            Err(refusal) => refusal,
        };
        // A fresh copy in its own queue keeps it from the delivery limit, until the dead queue takes it.
        let consequence = match settler.dispose(&mut held, Disposal::Retry(reason, 0), deadline) {
            Ok(_) => "so it stays in its queue",
            Err(_) => {
                self.unguarded = Some(held.delivery);
                "and the broker is about to delete it, or to dead-letter it by its queue's own settings, when it \
                 reaches the delivery limit (20 returns by default)"
            }
        };
        Err(refusal
            .context(format_args!("{what} failed ({why}) and could not be copied to its dead queue, {consequence}")))
    }
}

pub fn overdue_reason() -> Reason {
    Reason { message: "the job outlasted the broker's consumer timeout".into(), ..Reason::default() }
}

fn crash_reason(returns: u32) -> Reason {
    let message = format!("its worker crashed, was killed or lost its connection {returns} times while holding it");
    Reason { message: message.into(), is_final: true, ..Reason::default() }
}
