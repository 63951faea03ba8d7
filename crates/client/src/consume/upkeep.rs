//! Keeps a worker's wait and dead queues from expiring, and reports one that has gone all the same.
//!
//! A policy with `expires` deletes a queue that no one has read for that long, messages and all. Neither publishing
//! nor declaring counts as reading, so we fetch a message and give it back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::Settlement;
use vorpal_bunny_proto::retry::{Disposal, Fate, queues};
use vorpal_bunny_proto::{Quoted, Result, topology};

use super::settler::{Reached, Settler};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(3600);
/// The queues may have been near their end when this worker started.
const FIRST_RENEWAL: Duration = Duration::from_secs(10);
const AFTER_OUTAGE: Duration = Duration::from_secs(60);
const FIRST_CHECK: Duration = Duration::from_secs(2);
const LONGEST_CHECK: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Kept {
    wait_ms: Option<u64>,
    is_known_to_exist: bool,
    /// How many renewals the broker has forbidden.
    refusals: u32,
}

pub struct Upkeep {
    queues: BTreeMap<Vec<u8>, Kept>,
    /// Beside the hourly ones.
    extra_renewal: Option<Instant>,
    renew_at: Instant,
    check_at: Instant,
    check_interval: Duration,
}

impl Upkeep {
    pub fn new(now: Instant) -> Self {
        Self {
            queues: BTreeMap::new(),
            extra_renewal: Some(now + FIRST_RENEWAL),
            // Workers that each live only for seconds then still renew once in each hour that they run in all.
            renew_at: now + RENEWAL_INTERVAL * (getrandom::u32().unwrap_or(0) % 1000 + 1) / 1000,
            check_at: now + FIRST_CHECK,
            check_interval: FIRST_CHECK,
        }
    }

    pub fn keep_queues_of(&mut self, queue: &[u8], delays_ms: &[u64]) {
        self.queues.insert(queues::dead_name(queue), Kept::default());
        for &milliseconds in delays_ms.iter().filter(|milliseconds| **milliseconds > 0) {
            self.queues.insert(
                queues::wait_name(queue, milliseconds),
                Kept { wait_ms: Some(milliseconds), ..Kept::default() },
            );
        }
    }

    /// Does what is due. That is nearly always nothing.
    pub fn run(&mut self, settler: &mut Settler, now: Instant) {
        for Reached { queue, fate, was_missing } in std::mem::take(&mut settler.reached) {
            let wait_ms = if let Fate::Waits { milliseconds } = fate { Some(milliseconds) } else { None };
            let kept = self.queues.entry(queue.clone()).or_insert(Kept { wait_ms, ..Kept::default() });
            if was_missing {
                kept.record_missing(&queue, settler);
                (self.check_at, self.check_interval) = (now + FIRST_CHECK, FIRST_CHECK);
            }
            kept.is_known_to_exist = true;
        }
        if now >= self.renew_at || self.extra_renewal.is_some_and(|at| now >= at) {
            if now >= self.renew_at {
                self.renew_at = now + RENEWAL_INTERVAL;
            }
            let renewed = self.queues.iter_mut().try_for_each(|(name, kept)| kept.renew(name, settler));
            self.extra_renewal = renewed.is_err().then(|| now + AFTER_OUTAGE);
        } else if now >= self.check_at {
            self.check_interval = (self.check_interval * 3 / 2).min(LONGEST_CHECK);
            self.check_at = now + self.check_interval;
            // The receiver reports an outage, and the next check makes up for this one.
            self.queues.iter_mut().try_for_each(|(name, kept)| kept.check(name, settler)).ok();
        }
    }
}

impl Kept {
    fn renew(&mut self, name: &[u8], settler: &mut Settler) -> Result<()> {
        let deadline = settler.driver.deadline();
        match settler.driver.fetch(name, deadline) {
            Ok(None) => self.is_known_to_exist = true,
            Ok(Some(head)) => {
                self.is_known_to_exist = true;
                // At its delivery limit a waiting message would be retried early, and a dead letter deleted.
                let is_near_limit = head.is_costly_to_release();
                let disposal =
                    if is_near_limit { Disposal::Renew(self.wait_ms) } else { Disposal::Settle(Settlement::Release) };
                settler.dispose(&mut head.into(), disposal, deadline)?;
            }
            Err(error) if error.is_not_found() => self.record_missing(name, settler),
            Err(error) if error.kind.is_outage() => return Err(error),
            Err(refusal) => {
                self.refusals += 1;
                // Most brokers have no such policy, so only a worker that lives for hours has cause to say this.
                if self.refusals == 3 {
                    let line = format!(
                        "cannot renew queue {}, so a policy with `expires` would delete it: {refusal}",
                        Quoted(name)
                    );
                    settler.notices.push(line);
                }
            }
        }
        Ok(())
    }

    fn check(&mut self, name: &[u8], settler: &mut Settler) -> Result<()> {
        if self.is_known_to_exist {
            match settler.driver.call(&topology::inspect_queue(name)?, settler.driver.deadline()) {
                Err(error) if error.is_not_found() => self.record_missing(name, settler),
                Err(error) if error.kind.is_outage() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn record_missing(&mut self, name: &[u8], settler: &mut Settler) {
        if std::mem::take(&mut self.is_known_to_exist) {
            settler.notices.push(format!(
                "queue {} has vanished, with any messages that it held: it was deleted, or a policy let it expire",
                Quoted(name)
            ));
        }
    }
}
