//! Moves bytes between a [`Receiver`] and the broker.
//!
//! The caller's thread does the I/O while it waits. A keeper thread does it while a handler runs, and makes each new
//! connection, so that waiting can always be interrupted.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Connection, Method};
use vorpal_bunny_proto::consume::{Answer, Delivery, JobId, Plan, Receiver};
use vorpal_bunny_proto::{Error, Result};

use crate::config::Config;
use crate::net::{Rotation, Stream, spawn_without_signals, time_left};
use crate::socket::Socket;

/// Short enough for the shortest heartbeat, which is a second.
const TICK: Duration = Duration::from_millis(200);
/// While an answer is due, or a new connection.
pub const SHORT_TICK: Duration = Duration::from_millis(10);
/// A large message takes many reads. The bound is for a peer that never stops talking.
const MAX_READS: usize = 256;

pub struct State {
    pub receiver: Receiver,
    socket: Option<Socket>,
    rotation: Rotation,
    pub read_at: Instant,
    pub is_closed: bool,
}

pub struct Driver {
    pub config: Config,
    state: Arc<Mutex<State>>,
    keeper: Thread,
    process: u32,
}

impl Driver {
    /// It has no connection yet. One with no queues connects only when it is told to.
    pub fn new(config: Config, plan: Plan) -> Result<Self> {
        let reconnects = !plan.queues.is_empty();
        let (receiver, rotation) = (Receiver::new(plan), Rotation::default());
        let state =
            Arc::new(Mutex::new(State { receiver, socket: None, rotation, read_at: Instant::now(), is_closed: false }));
        let (shared, keepers_config) = (state.clone(), config.clone());
        let keeper = spawn_without_signals("vorpal-keeper", move || keep(&shared, &keepers_config, reconnects))?;
        Ok(Self { config, state, keeper, process: std::process::id() })
    }

    pub fn is_own(&self) -> bool {
        self.process == std::process::id()
    }

    /// Fails in a forked child, where the keeper may have held the lock and the socket is the parent's.
    pub fn state(&self) -> Result<MutexGuard<'_, State>> {
        match self.is_own() {
            true => Ok(lock(&self.state)),
            false => Err(Error::unreachable("this subscription belongs to the parent process")),
        }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.config.call_timeout
    }

    /// Connects on the caller's thread, unless there is a connection. The keeper is held off meanwhile.
    pub fn connect(&self) -> Result<()> {
        let state = &mut *self.state()?;
        state.pump(true);
        if state.socket.is_none() {
            let opened = Socket::open(&self.config, self.config.heartbeat, &mut state.rotation, self.deadline());
            state.install(opened)?;
        }
        Ok(())
    }

    /// Waits until the broker has said something, for `timeout` at most, and takes that in. A signal ends the wait.
    pub fn wait<'a>(&'a self, mut state: MutexGuard<'a, State>, timeout: Duration) -> MutexGuard<'a, State> {
        state.flush();
        if let Some(socket) = &state.socket {
            socket.stream.wait(socket.has_output(), timeout.min(TICK));
            state.pump(false);
            return state;
        }
        drop(state);
        self.keeper.unpark();
        thread::sleep(timeout.min(SHORT_TICK));
        lock(&self.state)
    }

    /// As [`Driver::wait`], for whichever of several speaks first. None may be named twice.
    pub fn wait_for_any(drivers: &[&Self], timeout: Duration) -> Result<()> {
        let mut states = drivers.iter().map(|driver| driver.state()).collect::<Result<Vec<_>>>()?;
        let streams: Vec<_> = states.iter().filter_map(|state| Some(&state.socket.as_ref()?.stream)).collect();
        Stream::wait_for_any(&streams, timeout.min(if streams.len() < drivers.len() { SHORT_TICK } else { TICK }));
        states.iter_mut().for_each(|state| state.pump(true));
        drivers
            .iter()
            .zip(&states)
            .filter(|(_, state)| !state.is_connected())
            .for_each(|(driver, _)| driver.keeper.unpark());
        Ok(())
    }

    /// Keeps the connection going until `look` finds something. Gives none at the deadline.
    pub fn until<T>(&self, deadline: Instant, mut look: impl FnMut(&mut State) -> Option<T>) -> Result<Option<T>> {
        let mut state = self.state()?;
        loop {
            let (found, left) = (look(&mut state), time_left(deadline));
            if found.is_some() || left.is_zero() {
                state.flush();
                return Ok(found);
            }
            state = self.wait(state, left.min(SHORT_TICK));
        }
    }

    /// Gives none if the broker has not answered by the deadline.
    pub fn answer(&self, job: JobId, deadline: Instant) -> Result<Option<Answer>> {
        self.until(deadline, |state| state.receiver.take_answer(job))?.transpose()
    }

    pub fn call(&self, method: &Method, deadline: Instant) -> Result<Method> {
        match self.run(deadline, |receiver, connection| receiver.start_call(connection, method.clone()))? {
            Answer::Called(reply) => Ok(reply),
            other => unreachable!("a call was answered with {other:?}"),
        }
    }

    pub fn fetch(&self, queue: &[u8], deadline: Instant) -> Result<Option<Delivery>> {
        match self.run(deadline, |receiver, connection| receiver.start_fetch(connection, queue))? {
            Answer::Fetched(delivery) => Ok(delivery),
            other => unreachable!("a fetch was answered with {other:?}"),
        }
    }

    /// Whatever is unsettled goes back to its queue.
    pub fn close(&self, deadline: Instant) {
        let Ok(mut state) = self.state() else { return };
        state.is_closed = true;
        state.socket.take().into_iter().for_each(|socket| socket.close(deadline));
        state.receiver.disconnected(Error::invalid("the subscription is closed"), Instant::now());
        self.keeper.unpark();
    }

    fn run(&self, deadline: Instant, start: impl FnOnce(&mut Receiver, &mut Connection) -> JobId) -> Result<Answer> {
        let mut state = self.state()?;
        let job = state.on_connection(start).ok_or_else(|| state.why_not_connected())?;
        drop(state);
        self.answer(job, deadline)?.ok_or_else(|| {
            lock(&self.state).receiver.abandon(job);
            Error::timed_out()
        })
    }
}

impl State {
    pub fn is_connected(&self) -> bool {
        self.socket.is_some()
    }

    pub fn is_receiving(&self) -> bool {
        self.is_connected() && self.receiver.is_up()
    }

    pub fn why_not_connected(&self) -> Error {
        let cause = self.receiver.failure().or(self.receiver.outage()).filter(|_| !self.is_closed);
        cause.cloned().unwrap_or_else(|| Error::unreachable("the subscription is closed"))
    }

    /// Gives none where there is no connection. What `work` sends is written by the next [`State::flush`].
    pub fn on_connection<T>(&mut self, work: impl FnOnce(&mut Receiver, &mut Connection) -> T) -> Option<T> {
        self.socket.as_mut().map(|socket| work(&mut self.receiver, &mut socket.connection))
    }

    pub fn has_output(&self) -> bool {
        self.socket.as_ref().is_some_and(Socket::has_output)
    }

    /// Lets the receiver do what is due, and writes what the socket will take.
    pub fn flush(&mut self) {
        self.attempt(|receiver, socket| {
            let now = Instant::now();
            while receiver.advance(&mut socket.connection, now)? & socket.write() {}
            Ok(())
        });
    }

    /// Takes in what has arrived, and keeps the heartbeats going. Unless it `reads_all`, it stops at a delivery.
    pub fn pump(&mut self, reads_all: bool) {
        self.attempt(|receiver, socket| {
            for _ in 0..MAX_READS {
                let (has_read, now, mut has_delivery) = (socket.read()?, Instant::now(), false);
                while let Some(event) = socket.next_event()? {
                    has_delivery |= event.method.has_content();
                    receiver.handle(&mut socket.connection, event, now);
                }
                if !has_read || (has_delivery && !reads_all) {
                    break;
                }
            }
            socket.renew_secret();
            socket.connection.keep_alive(Instant::now())
        });
        self.read_at = Instant::now();
        self.flush();
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Receiver, &mut Socket) -> Result<()>) {
        if let Some(Err(error)) = self.socket.as_mut().map(|socket| work(&mut self.receiver, socket)) {
            self.socket.take().into_iter().for_each(|socket| socket.close(Instant::now()));
            self.receiver.disconnected(error, Instant::now());
        }
    }

    fn install(&mut self, opened: Result<Socket>) -> Result<()> {
        self.socket = Some(opened.inspect_err(|error| self.receiver.disconnected(error.clone(), Instant::now()))?);
        self.flush();
        Ok(())
    }
}

fn keep(shared: &Mutex<State>, config: &Config, reconnects: bool) {
    thread::park_timeout(TICK);
    loop {
        let mut state = lock(shared);
        // The broker drops a connection on which a write has waited for 30 s.
        state.pump(true);
        if state.is_closed {
            return;
        }
        // The first attempt is the caller's.
        let has_lost = !state.is_connected() && state.receiver.outage().is_some();
        if !(reconnects && has_lost && state.receiver.may_connect(Instant::now())) {
            let is_busy = state.is_connected() && !state.receiver.is_quiet();
            drop(state);
            thread::park_timeout(if is_busy { SHORT_TICK } else { TICK });
            continue;
        }
        let mut rotation = state.rotation;
        drop(state);
        let opened = Socket::open(config, config.heartbeat, &mut rotation, Instant::now() + config.call_timeout);
        let mut state = lock(shared);
        state.rotation = rotation;
        match opened {
            Ok(socket) if state.is_closed => socket.close(Instant::now()),
            // The receiver keeps the error.
            opened => _ = state.install(opened),
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
