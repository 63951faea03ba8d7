//! Accepts HTTP connections, limits them, and lets them finish at shutdown.

mod request;

use std::cell::Cell;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::io::InspectReader;
use vorpal_bunny_client::Error;
use vorpal_bunny_client::jsonrpc::Fault;

use crate::metrics::Share;
use crate::{Gateway, rpc};

const BACKLOG: u32 = 4096;
/// What one connection's buffer may grow to.
const MAX_BUFFER: usize = 128 << 10;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(100);

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Accepted connections inherit these two.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stop`, and then until the requests in flight are answered.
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
    tokio::select! { () = stop => {}, () = accept => {} }
    drop(listener);
    stopping.send_replace(());
    timeout(SHUTDOWN_TIMEOUT, stopping.closed()).await.ok();
}

async fn serve_client(
    mut stream: TcpStream,
    peer: SocketAddr,
    gateway: Rc<Gateway>,
    mut stopping: watch::Receiver<()>,
) {
    let (counted, settings) = (Share::new(&gateway.metrics.clients, 1), &gateway.settings);
    if counted.total() > settings.max_clients {
        let refusal =
            Error::unreachable(format!("the gateway has reached its --max-clients of {}", settings.max_clients));
        return turn_away(stream, &gateway, refusal.into());
    }
    // hyper's own timeout would also close a worker's idle connection, so ours runs from a request's first byte.
    let receiving_since = Cell::new(Some(Instant::now()));
    let watched = InspectReader::new(&mut stream, |_: &[u8]| {
        receiving_since.set(receiving_since.get().or_else(|| Some(Instant::now())))
    });
    let service = service_fn(|request| request::respond(&gateway, peer, request, &receiving_since));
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
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.ok();
    };
    let overdue = async {
        while receiving_since.get().is_none_or(|since| since.elapsed() < settings.request_timeout) {
            sleep_until(receiving_since.get().unwrap_or_else(Instant::now) + settings.request_timeout).await;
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
