//! A request's subscriptions, and the connections that `get()` keeps from one request to the next.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::consume::{Subscription, Usage};
use vorpal_bunny_client::net::CLOSE_TIMEOUT;
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::consume::Plan;

use crate::zend::sapi;

/// Each has a connection and a thread.
const MOST_IDLE_GETTERS: usize = 8;

/// The least recently used first. None of them holds a message.
static IDLE_GETTERS: Mutex<Vec<Subscription>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Subscriptions {
    last_number: u64,
    open: BTreeMap<u64, Box<Subscription>>,
}

impl Subscriptions {
    pub fn add(&mut self, subscription: Subscription) -> u64 {
        self.last_number += 1;
        self.open.insert(self.last_number, subscription.into());
        self.last_number
    }

    pub fn get(&mut self, number: u64) -> Option<&mut Subscription> {
        self.open.get_mut(&number).map(Box::as_mut)
    }

    pub fn chosen(&self, is_chosen: impl Fn(u64) -> bool) -> Vec<&Subscription> {
        self.open.iter().filter(|(number, _)| is_chosen(**number)).map(|(_, subscription)| &**subscription).collect()
    }

    pub fn remove(&mut self, number: u64) -> Option<Subscription> {
        self.open.remove(&number).map(|subscription| *subscription)
    }

    /// The subscription that serves `get()` for these settings until the request ends.
    pub fn getter(&mut self, config: &Config) -> Result<u64> {
        let access = config.for_amqp()?.access;
        let is_alike = |other: &Config| {
            other.access == access
                && (other.call_timeout, other.heartbeat) == (config.call_timeout, config.heartbeat)
                && (&other.delay_prefix, &other.connection_name) == (&config.delay_prefix, &config.connection_name)
        };
        let serves = |other: &Subscription| other.queues.is_empty() && other.is_own() && is_alike(other.config());
        if let Some((number, _)) = self.open.iter().find(|(_, open)| serves(open)) {
            return Ok(*number);
        }
        let idle = IDLE_GETTERS.lock().extract_if(.., |idle| serves(idle)).next();
        Ok(self.add(idle.map_or_else(|| Subscription::open(config, Plan::default(), Usage::OwnLoop), Ok)?))
    }

    /// Closes them, so that what they hold goes back to its queue.
    pub fn finish(self) {
        for subscription in self.open.into_values() {
            if !subscription.is_reusable() {
                close(*subscription);
                continue;
            }
            let mut idle = IDLE_GETTERS.lock();
            idle.push(*subscription);
            let evicted = (idle.len() > MOST_IDLE_GETTERS).then(|| idle.remove(0));
            drop(idle);
            evicted.into_iter().for_each(close);
        }
    }
}

pub fn close(mut subscription: Subscription) {
    subscription.close_within(CLOSE_TIMEOUT);
    subscription.take_notices().iter().for_each(|line| sapi::log(line));
}

pub fn close_idle_getters() {
    let idle = std::mem::take(&mut *IDLE_GETTERS.lock());
    drop(idle);
}
