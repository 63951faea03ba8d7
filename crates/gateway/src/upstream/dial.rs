//! Logging in and saying goodbye. Both are rare, so they borrow a thread and the extension's own blocking code.

use std::time::Instant;

use tokio::task::spawn_blocking;
use vorpal_bunny_client::net::{CLOSE_TIMEOUT, Rotation};
use vorpal_bunny_client::socket::Socket;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::state::{CANNOT_REACH, UpstreamState};

pub async fn dial(state: &UpstreamState, mut rotation: Rotation, deadline: Instant) -> (Result<Socket>, Rotation) {
    let config = state.config.clone();
    let (dialled, rotation) =
        on_a_thread(move || (Socket::open(&config, config.heartbeat, &mut rotation, deadline), rotation)).await;
    match &dialled {
        Ok(_) => {
            state.accepted_at.set(Some(Instant::now()));
            // The broker has the last word on a token, and its clock may be behind ours.
            state.token.borrow_mut().take_if(|token| token.has_expired());
        }
        Err(error) if error.kind == Kind::Authentication => state.accepted_at.set(None),
        Err(_) => {}
    }
    (dialled.map_err(explain), rotation)
}

fn explain(error: Error) -> Error {
    match error.kind {
        Kind::Authentication => error,
        Kind::TimedOut => error.context(CANNOT_REACH),
        _ => error.with_kind(Kind::Unreachable).context(CANNOT_REACH),
    }
}

pub async fn hang_up(socket: Socket) {
    on_a_thread(move || socket.close(Instant::now() + CLOSE_TIMEOUT)).await;
}

pub async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("talking to the broker does not panic")
}
