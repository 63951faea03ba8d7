//! The part of a session that its caller and its background sender both use.
//!
//! The lock is never held during I/O. Whoever talks to the broker takes the link out, and puts it back afterwards.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::outbox::{History, Outbox};
use vorpal_bunny_proto::{Error, Kind};

use super::cool_off::CoolOff;
use super::recovery::Recovery;
use super::tracker::Tracker;
use crate::config::Config;
use crate::link::PublishId;

/// How long a deferred message waits for company, or for the end of a short page, before the sender takes it.
pub const LINGER: Duration = Duration::from_millis(50);

/// Writes a line to the error log, from any thread.
pub type Log = fn(&str);

pub type Locked<'a> = MutexGuard<'a, State>;

/// The standard library's locks, as parking_lot's keep their waiters in one table that a forked child would inherit.
pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SenderState {
    Absent,
    /// It looks at the session again within [`LINGER`], so a new message need not wake it.
    Awake,
    Asleep,
}

pub struct State {
    pub tracker: Tracker,
    /// None while a thread is using it.
    pub recovery: Option<Box<Recovery>>,
    /// What `recovery` showed when it was last put back.
    pub has_link: bool,
    pub opened: u64,
    pub cool_off: CoolOff,
    /// Of all who have added to the backlog since it was last empty, the one with the longest timeout.
    pub most_patient: Arc<Config>,
    pub sender: SenderState,
    /// The sender leaves the backlog alone until then.
    pub send_at: Instant,
    /// A caller is waiting to use the link itself, so the sender starts no further attempt.
    pub is_link_wanted: bool,
    /// When the backlog began, or the broker last answered for any of it.
    pub progressed_at: Instant,
    /// Why the sender's last attempt failed.
    pub setback: Option<Error>,
    pub is_dropped: bool,
    pub log: Log,
}

impl Shared {
    pub fn new(config: Arc<Config>) -> Self {
        let now = Instant::now();
        let state = State {
            tracker: Tracker::default(),
            recovery: Some(Box::default()),
            has_link: false,
            opened: 0,
            cool_off: CoolOff::default(),
            most_patient: config,
            sender: SenderState::Absent,
            send_at: now,
            is_link_wanted: false,
            progressed_at: now,
            setback: None,
            is_dropped: false,
            log: |_| {},
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lock_until(&self, deadline: Instant) -> Option<Locked<'_>> {
        loop {
            match self.state.try_lock() {
                Err(_) if Instant::now() < deadline => std::thread::yield_now(),
                locked => return locked.ok(),
            }
        }
    }

    /// Lets go of the lock until the other thread has news, or for `longest`.
    pub fn wait<'a>(&self, state: Locked<'a>, longest: Duration) -> Locked<'a> {
        self.changed.wait_timeout(state, longest).unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn notify(&self) {
        self.changed.notify_all();
    }

    /// Runs `work` on the link, which has to be free, with the lock let go.
    pub fn with_recovery<'a, T>(
        &'a self,
        mut state: Locked<'a>,
        work: impl FnOnce(&mut Recovery) -> T,
    ) -> (Locked<'a>, T) {
        let mut recovery = state.recovery.take().expect("no other thread is using the link");
        drop(state);
        let outcome = work(&mut recovery);
        let mut state = self.lock();
        (state.has_link, state.opened) = (recovery.link.is_some(), recovery.opened);
        state.recovery = Some(recovery);
        (state, outcome)
    }

    /// The same, with the messages that wait. Afterwards those that the broker has answered for have their verdicts.
    pub fn with_outbox<'a, T>(
        &'a self,
        mut state: Locked<'a>,
        work: impl FnOnce(&mut Recovery, &mut Outbox<PublishId>) -> T,
    ) -> (Locked<'a>, T) {
        let mut outbox = state.tracker.lend_outbox();
        let (mut state, outcome) = self.with_recovery(state, |recovery| work(recovery, &mut outbox));
        state.tracker.return_outbox(outbox);
        (state, outcome)
    }
}

impl State {
    pub fn record_progress(&mut self, now: Instant) {
        (self.progressed_at, self.setback, self.cool_off) = (now, None, CoolOff::default());
    }
}

/// After a timeout the broker may only be slow, and sending again what it has not answered for would double it.
pub fn give_up_unanswered(outbox: &mut Outbox<PublishId>, error: &Error) {
    if matches!(error.kind, Kind::TimedOut | Kind::Blocked) {
        outbox.give_up(error, |parcel| parcel.history == History::Unanswered);
    }
}
