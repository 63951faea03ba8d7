//! Keeps a connection up, and drives a [`Relay`] over it.

use std::future::pending;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{Interval, MissedTickBehavior, interval, sleep_until, timeout};
use vorpal_bunny_client::net::{CLOSE_TIMEOUT, Rotation, Stream};
use vorpal_bunny_client::socket::Socket;
use vorpal_bunny_proto::backoff::Backoff;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::state::{CANNOT_REACH, UpstreamState};
use crate::metrics::GaugeShare;
use crate::relay::{Job, Relay};

/// How often deadlines are looked at while there is work.
const TICK: Duration = Duration::from_millis(10);
/// So that connections that are lost at once are not made as fast as the broker can take them.
const REDIAL_INTERVAL: Duration = Duration::from_millis(25);
/// Between attempts that nobody waits for. A caller's job starts the next attempt at once.
const RETRY_PAUSES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
const SHORTEST_DIAL: Duration = Duration::from_secs(1);
const LONGEST_DIAL: Duration = Duration::from_secs(5);
const IDLE_DIAL: Duration = Duration::from_millis(2500);

type Jobs = UnboundedReceiver<Job>;

enum End {
    /// No more jobs will come, and all are answered.
    Finished,
    /// The broker let a deadline pass without a word.
    Silent,
}

pub(super) async fn run(state: Rc<UpstreamState>, mut jobs: Jobs) {
    let (mut relay, mut rotation) = (Relay::default(), Rotation::default());
    let (user, vhost) = (&state.config.access.user, &state.config.access.vhost);
    while let Some(mut socket) = connect(&state, &mut relay, &mut rotation, &mut jobs).await {
        tracing::info!(user, vhost, "broker connected");
        state.metrics.broker_connects.inc();
        let earliest_redial = Instant::now() + REDIAL_INTERVAL;
        let served = serve(&state, &mut socket, &mut relay, Some(&mut jobs)).await;
        state.trouble.take();
        match served {
            Ok(End::Finished) => {
                tracing::info!(user, vhost, "broker connection closed");
                return hang_up(socket).await;
            }
            Ok(End::Silent) => {
                tracing::warn!(user, vhost, "broker silent: replacing the connection");
                spawn_local(retire(state.clone(), socket, std::mem::take(&mut relay)));
            }
            Err(error) => {
                tracing::warn!(user, vhost, %error, "broker connection lost");
                relay.restart(&error, Instant::now());
                sleep_until(earliest_redial.into()).await;
            }
        }
    }
}

/// What is in flight stays on the old connection: sent again, it would arrive twice if the broker is only slow.
async fn retire(state: Rc<UpstreamState>, mut socket: Socket, mut relay: Relay) {
    match serve(&state, &mut socket, &mut relay, None).await {
        Ok(_) => hang_up(socket).await,
        Err(error) => {
            relay.restart(&error, Instant::now());
            relay.fail_waiting(&error.with_kind(Kind::Unreachable), Instant::now());
        }
    }
}

/// Keeps trying, and answers jobs meanwhile. Gives none once no more jobs can come.
async fn connect(
    state: &Rc<UpstreamState>,
    relay: &mut Relay,
    rotation: &mut Rotation,
    jobs: &mut Jobs,
) -> Option<Socket> {
    let (mut last_error, mut ticks, mut pauses) = (None::<Error>, ticks(), RETRY_PAUSES);
    loop {
        let now = Instant::now();
        let allowed = relay.first_deadline().map_or(IDLE_DIAL, |deadline| deadline.saturating_duration_since(now));
        let mut attempt = std::pin::pin!(dial(state, *rotation, now + allowed.clamp(SHORTEST_DIAL, LONGEST_DIAL)));
        let dialled;
        (dialled, *rotation) = loop {
            tokio::select! {
                biased;
                outcome = &mut attempt => break outcome,
                job = jobs.recv() => relay.accept(job?, Instant::now()),
                _ = ticks.tick(), if relay.is_busy() => { relay.expire(Instant::now(), None); }
            }
            // Waiting is worth it after a refusal, which is quick, but not after a timeout.
            if let Some(error) = last_error.as_ref().filter(|error| error.kind == Kind::TimedOut) {
                relay.fail_waiting(&error.clone().with_kind(Kind::Unreachable), Instant::now());
            }
        };
        let error = match dialled {
            Ok(socket) => return Some(socket),
            Err(error) if error.kind == Kind::Authentication => error,
            Err(error) if error.kind == Kind::TimedOut => error.context(CANNOT_REACH),
            Err(error) => error.with_kind(Kind::Unreachable).context(CANNOT_REACH),
        };
        if last_error.is_none_or(|last| last.kind != error.kind) {
            tracing::warn!(user = state.config.access.user, vhost = state.config.access.vhost, %error, "broker not connected");
        }
        state.trouble.replace(Some(error.clone()).filter(|error| error.kind != Kind::Authentication));
        relay.fail_waiting(&error, Instant::now());
        // A refused password is tried again only on request.
        let pause = match error.kind {
            Kind::Authentication => Duration::MAX,
            Kind::TimedOut => Duration::ZERO,
            _ => pauses.next_pause(),
        };
        if let Ok(job) = timeout(pause, jobs.recv()).await {
            relay.accept(job?, Instant::now());
        }
        last_error = Some(error);
    }
}

/// Without `jobs` it only finishes what the relay holds.
async fn serve(
    state: &UpstreamState,
    socket: &mut Socket,
    relay: &mut Relay,
    mut jobs: Option<&mut Jobs>,
) -> Result<End> {
    let (watcher, mut ticks) = (TcpStream::from_std(socket.stream.watcher()?)?, ticks());
    let (_connected, mut blocked) = (GaugeShare::new(&state.metrics.broker_connections, 1), None);
    if jobs.is_some() {
        state.trouble.take();
    }
    loop {
        let now = Instant::now();
        while socket.write() && relay.send(&mut socket.connection, now) {}
        relay.answer(socket.connection.blocked(), Instant::now());
        // A retired connection says nothing about the gateway's health.
        if jobs.is_some() {
            note_blocking(state, socket.connection.blocked(), &mut blocked);
        }
        if jobs.is_none() && !relay.is_busy() {
            return Ok(End::Finished);
        }
        tokio::select! {
            _ = watcher.readable() => {
                if !socket.read()? {
                    clear_readiness(&watcher, Interest::READABLE);
                }
                while let Some(event) = socket.next_event()? {
                    relay.handle(event);
                }
            }
            _ = watcher.writable(), if socket.has_output() => {
                if !socket.write() {
                    clear_readiness(&watcher, Interest::WRITABLE);
                }
            }
            () = wake_at(relay.gathers_until(now)) => {}
            is_open = accept_jobs(&mut jobs, relay) => {
                jobs.take_if(|_| !is_open);
            }
            _ = ticks.tick(), if relay.is_busy() => {
                let now = Instant::now();
                if now > socket.connection.last_heard() + Stream::CHECK_INTERVAL {
                    socket.stream.check_alive()?;
                }
                if relay.expire(now, Some(&socket.connection)) && jobs.is_some() {
                    return Ok(End::Silent);
                }
            }
        }
    }
}

async fn wake_at(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment.into()).await,
        None => pending().await,
    }
}

fn clear_readiness(watcher: &TcpStream, interest: Interest) {
    watcher.try_io(interest, || Err::<(), _>(ErrorKind::WouldBlock.into())).ok();
}

/// Takes all that have come, so that they are written together. Returns whether more can come.
async fn accept_jobs(jobs: &mut Option<&mut Jobs>, relay: &mut Relay) -> bool {
    let Some(jobs) = jobs else { return pending().await };
    let Some(first) = jobs.recv().await else { return false };
    std::iter::successors(Some(first), |_| jobs.try_recv().ok()).for_each(|job| relay.accept(job, Instant::now()));
    true
}

fn note_blocking(state: &UpstreamState, reason: Option<&Error>, blocked: &mut Option<GaugeShare>) {
    if reason.is_some() != blocked.is_some() {
        let (user, vhost) = (&state.config.access.user, &state.config.access.vhost);
        match reason {
            Some(error) => tracing::warn!(user, vhost, %error, "broker blocked"),
            None => tracing::info!(user, vhost, "broker unblocked"),
        }
        state.trouble.replace(reason.cloned());
        *blocked = reason.map(|_| GaugeShare::new(&state.metrics.broker_blocked, 1));
    }
}

/// Logging in is rare, so it borrows a thread and the extension's own code.
pub(super) async fn dial(
    state: &UpstreamState,
    mut rotation: Rotation,
    deadline: Instant,
) -> (Result<Socket>, Rotation) {
    let config = state.config.clone();
    let dialled = spawn_blocking(move || (Socket::open(&config, 0, &mut rotation, deadline), rotation))
        .await
        .expect("logging in does not panic");
    match &dialled.0 {
        Ok(_) => state.accepted_at.set(Some(Instant::now())),
        Err(error) if error.kind == Kind::Authentication => state.accepted_at.set(None),
        Err(_) => {}
    }
    dialled
}

pub(super) async fn hang_up(socket: Socket) {
    spawn_blocking(move || socket.close(Instant::now() + CLOSE_TIMEOUT)).await.ok();
}

fn ticks() -> Interval {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
