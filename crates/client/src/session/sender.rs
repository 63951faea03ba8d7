//! The thread that sends a session's deferred messages while its caller is busy with other things.
//!
//! It gives up on no message for want of a connection: it tries again, and leaves that decision to a caller who waits.
//! It starts with the first deferred message, and ends when there has been none for a while.

use std::sync::Arc;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::backoff::Backoff;
use vorpal_bunny_proto::message::empty_buffer_pool;
use vorpal_bunny_proto::{Kind, Result};

use super::shared::{LINGER, Locked, SenderState, Shared, State, give_up_unanswered};
use crate::net::{spawn_without_signals, time_left};

const PAUSES: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(1));
/// The sender does not wait on an AMQP socket, which would keep the link from its caller. It looks this often while
/// confirms are coming, and less often the longer they stay away.
const LOOKS: Backoff = Backoff::new(Duration::from_micros(500), Duration::from_millis(20));
/// How long a failure may wait for `flush()` before it is logged.
const UNHEARD_LIMIT: Duration = Duration::from_secs(2);
const REMINDER_INTERVAL: Duration = Duration::from_secs(60);
const IDLE_LIMIT: Duration = Duration::from_secs(10);

/// Makes sure that the sender looks at the backlog within [`LINGER`]. Returns false if no thread can be started.
pub fn summon(shared: &Arc<Shared>, state: &mut State) -> bool {
    match state.sender {
        SenderState::Awake => {}
        SenderState::Asleep => shared.notify(),
        SenderState::Absent => {
            let shared = shared.clone();
            if spawn_without_signals("vorpal-sender", move || Sender::new(&shared).run()).is_err() {
                return false;
            }
        }
    }
    state.sender = SenderState::Awake;
    true
}

/// The same, for at once.
pub fn hurry(shared: &Arc<Shared>, state: &mut State) -> bool {
    state.send_at = Instant::now();
    shared.notify();
    summon(shared, state)
}

struct Sender<'a> {
    shared: &'a Shared,
    pauses: Backoff,
    looks: Backoff,
    /// When it last logged that the backlog is not moving.
    warned_at: Option<Instant>,
}

impl<'a> Sender<'a> {
    fn new(shared: &'a Shared) -> Self {
        Self { shared, pauses: PAUSES, looks: LOOKS, warned_at: None }
    }

    fn run(mut self) {
        let mut state = self.shared.lock();
        while !state.is_dropped {
            state = self.log_trouble(state);
            let (now, has_backlog) = (Instant::now(), state.tracker.backlog.messages > 0);
            if has_backlog && now < state.send_at {
                let left = time_left(state.send_at);
                state = self.shared.wait(state, left.min(LINGER));
            } else if has_backlog && may_use_link(&state, now) {
                state = self.attempt(state);
            } else if has_backlog || state.tracker.has_unheard() || now < state.progressed_at + LINGER {
                state = self.shared.wait(state, LINGER);
            } else {
                empty_buffer_pool();
                state.sender = SenderState::Asleep;
                state = self.shared.wait(state, IDLE_LIMIT);
                if state.sender == SenderState::Asleep && now.elapsed() >= IDLE_LIMIT {
                    break;
                }
            }
        }
        state.sender = SenderState::Absent;
    }

    /// Connects if there is no link, and otherwise sends.
    fn attempt(&mut self, state: Locked<'a>) -> Locked<'a> {
        let config = state.most_patient.clone();
        let deadline = Instant::now() + config.call_timeout;
        let (mut state, pause) = if state.has_link {
            self.advance(state, deadline)
        } else {
            let (state, opened) = self.shared.with_recovery(state, |recovery| recovery.connect(&config, deadline));
            (state, opened.map(|()| Duration::ZERO))
        };
        let pause = pause.unwrap_or_else(|error| {
            state.setback = Some(error);
            self.pauses.next_pause()
        });
        state.send_at = Instant::now() + pause;
        self.shared.notify();
        state
    }

    /// Gives the pause before the next attempt.
    fn advance(&mut self, state: Locked<'a>, deadline: Instant) -> (Locked<'a>, Result<Duration>) {
        let patience = state.most_patient.call_timeout;
        let (mut state, progress) = self.shared.with_outbox(state, |recovery, outbox| {
            let progress = recovery.try_once(|link| {
                let deadline = Some(deadline).filter(|_| !link.is_pipelined());
                link.advance(outbox, deadline).map(|()| deadline.is_some() || !outbox.finished.is_empty())
            });
            progress.inspect_err(|error| give_up_unanswered(outbox, error))
        });
        let pause = match progress {
            Ok(true) => {
                state.record_progress(Instant::now());
                self.pauses.reset();
                self.looks.reset();
                Ok(Duration::ZERO)
            }
            Ok(false) => Ok(self.looks.next_pause()),
            Err(error) => {
                // The caller who was waiting for these messages has paid for a timeout, as if it had sent them.
                if error.kind == Kind::TimedOut && state.is_link_wanted && state.tracker.backlog.messages == 0 {
                    state.cool_off.record_timeout(Instant::now(), patience);
                }
                Err(error)
            }
        };
        (state, pause)
    }

    /// A process that never flushes and never ends a request would otherwise hear of nothing.
    fn log_trouble(&mut self, mut state: Locked<'a>) -> Locked<'a> {
        // A caller who is waiting is about to get the verdicts, and to report them.
        if state.is_link_wanted {
            return state;
        }
        let now = Instant::now();
        let unheard = state.tracker.take_unheard(now.checked_sub(UNHEARD_LIMIT).unwrap_or(now));
        let lines: Vec<_> = unheard.iter().map(ToString::to_string).chain(self.warning(&state, now)).collect();
        if lines.is_empty() {
            return state;
        }
        let log = state.log;
        drop(state);
        lines.iter().for_each(|line| log(line));
        self.shared.lock()
    }

    fn warning(&mut self, state: &State, now: Instant) -> Option<String> {
        let (count, waited) = (state.tracker.backlog.messages, now - state.progressed_at);
        let is_stuck = count > 0 && waited > state.most_patient.call_timeout.max(UNHEARD_LIMIT);
        let has_warned = self.warned_at.is_some_and(|at| at > state.progressed_at && now < at + REMINDER_INTERVAL);
        if !is_stuck || has_warned {
            return None;
        }
        self.warned_at = Some(now);
        let cause = state.setback.as_ref().map_or("the broker has not confirmed them", |error| &error.message);
        let url = state.most_patient.access.url();
        Some(format!("{count} deferred messages for {url} are still waiting after {} s: {cause}", waited.as_secs()))
    }
}

fn may_use_link(state: &State, now: Instant) -> bool {
    state.recovery.is_some()
        && !state.is_link_wanted
        && state.cool_off.check(now, state.most_patient.call_timeout).is_ok()
}
