//! Gets a connection, and answers the jobs that come while there is none.

use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use vorpal_bunny_client::net::Rotation;
use vorpal_bunny_client::socket::Socket;
use vorpal_bunny_proto::backoff::Backoff;
use vorpal_bunny_proto::{Error, Kind};

use super::dial::dial;
use super::state::{CANNOT_REACH, ConnectionStatus, UpstreamState};
use crate::relay::{Job, Relay};

/// How often deadlines are looked at while there is work.
pub const TICK: Duration = Duration::from_millis(10);
/// Between attempts that nobody waits for. A caller's job starts the next attempt at once.
const PAUSES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
const SHORTEST_DIAL: Duration = Duration::from_secs(1);
const LONGEST_DIAL: Duration = Duration::from_secs(5);
const IDLE_DIAL: Duration = Duration::from_millis(2500);

/// Keeps trying. Gives none once no more jobs can come.
pub async fn connect(
    state: &UpstreamState,
    relay: &mut Relay,
    rotation: &mut Rotation,
    jobs: &mut UnboundedReceiver<Job>,
) -> Option<Socket> {
    let (mut last_error, mut pauses) = (None::<Error>, PAUSES);
    // Since when every attempt has timed out.
    let mut silent_since = None;
    loop {
        let started = Instant::now();
        let allowed = dial_time(relay, silent_since.is_some(), started);
        let mut attempt = std::pin::pin!(dial(state, *rotation, started + allowed));
        let dialled;
        (dialled, *rotation) = loop {
            tokio::select! {
                biased;
                outcome = &mut attempt => break outcome,
                job = jobs.recv() => relay.accept(job?),
                () = sleep(TICK), if relay.is_busy() => {}
            }
            let now = Instant::now();
            relay.expire(&Error::timed_out().context(CANNOT_REACH), now);
            // A caller that would wait no longer than the broker has already been silent is told at once, so that
            // a dead broker does not fill a pool of workers. A more patient one may yet get through.
            if let Some((error, since)) = last_error.as_ref().zip(silent_since) {
                relay.fail_waiting(
                    &error.clone().with_kind(Kind::Unreachable),
                    |limit| since + limit.length <= now,
                    now,
                );
            }
        };
        let error = match dialled {
            Ok(socket) => return Some(socket),
            Err(error) => error,
        };
        if last_error.is_none_or(|last| last.kind != error.kind) {
            tracing::warn!(user = state.config.access.user, vhost = state.config.access.vhost, %error, "broker not connected");
        }
        let is_refused = error.kind == Kind::Authentication;
        state.status.replace(if is_refused {
            ConnectionStatus::Refused
        } else {
            ConnectionStatus::Troubled(error.clone())
        });
        silent_since = (error.kind == Kind::TimedOut).then(|| silent_since.unwrap_or(started));
        if silent_since.is_none() {
            relay.fail_waiting(&error, |_| true, Instant::now());
            // A refused password is tried again only on request.
            if let Ok(job) = timeout(if is_refused { Duration::MAX } else { pauses.next_pause() }, jobs.recv()).await {
                relay.accept(job?);
            }
        }
        last_error = Some(error);
    }
}

/// The hosts share an attempt's time, so the first attempt is short enough to reach them all for the most impatient
/// caller. If that times out the broker may only be slow, and the next gets the time of the most patient.
fn dial_time(relay: &Relay, has_timed_out: bool, now: Instant) -> Duration {
    let left = relay.limits().map(|limit| limit.deadline().saturating_duration_since(now));
    match has_timed_out {
        false => left.min().map_or(IDLE_DIAL, |left| left.clamp(SHORTEST_DIAL, LONGEST_DIAL)),
        true => left.max().map_or(IDLE_DIAL, |left| left.clamp(IDLE_DIAL, 2 * LONGEST_DIAL)),
    }
}
