//! A queue's deliveries across connections.
//!
//! The caller's thread does the I/O while it waits. A keeper thread does it while a handler runs,
//! and makes each new connection, so that waiting can always be interrupted.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::backoff::Backoff;
use vorpal_bunny_proto::message::Table;
use vorpal_bunny_proto::topology::{self, Binding};
use vorpal_bunny_proto::{Error, Kind, Result};

use super::Delivery;
use super::feed::{Feed, Recipe};
use super::pacer::{Handled, Pacer};
use crate::config::Config;
use crate::net::{CLOSE_TIMEOUT, Rotation, spawn_without_signals};

/// Short enough for the shortest heartbeat, which is a second.
const TICK: Duration = Duration::from_millis(200);
const RECONNECT_POLL: Duration = Duration::from_millis(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Time for the broker to read the last acks.
const EXPLICIT_CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    Acked,
    Requeued,
    Rejected,
}

struct State {
    recipe: Recipe,
    pacer: Pacer,
    feed: Option<Feed>,
    /// Why it ended, until the caller has been told.
    failure: Option<Error>,
    is_closed: bool,
    /// When the caller last got or settled a delivery, until it asks for another.
    busy_since: Option<Instant>,
    /// What it went on to do after its last settlement, which is work too.
    afterwork: Duration,
}

pub struct Subscription {
    pub queue: Vec<u8>,
    state: Arc<Mutex<State>>,
    keeper: Thread,
    process: u32,
}

impl Subscription {
    /// An empty name makes a private queue. With no `prefetch` it follows the handler's speed.
    pub fn open(
        config: &Config,
        queue: &[u8],
        prefetch: Option<u16>,
        limit: Option<u64>,
        arguments: Table,
    ) -> Result<Self> {
        // We name it, since the broker would refuse to declare a name of its own again.
        let name = if queue.is_empty() {
            format!("vorpal.{}", crate::random::random_token()).into()
        } else {
            topology::queue_name(queue)?
        };
        topology::check_arguments(&arguments)?;
        let recipe = Recipe {
            config: config.for_amqp()?,
            queue: name.clone(),
            is_private: queue.is_empty(),
            arguments,
            bindings: Vec::new(),
            resume_at: None,
        };
        let (mut pacer, mut rotation) = (Pacer::new(prefetch, limit), Rotation::default());
        let feed = Some(Feed::open(&recipe, pacer.start(), 0, &mut rotation)?);
        let state = Arc::new(Mutex::new(State {
            recipe,
            pacer,
            feed,
            failure: None,
            is_closed: false,
            busy_since: None,
            afterwork: Duration::ZERO,
        }));
        let shared = state.clone();
        let keeper = spawn_without_signals("vorpal-keeper", move || keep(&shared, rotation))?;
        Ok(Self { queue: name, state, keeper, process: std::process::id() })
    }

    /// Waits briefly, for `timeout` at most. A signal ends the wait.
    pub fn next(&self, timeout: Duration) -> Result<Option<Delivery>> {
        let mut state =
            self.state().ok_or_else(|| Error::unreachable("this subscription belongs to the parent process"))?;
        if let Some(since) = state.busy_since.take() {
            state.afterwork = since.elapsed();
        }
        if let Some(delivery) = state.hand_out() {
            return Ok(Some(delivery));
        }
        let Some(feed) = &state.feed else {
            let (failure, is_closed) = (state.failure.take(), state.is_closed);
            drop(state);
            if !is_closed {
                self.keeper.unpark();
                thread::sleep(timeout.min(RECONNECT_POLL));
            }
            return failure.map_or(Ok(None), Err);
        };
        feed.socket.stream.wait(feed.socket.has_output(), timeout.min(TICK));
        state.pump(1);
        state.failure.take().map_or_else(|| Ok(state.hand_out()), Err)
    }

    /// Whether settling it would still reach the broker.
    pub fn holds(&self, delivery: &Delivery) -> bool {
        self.state().is_some_and(|state| state.feed.as_ref().is_some_and(|feed| feed.epoch == delivery.epoch))
    }

    /// Returns false for a delivery whose connection has ended, since the broker has taken that back,
    /// and none in a forked child.
    pub fn settle(&self, delivery: Delivery, settlement: Settlement) -> Option<bool> {
        self.state().map(|mut state| state.settle(delivery, settlement).map_err(|error| state.lose(error)) == Ok(true))
    }

    /// Takes no further messages from the next settlement on.
    pub fn finish(&self) {
        self.state().into_iter().for_each(|mut state| state.pacer.finish());
    }

    pub fn bind(&self, exchange: &[u8], routing_key: &[u8], arguments: Table) -> Result<()> {
        let binding = Binding::BindQueue.method(&self.queue, exchange, routing_key, arguments)?;
        let mut deadline = None;
        loop {
            let mut guard = self
                .state()
                .filter(|state| !state.is_closed)
                .ok_or_else(|| Error::unreachable("the subscription is closed"))?;
            let state = &mut *guard;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + state.recipe.config.call_timeout);
            match state.feed.as_mut().map(|feed| feed.bind(&state.recipe, &binding, deadline)) {
                Some(Ok(answer)) => {
                    if answer.is_ok() && !state.recipe.bindings.contains(&binding) {
                        state.recipe.bindings.push(binding);
                    }
                    return answer;
                }
                Some(Err(error)) => state.lose(error),
                None => {}
            }
            if Instant::now() >= deadline {
                return Err(Error::unreachable("the subscription has lost its connection to the broker"));
            }
            drop(guard);
            self.keeper.unpark();
            thread::sleep(RECONNECT_POLL);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.state().is_none_or(|state| state.is_closed && state.failure.is_none())
    }

    /// Unsettled deliveries go back to the queue.
    pub fn close(&self) {
        self.close_within(EXPLICIT_CLOSE_TIMEOUT);
    }

    pub fn close_within(&self, timeout: Duration) {
        let Some(mut state) = self.state() else { return };
        (state.is_closed, state.failure) = (true, None);
        state.feed.take().into_iter().for_each(|feed| feed.socket.close(Instant::now() + timeout));
        self.keeper.unpark();
    }

    /// None in a forked child, where the keeper may have held the lock and the socket is the parent's.
    fn state(&self) -> Option<MutexGuard<'_, State>> {
        self.is_own().then(|| lock(&self.state))
    }

    pub fn is_own(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.close_within(CLOSE_TIMEOUT);
    }
}

impl State {
    /// Gives nothing while an ack is still unwritten.
    fn hand_out(&mut self) -> Option<Delivery> {
        let delivery = self.feed.as_mut().filter(|feed| !feed.socket.has_output())?.inbox.pop_front()?;
        self.pacer.count_delivery();
        self.busy_since = Some(Instant::now());
        self.recipe.resume_at = self.recipe.resume_at.or(delivery.stream_offset);
        Some(delivery)
    }

    fn settle(&mut self, delivery: Delivery, settlement: Settlement) -> Result<bool> {
        let Some(feed) = self.feed.as_mut().filter(|feed| feed.epoch == delivery.epoch) else { return Ok(false) };
        self.recipe.resume_at =
            self.recipe.resume_at.max(delivery.stream_offset.map(|offset| offset.saturating_add(1)));
        // Before the ack, which would let the old consumer take another message.
        if self.pacer.is_finished() {
            feed.cancel();
        } else if feed.consumer.as_ref() == Some(&delivery.consumer) {
            let took = self.afterwork + self.busy_since.map_or(Duration::ZERO, |since| since.elapsed());
            let bytes = delivery.content.body.len();
            let wanted = self.pacer.wanted(&Handled { took, bytes, redelivered: delivery.redelivered });
            // On a stream a new consumer would start somewhere else.
            if let Some(prefetch) = wanted.filter(|_| delivery.stream_offset.is_none()) {
                let change = feed.change_prefetch(&self.recipe, self.pacer.prefetch(), prefetch)?;
                self.pacer.record(change, prefetch);
            }
        }
        let tag = delivery.tag;
        feed.send(&match settlement {
            Settlement::Acked => Method::Ack { tag, multiple: false },
            _ => Method::Reject { tag, requeue: settlement == Settlement::Requeued },
        });
        feed.socket.write();
        feed.socket.connection.recycle(delivery.content.body);
        self.busy_since = Some(Instant::now());
        Ok(true)
    }

    fn pump(&mut self, enough: usize) {
        if let Some(Err(error)) = self.feed.as_mut().map(|feed| feed.pump(&self.recipe, enough)) {
            self.lose(error);
        }
    }

    fn lose(&mut self, error: Error) {
        self.feed.take().into_iter().for_each(|feed| feed.socket.close(Instant::now()));
        if is_lasting(&error) && !self.is_closed {
            (self.is_closed, self.failure) = (true, Some(error));
        }
    }
}

fn keep(shared: &Mutex<State>, mut rotation: Rotation) {
    let (mut epoch, mut backoff, mut not_before) = (0, Backoff::new(FIRST_PAUSE, LONGEST_PAUSE), Instant::now());
    loop {
        let mut state = lock(shared);
        // The broker drops a connection on which a write has waited for 30 s.
        state.pump(usize::MAX);
        if state.is_closed {
            return;
        }
        if state.feed.is_some() || state.pacer.is_finished() || Instant::now() < not_before {
            drop(state);
            thread::park_timeout(TICK);
            continue;
        }
        let (recipe, prefetch) = (state.recipe.clone(), state.pacer.start());
        drop(state);
        epoch += 1;
        let opened = Feed::open(&recipe, prefetch, epoch, &mut rotation);
        if opened.is_ok() {
            backoff.reset();
        }
        not_before = Instant::now() + backoff.next_pause();
        let mut state = lock(shared);
        match opened {
            Ok(feed) if state.is_closed => feed.socket.close(Instant::now()),
            Ok(feed) => state.feed = Some(feed),
            // It is no stream, and the offset was a header that another client had passed on.
            Err(error) if error.code == 406 && state.recipe.resume_at.take().is_some() => {}
            Err(error) => state.lose(error),
        }
    }
}

/// Whether reconnecting cannot help.
fn is_lasting(error: &Error) -> bool {
    match (error.kind, error.code) {
        (Kind::Refused, 404) => error.is_not_found(),
        (Kind::Refused, 403 | 406) | (Kind::Authentication | Kind::Invalid, _) => true,
        _ => false,
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
