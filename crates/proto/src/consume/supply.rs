//! The flow of messages on one open channel: what is prefetched, handed out and given back.

use std::time::{Duration, Instant};

use super::census::Census;
use super::delivery::{Delivery, DeliveryId, Settlement};
use super::inbox::Inbox;
use super::pacer::{MOST_BYTES, Pacer};
use super::resize::{Goal, Resize, Resized};
use super::unflushed::Unflushed;
use super::window::{Consumer, Window};
use crate::amqp::{Connection, Method};

/// A message that has waited this long in the inbox is better off with another worker.
const STALE: Duration = Duration::from_secs(2);
/// A message that comes this soon after we have offered one to the other workers shows that none of them is idle.
const ECHO: Duration = Duration::from_millis(500);
/// A caller that holds a worn message gets no other for this long, so that a crash is charged to that one alone.
const SOLITUDE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Ready,
    /// An answer from the broker is due, so the caller should look again soon.
    Pending,
    /// Nothing has arrived. Whether more is on its way has not been asked.
    Unknown,
    /// Nothing will come until someone publishes, the caller settles something, or an outage ends.
    Dry,
}

/// How the prefetch is set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sizing {
    FollowsWork,
    /// On a stream a new consumer would start somewhere else, and with a single active consumer it would lose its turn.
    Fixed,
}

pub struct Supply {
    pub window: Window,
    pub inbox: Inbox,
    pub census: Census,
    pub pacer: Pacer,
    sizing: Sizing,
    resize: Option<Resize>,
    /// The front of the inbox has had its chance to change the prefetch.
    is_front_cleared: bool,
    /// Until the broker has answered the cancel, all that arrives is given back.
    is_shedding: bool,
    pub in_hand: usize,
    alone_until: Option<Instant>,
    offered_at: Option<Instant>,
    /// When the caller began the job in hand, and how long that had been in the inbox.
    job: Option<(Instant, Duration)>,
}

impl Supply {
    pub fn new(window: Window, pacer: Pacer, sizing: Sizing) -> Self {
        Self {
            window,
            inbox: Inbox::default(),
            census: Census::default(),
            pacer,
            sizing,
            resize: None,
            is_front_cleared: false,
            is_shedding: false,
            in_hand: 0,
            alone_until: None,
            offered_at: None,
            job: None,
        }
    }

    /// Starts a consumer if there is none.
    pub fn start(&mut self, connection: &mut Connection) {
        if self.window.current.is_none() && !self.is_shedding {
            let prefetch = self.pacer.ceiling().filter(|_| self.sizing == Sizing::Fixed).unwrap_or(1);
            self.window.replace(connection, prefetch);
            self.census.forget();
        }
    }

    /// Takes no further messages, and gives back those that have not been handed out, apart from those that a
    /// release would cost too much.
    pub fn stop(&mut self, connection: &mut Connection) {
        self.window.cancel_all(connection);
        self.shed(connection);
        // The broker handles the cancel first, so these cannot come back to us, and the rest follows if there is time.
        self.release_unwanted(connection);
    }

    pub fn release_all(&mut self, connection: &mut Connection) -> usize {
        let inbox = std::mem::take(&mut self.inbox);
        connection.send(self.window.channel, &Method::Nack { tag: 0, multiple: true, requeue: true });
        self.window.barrier(connection);
        self.in_hand + inbox.len() + inbox.unwanted.len()
    }

    pub fn is_quiet(&self) -> bool {
        self.window.is_quiet() && !self.is_shedding
    }

    pub fn arrived(&mut self, delivery: Delivery, now: Instant) {
        self.pacer.record_size(delivery.content.body.len());
        self.census.expects_return = false;
        match self.is_shedding && !delivery.is_costly_to_release() {
            true => self.inbox.unwanted.push(delivery.id),
            false => self.inbox.push(delivery, now),
        }
    }

    pub fn answered(&mut self, connection: &mut Connection, answer: &Method) {
        self.window.count_answer(connection, answer);
        self.census.barrier_passed(self.window.barriers_passed);
        if self.is_shedding && self.window.is_quiet() {
            self.is_shedding = false;
            self.release_unwanted(connection);
        }
    }

    /// Gives back what was prefetched for jobs that have since turned slow or large.
    pub fn keep_bounds(&mut self, connection: &mut Connection, now: Instant) {
        let batch = self.pacer.batch();
        let is_wide = self.window.prefetch() > batch || self.inbox.len() > usize::from(batch) + 1;
        let is_over = self.inbox.bytes() > MOST_BYTES || self.inbox.longest_wait(now) > STALE;
        if is_wide && is_over && self.may_shed() {
            self.pacer.start_again();
            self.window.replace(connection, 1);
            self.shed(connection);
        }
    }

    /// A consumer cannot hold less than one message. While the caller is busy, that one goes to an idle worker if
    /// there is any, since the broker serves a new consumer last.
    pub fn offer_to_others(&mut self, connection: &mut Connection, now: Instant) {
        let waited = self.inbox.longest_wait(now);
        let is_echo = || self.offered_at.is_some_and(|offered| now - offered < waited + ECHO);
        if waited > STALE && !is_echo() && self.pacer.batch() == 1 && self.may_shed() {
            self.offered_at = Some(now);
            self.window.replace(connection, 1);
            self.shed(connection);
        }
    }

    /// Whether a consumer timeout now is the fault of the job in hand. The broker's clock also ran while it was in the inbox.
    pub fn is_job_to_blame(&self, now: Instant) -> bool {
        self.in_hand > 0 && self.job.is_some_and(|(began, waited)| waited < STALE.max((now - began) / 4))
    }

    /// `left` is how many more messages the caller will take. With `must_know` it never says [`Availability::Unknown`].
    pub fn poll(&mut self, connection: &mut Connection, left: u64, must_know: bool, now: Instant) -> Availability {
        if self.inbox.is_too_old(now) && self.may_shed() {
            self.shed(connection);
        }
        if self.inbox.len() > 0 {
            return if self.clear_front(connection, left, now) { Availability::Ready } else { Availability::Pending };
        }
        self.start(connection);
        if self.is_shedding || self.window.is_starting() {
            return Availability::Pending;
        }
        if self.window.is_full() && !self.feed_holder(connection, left, now) {
            return Availability::Dry;
        }
        match must_know {
            false => Availability::Unknown,
            true if self.census.is_dry(now) => Availability::Dry,
            true => Availability::Pending,
        }
    }

    pub fn hand_out(&mut self, chosen: impl Fn(&Delivery) -> bool, now: Instant) -> Option<Delivery> {
        let waited = self.inbox.longest_wait(now);
        let delivery = self.inbox.take_first(chosen)?;
        if self.in_hand == 0 {
            self.job = Some((now, waited));
        }
        (self.in_hand, self.is_front_cleared, self.resize) = (self.in_hand + 1, false, None);
        if delivery.is_worn() {
            self.alone_until = Some(now + SOLITUDE);
        }
        Some(delivery)
    }

    pub fn settle(&mut self, connection: &mut Connection, id: DeliveryId, settlement: Settlement, left: u64) {
        // Settling makes room for another message, so a consumer that is to get no more is cancelled first.
        let has_enough = left == 0 || (self.sizing == Sizing::FollowsWork && self.inbox.len() as u64 >= left);
        let makes_room = |current: Consumer| current.serial == id.consumer || !current.is_full();
        if has_enough && (left == 0 || self.window.successor.is_some() || self.window.current.is_some_and(makes_room)) {
            self.window.cancel_all(connection);
        } else if self.window.successor.is_some() && self.window.current.is_some_and(|old| old.serial == id.consumer) {
            self.hand_over(connection);
        }
        connection.send(id.channel, &settlement.method(id.tag));
        self.window.count_settlement(id.consumer);
        self.window.unflushed.count();
        self.census.forget();
        self.census.expects_return |= matches!(settlement, Settlement::Requeue | Settlement::Release);
        self.in_hand -= 1;
        self.alone_until.take_if(|_| self.in_hand == 0);
    }

    /// Makes the change of prefetch that the next message calls for. Returns whether it may now be handed out.
    fn clear_front(&mut self, connection: &mut Connection, left: u64, now: Instant) -> bool {
        if !std::mem::replace(&mut self.is_front_cleared, true) {
            self.resize = self.goal(left).map(|goal| Resize::new(goal, now));
        }
        let Some(resize) = &mut self.resize else { return true };
        let Some(resized) = resize.advance(connection, &mut self.window, &mut self.census, now) else { return false };
        match (resized, self.pacer.ceiling()) {
            (Resized::Done, _) => self.pacer.changed_to(self.window.prefetch()),
            (Resized::NoBacklog, _) => self.pacer.found_no_backlog(self.window.prefetch()),
            // The caller has asked for a prefetch, so the wider consumer takes over at the next ack, once and for all.
            (Resized::PassedOver, Some(ceiling)) if self.window.prefetch() == 1 => {
                self.window.start_successor(connection, ceiling);
                self.sizing = Sizing::Fixed;
            }
            (Resized::PassedOver, _) => {
                self.window.drop_successor(connection);
                self.pacer.was_passed_over();
            }
        }
        self.resize = None;
        true
    }

    fn goal(&mut self, left: u64) -> Option<Goal> {
        let (front, current) = (self.inbox.front()?, self.window.current?);
        // While an earlier consumer's messages are still being worked off, a change would only add to them.
        if self.sizing == Sizing::Fixed || front.id.consumer != current.serial || self.window.successor.is_some() {
            return None;
        }
        if u64::from(current.prefetch) >= left.saturating_add(self.in_hand as u64) {
            return Some(Goal::Fill);
        }
        // The last message gets a consumer of its own, whose cancel flushes the settlements of all the others.
        if current.prefetch > Unflushed::HARMLESS && u64::from(current.prefetch) + 1 == left && self.in_hand == 0 {
            return Some(Goal::Narrow(1));
        }
        // A caller that is gathering several has its needs met by `feed_holder`.
        let wanted = self.pacer.wanted(current.prefetch, left, front.is_suspect()).filter(|_| self.in_hand == 0)?;
        Some(if wanted > current.prefetch { Goal::Widen(wanted) } else { Goal::Narrow(wanted) })
    }

    /// For a caller that holds all that its consumer may have, and asks for more. Returns whether more can come.
    fn feed_holder(&mut self, connection: &mut Connection, left: u64, now: Instant) -> bool {
        if let Some(successor) = self.window.successor {
            // With a single active consumer, the new one gets nothing until the old one has gone.
            if successor.unsettled == 0 && !self.census.is_passed_over(now) {
                return true;
            }
            // A classic queue would serve the next worker at once, while this batch has yet to be handled.
            if successor.unsettled == 0 && self.pacer.batch() > 1 {
                self.sizing = Sizing::Fixed;
                return false;
            }
            self.hand_over(connection);
            self.census.forget();
            if !successor.is_full() {
                return true;
            }
        }
        let may_widen = self.sizing == Sizing::FollowsWork && self.alone_until.is_none_or(|until| now >= until);
        let wanted = may_widen.then(|| self.pacer.wanted_by_holder(self.in_hand, left)).flatten();
        wanted
            .inspect(|prefetch| {
                self.window.start_successor(connection, *prefetch);
                self.pacer.changed_to(*prefetch);
                self.census.forget();
            })
            .is_some()
    }

    fn hand_over(&mut self, connection: &mut Connection) {
        let was_passed_over = self.window.successor.is_some_and(|successor| successor.unsettled == 0)
            && (self.sizing == Sizing::Fixed || self.census.has_found_backlog());
        self.window.hand_over(connection);
        // On RabbitMQ 3.10, a classic queue sends its next single active consumer nothing until another one starts.
        if was_passed_over {
            self.window.start_successor(connection, 1);
            self.window.drop_successor(connection);
        }
    }

    fn may_shed(&self) -> bool {
        self.sizing == Sizing::FollowsWork && self.inbox.front().is_some_and(|front| !front.is_costly_to_release())
    }

    fn shed(&mut self, connection: &mut Connection) {
        self.inbox.shed(Delivery::is_costly_to_release);
        self.window.barrier(connection);
        (self.is_shedding, self.is_front_cleared, self.resize) = (true, false, None);
    }

    fn release_unwanted(&mut self, connection: &mut Connection) {
        let unwanted = std::mem::take(&mut self.inbox.unwanted);
        for id in &unwanted {
            self.window.count_settlement(id.consumer);
        }
        self.census.expects_return |= !unwanted.is_empty();
        match unwanted.last() {
            Some(last) if self.in_hand + self.inbox.len() == 0 => {
                connection.send(last.channel, &Method::Nack { tag: last.tag, multiple: true, requeue: true });
            }
            _ => unwanted.iter().for_each(|id| {
                connection.send(id.channel, &Settlement::Release.method(id.tag));
                self.window.unflushed.count();
            }),
        }
        self.census.forget();
    }
}
