//! Takes messages, gives each a handle, and finds out what became of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::message::{Message, empty_buffer_pool};
use vorpal_bunny_proto::outbox::{History, Outbox, Parcel};
use vorpal_bunny_proto::{Kind, Result};

use super::defaults::Defaults;
use super::drain::Drain;
use super::sender;
use super::setups::{Generation, Setups};
use super::shared::{LINGER, Locked, Log, Shared, State};
use super::tracker::Backlog;
use super::verdict::{Failure, Verdict};
use super::waiting::Wait;
use crate::config::{Config, Route};
use crate::link::{self, Link, PublishId};
use crate::net::time_left;

/// Fewer bytes than this are left to the sender or to whoever waits, which spares a page its system calls.
const SEND_BYTES: usize = 48 << 10;
/// How long a status may take to find out whether the broker answers.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Status {
    pub url: String,
    pub transport: &'static str,
    pub connected: bool,
    pub opened: u64,
    pub published: u64,
    pub failed: u64,
}

pub struct Session {
    /// That of the latest caller. Its access never changes, its timeouts may.
    pub(crate) config: Arc<Config>,
    pub defaults: Defaults,
    pub setups: Setups,
    shared: Arc<Shared>,
    bytes_since_send: usize,
}

impl Session {
    pub fn new(config: Arc<Config>) -> Self {
        let shared = Arc::new(Shared::new(config.clone()));
        Self { config, defaults: Defaults::default(), setups: Setups::default(), shared, bytes_since_send: 0 }
    }

    /// Sends the message behind the backlog, and waits for its verdict until the deadline.
    pub fn publish(&mut self, message: Message) -> Verdict {
        let mut state = self.shared.lock();
        let is_lone = state.tracker.backlog.messages == 0 && state.recovery.is_some();
        let id = self.enqueue(&mut state, message, is_lone);
        let (mut state, waited) = self.start_wait().until(state, |state| !state.tracker.is_undecided(id));
        if let Err(error) = waited {
            state.tracker.give_up(&error, |other| other == id);
        }
        rest(&mut state);
        state.tracker.take_verdict(id).expect("it was answered or given up on")
    }

    /// Takes the message, and sends it soon whether or not anyone waits. What no one asks about goes to `log`.
    pub fn defer(&mut self, message: Message, log: Log) -> PublishId {
        let mut state = self.shared.lock();
        if state.tracker.backlog.messages == 0 {
            self.bytes_since_send = 0;
        }
        self.bytes_since_send += message.record().len();
        let id = self.enqueue(&mut state, message, false);
        state.log = log;
        if !sender::summon(&self.shared, &mut state) && state.tracker.backlog.messages == 1 {
            log("no thread can be started, so deferred messages wait for flush() or the end of the request");
        }
        if self.bytes_since_send >= SEND_BYTES {
            self.bytes_since_send = 0;
            self.send_without_waiting(state);
        }
        id
    }

    /// Waits until `is_enough` says so of the backlog, or there is none. It gives up on no message that is unsent.
    pub fn wait_for_room(&mut self, is_enough: impl Fn(Backlog) -> bool) -> Result<()> {
        let has_room = |state: &State| state.tracker.backlog.messages == 0 || is_enough(state.tracker.backlog);
        self.start_wait().until(self.shared.lock(), has_room).1
    }

    /// Gives each of these messages a verdict. It waits for as long as the broker makes progress. They are in order.
    pub fn flush(&mut self, ids: &[PublishId]) {
        let (mut state, mut wait) = (self.shared.lock(), self.start_wait().while_progressing());
        for &id in ids {
            let waited;
            (state, waited) = wait.until(state, |state| !state.tracker.is_undecided(id));
            if let Err(error) = waited {
                state.tracker.give_up(&error, |other| ids.binary_search(&other).is_ok());
                break;
            }
        }
        rest(&mut state);
    }

    /// The verdicts that have been reached, and what is left.
    pub fn take_verdicts(&mut self) -> (Vec<(PublishId, Verdict)>, Backlog) {
        let tracker = &mut self.shared.lock().tracker;
        (std::mem::take(&mut tracker.verdicts), tracker.backlog)
    }

    /// Whether it holds a message or a verdict that its last caller will come back for.
    pub fn is_in_use(&self) -> bool {
        let tracker = &self.shared.lock().tracker;
        tracker.backlog.messages > 0 || !tracker.verdicts.is_empty()
    }

    /// Makes a topology call, after the messages that came before it.
    pub fn call(&mut self, method: &Method) -> Result<Method> {
        self.start_wait().for_link(self.shared.lock(), |link, deadline| {
            // Such a call is never repeated once it has been sent, so it must not be the one that finds out that an
            // idle connection has died.
            if method.is_destructive() {
                link.probe(deadline)?;
            }
            link.call(method, deadline)
        })
    }

    /// Connects, unless there is a link, after the messages that came before.
    pub fn open(&mut self) -> Result<()> {
        self.start_wait().for_link(self.shared.lock(), |_, _| Ok(()))
    }

    /// Whether it has a link, once it has taken in a close that came while idle. That takes no round trip.
    pub fn is_open(&mut self) -> bool {
        let state = self.shared.lock();
        if state.tracker.backlog.messages > 0 || state.recovery.is_none() {
            return state.has_link;
        }
        let catch_up = |link: &mut dyn Link| link.advance(&mut Outbox::default(), None);
        self.shared.with_recovery(state, |recovery| recovery.try_once(catch_up)).0.has_link
    }

    /// Succeeds if a message could reach the broker now, after those that came before.
    pub fn ping(&mut self) -> Result<()> {
        self.start_wait().for_link(self.shared.lock(), |link, deadline| link.ping(deadline))
    }

    /// Sends a request after the messages that came before it, and waits for its reply until `deadline`.
    pub fn request(&mut self, message: Message, deadline: Instant) -> Verdict<ReplyMessage> {
        // Getting a connection may take `call_timeout`, but not longer than the request itself. The margin spares
        // the usual call, for which the two are equal, a copy of its settings.
        let hurried = Some(time_left(deadline))
            .filter(|left| *left + Duration::from_millis(1) < self.config.call_timeout)
            .map(|call_timeout| Config { call_timeout, ..Config::clone(&self.config) });
        let mut request = Parcel { message, id: (), history: History::Unsent };
        let wait = Wait::new(&self.shared, hurried.as_ref().unwrap_or(&self.config));
        let outcome = wait.for_link(self.shared.lock(), |link, _| link.request(&mut request, deadline));
        let outcome = outcome.map_err(|error| Failure::new(request.message, request.history.verdict(error)));
        let mut state = self.shared.lock();
        state.tracker.count(outcome.as_ref().err().filter(|failure| failure.error.kind != Kind::NoReply));
        rest(&mut state);
        outcome
    }

    pub fn generation(&self) -> Generation {
        let state = self.shared.lock();
        Generation(state.opened + state.tracker.misrouted)
    }

    pub fn is_set_up(&self, name: &[u8]) -> bool {
        self.setups.is_done(name, self.generation())
    }

    pub fn has_link(&self) -> bool {
        self.shared.lock().has_link
    }

    /// Closes the link politely. The next call would open another.
    pub fn close(&mut self, deadline: Instant) {
        // Apache shuts PHP down from a signal handler, which may have interrupted this very session.
        if let Some(state) = self.shared.lock_until(deadline).filter(|state| state.recovery.is_some()) {
            drop(self.shared.with_recovery(state, |recovery| recovery.link.take().map(|link| link.close(deadline))));
        }
    }

    pub fn drain(&self) -> Drain {
        Drain(Arc::downgrade(&self.shared))
    }

    /// Gives a function that finds out the status. That takes a round trip, so the caller lets go of its locks first.
    pub fn status(&self) -> impl FnOnce() -> Status + use<> {
        let (config, shared) = (self.config.clone(), self.shared.clone());
        move || {
            let (state, connected) = is_connected(&shared, Instant::now() + config.call_timeout.min(STATUS_TIMEOUT));
            let config = link::resolved(&config);
            Status {
                url: config.access.url(),
                transport: if matches!(config.access.route, Route::JsonRpc { .. }) { "jsonrpc" } else { "amqp" },
                connected,
                opened: state.opened,
                published: state.tracker.published,
                failed: state.tracker.failed,
            }
        }
    }

    fn start_wait(&self) -> Wait<'_> {
        Wait::new(&self.shared, &self.config)
    }

    fn enqueue(&self, state: &mut State, message: Message, is_lone: bool) -> PublishId {
        let is_first = state.tracker.backlog.messages == 0;
        if is_first {
            let now = Instant::now();
            (state.progressed_at, state.send_at, state.setback) = (now, now + LINGER, None);
        }
        if is_first || self.config.call_timeout > state.most_patient.call_timeout {
            state.most_patient = self.config.clone();
        }
        state.tracker.take(message, is_lone)
    }

    /// Writes what an open AMQP connection will take. Anything that needs waiting is left to the sender.
    fn send_without_waiting(&self, mut state: Locked) {
        match state.recovery.as_ref().map(|recovery| recovery.link.as_ref().map(|link| link.is_pipelined())) {
            Some(Some(true)) => {
                let (mut state, has_answers) = self.shared.with_outbox(state, |recovery, outbox| {
                    recovery.try_once(|link| link.advance(outbox, None)).is_ok() && !outbox.finished.is_empty()
                });
                let now = Instant::now();
                state.send_at = now + LINGER;
                if has_answers {
                    state.record_progress(now);
                }
            }
            Some(None) if state.setback.is_none() => _ = sender::hurry(&self.shared, &mut state),
            _ => {}
        }
    }
}

impl Drop for Session {
    /// Ends the sender. A forked child has no such thread, and must neither wait for its lock nor keep its socket.
    fn drop(&mut self) {
        if let Some(mut state) = self.shared.lock_until(Instant::now()) {
            state.is_dropped = true;
            state.recovery = None;
            self.shared.notify();
        }
    }
}

/// Asks the broker where the link is idle. A backlog tells by itself how the link is doing.
fn is_connected(shared: &Shared, deadline: Instant) -> (Locked<'_>, bool) {
    let state = shared.lock();
    if state.tracker.backlog.messages > 0 || state.recovery.is_none() {
        let is_connected = state.has_link && state.setback.is_none();
        return (state, is_connected);
    }
    let (state, probed) = shared.with_recovery(state, |recovery| recovery.try_once(|link| link.probe(deadline)));
    shared.notify();
    (state, probed.err().is_none_or(|error| error.kind == Kind::Blocked))
}

fn rest(state: &mut State) {
    if state.tracker.backlog.messages == 0 {
        state.tracker.shrink();
        empty_buffer_pool();
        state.recovery.iter_mut().flat_map(|recovery| &mut recovery.link).for_each(|link| link.rest());
    }
}
