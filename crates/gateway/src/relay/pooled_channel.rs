//! One channel that publishes, and what it may be sent without a stuck queue trapping other callers' messages.
//!
//! A trapped message can neither arrive nor be sent again without arriving twice. RabbitMQ has two such traps:
//!
//! - A queue that is behind makes the broker hold back its publishers. Such a channel may send 200 more messages,
//!   and then the broker stops reading the whole connection. So each channel has a window that ends before that.
//! - The first time that a channel publishes to a quorum queue, it waits for the queue's answer, and meanwhile does
//!   nothing else. So the channel remembers the routes that have worked on it, and any other is on trial until the
//!   broker has got past it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Accepted, ConfirmChannel, Connection, Event};
use vorpal_bunny_proto::outbox::Outbox;

/// With fewer unanswered messages the broker never holds a channel back. A quorum queue does so at 32.
const BACKED_UP: usize = 30;
/// How many more messages a channel that is backed up may send.
const CREDIT: usize = 170;
const MAX_KNOWN_ROUTES: usize = 1024;
/// A trial is usually ended by a confirm. After this long without one, the broker is asked how far it has got.
const SLOW_TRIAL: Duration = Duration::from_millis(10);
/// After this long without an answer, the channel is taken to be waiting for a stuck queue.
const FROZEN_TRIAL: Duration = Duration::from_millis(150);

/// Which message of which batch a parcel is.
pub struct BatchPosition {
    pub batch: u64,
    pub index: usize,
}

/// A hash of the exchanges and routing keys of a batch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Routes(pub u64);

struct Trial {
    /// That of the latest message on trial.
    tag: u64,
    /// None where batches with different routes are on trial together.
    routes: Option<Routes>,
    /// When it began, or the channel last heard from the broker.
    quiet_since: Instant,
}

pub struct PooledChannel {
    pub confirms: ConfirmChannel<BatchPosition>,
    /// When it was made, or last heard from the broker.
    pub last_heard: Instant,
    /// The messages sent since the channel became backed up.
    credit_used: usize,
    known_routes: HashSet<Routes>,
    trial: Option<Trial>,
}

impl PooledChannel {
    pub fn new(number: u16, now: Instant) -> Self {
        let confirms = ConfirmChannel::new(number);
        Self { confirms, last_heard: now, credit_used: 0, known_routes: HashSet::new(), trial: None }
    }

    /// How many more messages the broker is sure to read.
    pub fn window(&self) -> usize {
        (BACKED_UP.saturating_sub(self.confirms.unanswered()) + CREDIT).saturating_sub(self.credit_used)
    }

    /// Whether more has been sent than the window allowed, so that the broker may not be reading the connection.
    pub fn is_overfull(&self) -> bool {
        self.credit_used > CREDIT
    }

    pub fn is_backed_up(&self) -> bool {
        self.confirms.unanswered() >= BACKED_UP
    }

    /// Whether nobody waits for it, and it waits for no queue.
    pub fn is_free(&self) -> bool {
        self.confirms.is_idle() && self.trial.is_none()
    }

    pub fn has_trial(&self) -> bool {
        self.trial.is_some()
    }

    pub fn is_trying_only(&self, routes: Routes) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.routes == Some(routes))
    }

    /// Whether messages on these routes can neither be trapped here nor trap others.
    pub fn is_safe_for(&self, routes: Routes) -> bool {
        self.trial.is_none() && self.known_routes.contains(&routes)
    }

    pub fn is_slow(&self, now: Instant) -> bool {
        self.trial.as_ref().is_some_and(|trial| now >= trial.quiet_since + SLOW_TRIAL)
    }

    pub fn is_frozen(&self, now: Instant) -> bool {
        self.trial.as_ref().is_some_and(|trial| now >= trial.quiet_since + FROZEN_TRIAL)
    }

    pub fn known_route_count(&self) -> usize {
        self.known_routes.len()
    }

    /// For when a batch on these routes has been confirmed here.
    pub fn learn(&mut self, routes: Routes) {
        if self.known_routes.len() == MAX_KNOWN_ROUTES {
            self.known_routes.retain(|_| fastrand::bool());
        }
        self.known_routes.insert(routes);
    }

    /// Returns whether it gave the connection anything.
    pub fn send(
        &mut self,
        limit: usize,
        (outbox, routes): (&mut Outbox<BatchPosition>, Routes),
        connection: &mut Connection,
        accepted: &Accepted,
        now: Instant,
    ) -> bool {
        let (unanswered, last_tag) = (self.confirms.unanswered().max(BACKED_UP), self.confirms.last_tag());
        let has_sent = self.confirms.send_up_to(limit, connection, outbox, accepted);
        self.credit_used += self.confirms.unanswered().saturating_sub(unanswered);
        let tag = self.confirms.last_tag();
        if tag > last_tag && !self.known_routes.contains(&routes) {
            let trial = self.trial.get_or_insert(Trial { tag, routes: Some(routes), quiet_since: now });
            (trial.tag, trial.routes) = (tag, trial.routes.filter(|earlier| *earlier == routes));
        }
        has_sent
    }

    pub fn handle(&mut self, event: Event, outbox: &mut Outbox<BatchPosition>, accepted: &mut Accepted, now: Instant) {
        self.confirms.handle(event, outbox, accepted);
        if self.confirms.last_tag() == 0 {
            // It has been closed, and to the broker the next channel with this number is a new one.
            (self.trial, self.known_routes) = (None, HashSet::new());
        }
        self.trial.take_if(|trial| self.confirms.has_passed(trial.tag));
        self.trial.iter_mut().for_each(|trial| trial.quiet_since = now);
        self.last_heard = now;
        if !self.is_backed_up() {
            self.credit_used = 0;
        }
    }
}
