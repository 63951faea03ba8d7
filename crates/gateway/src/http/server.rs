//! Accepts HTTP connections, limits them, and lets them finish at shutdown.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::io::InspectReader;
use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::jsonrpc::Fault;

use super::listeners::{ClientStream, Listener};
use super::{probes, request};
use crate::gateway::Gateway;
use crate::metrics::GaugeShare;
use crate::rpc;

const MAX_PROBE_CLIENTS: usize = 256;
/// What one connection's buffer may grow to.
const MAX_BUFFER: usize = 128 << 10;
const LULL_TIMEOUT: Duration = Duration::from_secs(20);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of that a request gets for its reply. Every other worker is waiting for the next gateway meanwhile.
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);
/// At shutdown, what a new client is given to open its session. Until it has one, it does not try again.
const OPENING_TIME: Duration = Duration::from_millis(250);
/// `system.describe` and `open`.
const OPENING_REQUESTS: u64 = 2;
const TURN_AWAY_TIMEOUT: Duration = Duration::from_millis(100);
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(100);

/// Serves until the first lull after `stop`, and then until the requests in flight are answered.
pub async fn serve(listeners: Vec<Listener>, gateway: &Rc<Gateway>, stop: impl Future<Output = ()>) {
    let (stopping, mut accepting) = (watch::Sender::new(()), JoinSet::new());
    for listener in listeners {
        accepting.spawn_local(accept_clients(listener, gateway.clone(), stopping.clone()));
    }
    stop.await;
    timeout(LULL_TIMEOUT, gateway.workload.lull()).await.ok();
    // Nothing may be awaited between the lull and this, or a batch could begin that the gateway will not see out.
    gateway.workload.is_closing.set(true);
    accepting.shutdown().await;
    stopping.send_replace(());
    if timeout(REPLY_TIMEOUT, stopping.closed()).await.is_err() {
        gateway.upstreams.end_requests(&Error::unreachable("the gateway is stopping"));
        timeout(DRAIN_TIMEOUT - REPLY_TIMEOUT, stopping.closed()).await.ok();
    }
}

async fn accept_clients(listener: Listener, gateway: Rc<Gateway>, stopping: watch::Sender<()>) {
    let places = Arc::new(Semaphore::new(MAX_PROBE_CLIENTS));
    loop {
        match listener.accept().await {
            Ok((stream, is_local)) if listener.serves_rpc => {
                spawn_local(serve_client(stream, is_local, gateway.clone(), stopping.subscribe()));
            }
            Ok((stream, _)) => {
                let place = places.clone().acquire_owned().await.expect("the semaphore is never closed");
                spawn_local(serve_probes(stream, gateway.clone(), place));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_ERROR_PAUSE).await;
            }
        }
    }
}

/// These connections have places of their own, so that a gateway that is full of clients can still be watched.
async fn serve_probes(stream: ClientStream, gateway: Rc<Gateway>, _place: OwnedSemaphorePermit) {
    let service = service_fn(async |request: Request<Incoming>| {
        Ok::<_, Infallible>(probes::respond(&gateway, request.uri().path()).await)
    });
    let mut http = http1::Builder::new();
    http.max_buf_size(MAX_BUFFER).timer(TokioTimer::new()).header_read_timeout(gateway.settings.request_timeout);
    http.serve_connection(TokioIo::new(stream), service).await.ok();
}

async fn serve_client(
    mut stream: ClientStream,
    is_local: bool,
    gateway: Rc<Gateway>,
    mut stopping: watch::Receiver<()>,
) {
    let (counted, settings) = (GaugeShare::new(&gateway.metrics.clients, 1), &gateway.settings);
    if counted.total() > settings.max_clients {
        let refusal =
            Error::unreachable(format!("the gateway has reached its --max-clients of {}", settings.max_clients));
        return turn_away(stream, &gateway, refusal.into()).await;
    }
    // hyper's own timeout would also close a worker's idle connection, so ours runs from a request's first byte.
    let receiving = RefCell::new(Some(gateway.workload.begin()));
    let receiving_since = || receiving.borrow().as_ref().map(|work| work.since);
    let watched = InspectReader::new(&mut stream, |_: &[u8]| {
        receiving.borrow_mut().get_or_insert_with(|| gateway.workload.begin());
    });
    let (requests, opening_until) = (watch::Sender::new(0), Instant::now() + OPENING_TIME);
    let service = service_fn(|request| {
        requests.send_modify(|count| *count += 1);
        request::respond(&gateway, is_local, request, &receiving)
    });
    let must_go = async {
        stopping.changed().await.ok();
        timeout_at(opening_until, requests.subscribe().wait_for(|count| *count >= OPENING_REQUESTS)).await.ok();
    };
    let connection = http1::Builder::new()
        .max_buf_size(MAX_BUFFER)
        .auto_date_header(false)
        .half_close(true)
        .serve_connection(TokioIo::new(watched), service);
    let finished = async {
        let mut connection = std::pin::pin!(connection);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = must_go => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    };
    let overdue = async {
        while receiving_since().is_none_or(|since| since.elapsed() < settings.request_timeout) {
            sleep_until(receiving_since().unwrap_or_else(Instant::now) + settings.request_timeout).await;
        }
    };
    tokio::select! { biased; () = finished => return, () = overdue => {} }
    let complaint = format!(
        "the request was not finished within the gateway's --request-timeout of {:?}",
        settings.request_timeout
    );
    turn_away(stream, &gateway, Fault::with_cause(408, Error::unreachable(complaint))).await;
}

/// Answers where hyper has no request to answer.
async fn turn_away(mut stream: ClientStream, gateway: &Gateway, fault: Fault) {
    let status = hyper::StatusCode::from_u16(fault.code).unwrap_or_default();
    let body = rpc::encode_reply(gateway, None, Err(fault));
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    );
    timeout(TURN_AWAY_TIMEOUT, stream.write_all(response.as_bytes())).await.ok();
}
