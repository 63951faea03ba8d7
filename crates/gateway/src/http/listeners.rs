//! The sockets that the gateway listens on: its own, or those that systemd passes.

use std::io;
use std::net::{self, SocketAddr};

use listenfd::ListenFd;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio_util::either::Either;

use crate::provenance::is_loopback;
use crate::settings::Settings;

const BACKLOG: i32 = 4096;
/// A socket that systemd passes under this `FileDescriptorName=` takes the place of `--metrics-listen`.
const METRICS_NAME: &str = "metrics";

pub type ClientStream = Either<TcpStream, UnixStream>;

pub struct Listener {
    socket: Either<TcpListener, UnixListener>,
    /// Otherwise it serves the probes alone.
    pub serves_rpc: bool,
}

impl Listener {
    /// Also says whether the peer is on this machine.
    pub async fn accept(&self) -> io::Result<(ClientStream, bool)> {
        match &self.socket {
            Either::Left(tcp) => {
                tcp.accept().await.map(|(stream, peer)| (Either::Left(stream), is_loopback(peer.ip())))
            }
            Either::Right(unix) => unix.accept().await.map(|(stream, _)| (Either::Right(stream), true)),
        }
    }

    pub fn address(&self) -> io::Result<String> {
        match &self.socket {
            Either::Left(tcp) => tcp.local_addr().map(|address| address.to_string()),
            Either::Right(unix) => unix.local_addr().map(|address| format!("{address:?}")),
        }
    }

    fn tcp(listener: net::TcpListener, serves_rpc: bool) -> io::Result<Self> {
        let socket = SockRef::from(&listener);
        socket.listen(BACKLOG)?;
        socket.set_nonblocking(true)?;
        // Accepted connections inherit these two.
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        Ok(Self { socket: Either::Left(TcpListener::from_std(listener)?), serves_rpc })
    }

    fn passed(sockets: &mut ListenFd, index: usize, serves_rpc: bool) -> io::Result<Self> {
        if let Ok(Some(listener)) = sockets.take_tcp_listener(index) {
            return Self::tcp(listener, serves_rpc);
        }
        let listener = sockets.take_unix_listener(index)?.ok_or(io::ErrorKind::NotFound)?;
        listener.set_nonblocking(true)?;
        Ok(Self { socket: Either::Right(UnixListener::from_std(listener)?), serves_rpc })
    }
}

/// A socket from systemd stays open through a restart, so that no client is refused meanwhile.
pub fn listen(settings: &Settings) -> Result<Vec<Listener>, String> {
    let names = std::env::var("LISTEN_FDNAMES").unwrap_or_default();
    let (mut sockets, mut listeners) = (ListenFd::from_env(), Vec::new());
    for index in 0..sockets.len() {
        let listener = Listener::passed(&mut sockets, index, names.split(':').nth(index) != Some(METRICS_NAME));
        let complain = |error| format!("socket {} from systemd is no ListenStream= socket: {error}", index + 1);
        listeners.push(listener.map_err(complain)?);
    }
    for (address, serves_rpc) in [(Some(settings.listen), true), (settings.metrics_listen, false)] {
        let bind = |address: SocketAddr| {
            let listener = net::TcpListener::bind(address).and_then(|listener| Listener::tcp(listener, serves_rpc));
            listener.map_err(|error| format!("cannot listen on {address}: {error}"))
        };
        if !listeners.iter().any(|listener| listener.serves_rpc == serves_rpc) {
            listeners.extend(address.map(bind).transpose()?);
        }
    }
    Ok(listeners)
}
