//! Drives a [`Relay`] over a connection, and over the next when that one ends.

use std::future::pending;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::spawn_local;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep_until};
use vorpal_bunny_client::net::{Rotation, Stream};
use vorpal_bunny_client::socket::Socket;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::dial::hang_up;
use super::reconnect::{TICK, connect};
use super::state::{ConnectionStatus, UpstreamState};
use crate::metrics::GaugeShare;
use crate::relay::{Job, Relay};

/// How often a connection with no work is looked at. That is often enough for a heartbeat of one second.
const IDLE_TICK: Duration = Duration::from_millis(250);
/// So that connections that are lost at once are not made as fast as the broker can take them.
const REDIAL_INTERVAL: Duration = Duration::from_millis(25);

type Jobs = UnboundedReceiver<Job>;

enum End {
    /// No more jobs will come, and all are answered.
    Finished,
    /// The connection is open, and new jobs would get no answer on it.
    Stalled,
}

pub async fn run(state: Rc<UpstreamState>, mut jobs: Jobs) {
    let (mut relay, mut rotation) = (Relay::new(state.metrics.clone()), Rotation::default());
    let (user, vhost) = (&state.config.access.user, &state.config.access.vhost);
    while let Some(mut socket) = connect(&state, &mut relay, &mut rotation, &mut jobs).await {
        tracing::info!(user, vhost, "broker connected");
        state.metrics.broker_connects.inc();
        state.status.replace(ConnectionStatus::Open);
        let earliest_redial = Instant::now() + REDIAL_INTERVAL;
        let served = serve(&state, &mut socket, &mut relay, Some(&mut jobs)).await;
        state.status.take();
        state.known_features.take();
        match served {
            Ok(End::Finished) => {
                tracing::info!(user, vhost, "broker connection closed");
                return hang_up(socket).await;
            }
            Ok(End::Stalled) => {
                tracing::warn!(user, vhost, "broker silent or held up by a queue: replacing the connection");
                let fresh = relay.split_off_unstarted(Instant::now());
                spawn_local(retire(state.clone(), socket, std::mem::replace(&mut relay, fresh)));
            }
            Err(error) => {
                tracing::warn!(user, vhost, %error, "broker connection lost");
                relay.connection_ended(&error, Instant::now());
                sleep_until(earliest_redial.into()).await;
            }
        }
    }
}

/// Keeps a stalled connection until all that is in flight on it has been answered or given up.
async fn retire(state: Rc<UpstreamState>, mut socket: Socket, mut relay: Relay) {
    match serve(&state, &mut socket, &mut relay, None).await {
        Ok(_) => hang_up(socket).await,
        Err(error) => {
            relay.connection_ended(&error, Instant::now());
            relay.fail_waiting(&error.with_kind(Kind::Unreachable), |_| true, Instant::now());
        }
    }
}

/// Without `jobs` it only finishes what the relay holds.
async fn serve(
    state: &UpstreamState,
    socket: &mut Socket,
    relay: &mut Relay,
    mut jobs: Option<&mut Jobs>,
) -> Result<End> {
    let watcher = TcpStream::from_std(socket.stream.watcher()?)?;
    let (mut busy_ticks, mut idle_ticks) = (ticks(TICK), ticks(IDLE_TICK));
    let (_connected, mut blocked) = (GaugeShare::new(&state.metrics.broker_connections, 1), None);
    loop {
        let now = Instant::now();
        while socket.write() && relay.send(&mut socket.connection, now) {}
        relay.answer(socket.connection.blocked(), now);
        let is_busy = relay.is_busy();
        // A retired connection says nothing about the gateway's health.
        if jobs.is_some() {
            note_blocking(state, socket.connection.blocked(), &mut blocked);
        } else if !is_busy {
            return Ok(End::Finished);
        }
        tokio::select! {
            _ = watcher.readable() => {
                if !receive(socket, relay)? {
                    clear_readiness(&watcher, Interest::READABLE);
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
            _ = if is_busy { busy_ticks.tick() } else { idle_ticks.tick() } => {
                let now = Instant::now();
                // If the gateway itself was paused, the broker's words are waiting in the socket.
                if now > socket.connection.last_heard() + Stream::CHECK_INTERVAL && !receive(socket, relay)? {
                    socket.stream.check_alive()?;
                }
                socket.connection.keep_alive(now)?;
                if relay.tick(&mut socket.connection, now) && jobs.is_some() {
                    return Ok(End::Stalled);
                }
            }
        }
    }
}

/// Reads once, and returns whether anything came.
fn receive(socket: &mut Socket, relay: &mut Relay) -> Result<bool> {
    let has_read = socket.read()?;
    while let Some(event) = socket.next_event()? {
        relay.handle(event, socket.connection.last_heard());
    }
    Ok(has_read)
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
    std::iter::successors(Some(first), |_| jobs.try_recv().ok()).for_each(|job| relay.accept(job));
    true
}

fn note_blocking(state: &UpstreamState, reason: Option<&Error>, blocked: &mut Option<GaugeShare>) {
    if reason.is_some() != blocked.is_some() {
        let (user, vhost) = (&state.config.access.user, &state.config.access.vhost);
        match reason {
            Some(error) => tracing::warn!(user, vhost, %error, "broker blocked"),
            None => tracing::info!(user, vhost, "broker unblocked"),
        }
        state.status.replace(reason.cloned().map_or(ConnectionStatus::Open, ConnectionStatus::Troubled));
        *blocked = reason.map(|_| GaugeShare::new(&state.metrics.broker_blocked, 1));
    }
}

fn ticks(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}
