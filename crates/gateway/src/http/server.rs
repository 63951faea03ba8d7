//! Accepts HTTP connections, limits them, and lets them finish at shutdown.

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::{self, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use listenfd::ListenFd;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::io::InspectReader;
use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::jsonrpc::Fault;

use super::request;
use crate::gateway::Gateway;
use crate::metrics::GaugeShare;
use crate::rpc;

const BACKLOG: i32 = 4096;
/// What one connection's buffer may grow to.
const MAX_BUFFER: usize = 128 << 10;
const LULL_TIMEOUT: Duration = Duration::from_secs(20);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// At shutdown, what a new client is given to open its session. Until it has one, it does not try again.
const OPENING_TIME: Duration = Duration::from_millis(250);
/// `system.describe` and `open`.
const OPENING_REQUESTS: u64 = 2;
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(100);

/// A socket from systemd stays open through a restart, so that no client is refused meanwhile.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = ListenFd::from_env().take_tcp_listener(0)?.map_or_else(|| net::TcpListener::bind(address), Ok)?;
    let socket = SockRef::from(&listener);
    socket.listen(BACKLOG)?;
    socket.set_nonblocking(true)?;
    // Accepted connections inherit these two.
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    TcpListener::from_std(listener)
}

/// Serves until the first lull after `stop`, and then until the requests in flight are answered.
pub async fn serve(listener: TcpListener, gateway: &Rc<Gateway>, stop: impl Future<Output = ()>) {
    let stopping = watch::Sender::new(());
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    _ = spawn_local(serve_client(stream, peer, gateway.clone(), stopping.subscribe()))
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_ERROR_PAUSE).await;
                }
            }
        }
    };
    let lull = async {
        stop.await;
        timeout(LULL_TIMEOUT, gateway.workload.lull()).await.ok();
    };
    tokio::select! { () = lull => {}, () = accept => {} }
    drop(listener);
    gateway.workload.is_closing.set(true);
    stopping.send_replace(());
    timeout(DRAIN_TIMEOUT, stopping.closed()).await.ok();
}

async fn serve_client(
    mut stream: TcpStream,
    peer: SocketAddr,
    gateway: Rc<Gateway>,
    mut stopping: watch::Receiver<()>,
) {
    let (counted, settings) = (GaugeShare::new(&gateway.metrics.clients, 1), &gateway.settings);
    if counted.total() > settings.max_clients {
        let refusal =
            Error::unreachable(format!("the gateway has reached its --max-clients of {}", settings.max_clients));
        return turn_away(stream, &gateway, refusal.into());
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
        request::respond(&gateway, peer, request, &receiving)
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
    turn_away(stream, &gateway, Fault::with_cause(408, Error::unreachable(complaint)));
}

/// Answers where hyper has no request to answer.
fn turn_away(stream: TcpStream, gateway: &Gateway, fault: Fault) {
    let status = hyper::StatusCode::from_u16(fault.code).unwrap_or_default();
    let body = rpc::encode_reply(gateway, None, Err(fault));
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    );
    stream.into_std().and_then(|mut stream| stream.write(response.as_bytes())).ok();
}
