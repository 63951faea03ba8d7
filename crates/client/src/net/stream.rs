//! A non-blocking TCP connection, with or without TLS.
//!
//! Dropping one closes the descriptor and sends nothing, so a forked child leaves its parent's alone.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::{getsockopt_impl, libc, sockopt_impl};
use rustls::ClientConnection;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use vorpal_bunny_proto::{Error, Result};

use super::deadline::time_left;
use super::tls;

pub const REFUSED: &str = "connection refused (is the server running, on that port?)";
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

sockopt_impl!(
    /// The start of `struct tcp_info`: state, congestion state, unanswered retransmissions, probes.
    TcpInfo, GetOnly, libc::IPPROTO_TCP, libc::TCP_INFO, [u8; 4]
);

#[derive(Debug)]
pub struct Stream {
    socket: Socket,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    /// How often a silent connection is worth checking with [`Stream::check_alive`].
    pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

    pub(super) fn connect(address: SocketAddr, tls: Option<Box<ClientConnection>>, deadline: Instant) -> Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.connect_timeout(&address.into(), time_left(deadline)).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => Error::timed_out(),
            ErrorKind::ConnectionRefused => Error::unreachable(REFUSED),
            _ => error.into(),
        })?;
        socket.set_nonblocking(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        let mut stream = Self { socket, tls };
        while stream.tls.as_ref().is_some_and(|tls| tls.is_handshaking()) {
            stream.write(&[]);
            stream.await_answer(false, deadline)?;
            stream.read_records()?;
        }
        Ok(stream)
    }

    /// Returns 0 where nothing has arrived. The end of the stream is an error.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let Some(tls) = &mut self.tls else {
                return arrived((&self.socket).read(buffer));
            };
            let length = arrived(tls.reader().read(buffer))?;
            if length > 0 || !self.read_records()? {
                return Ok(length);
            }
        }
    }

    fn read_records(&mut self) -> Result<bool> {
        let Some(tls) = &mut self.tls else { return Ok(false) };
        let length = arrived(tls.read_tls(&mut &self.socket))?;
        tls.process_new_packets().map_err(tls::explain)?;
        Ok(length > 0)
    }

    /// Returns how many bytes it took.
    ///
    /// A broken connection swallows everything. The next read reports it, after what the peer said
    /// last, which may be a confirm or the reason for closing.
    pub fn write(&mut self, parts: &[IoSlice]) -> usize {
        let mut sink = Sink(&self.socket);
        let Some(tls) = &mut self.tls else {
            return sink.write_vectored(parts).unwrap_or(0);
        };
        let mut flush = |tls: &mut ClientConnection| while tls.wants_write() && tls.write_tls(&mut sink).is_ok() {};
        flush(tls);
        let taken = tls.writer().write_vectored(parts).unwrap_or(0);
        flush(tls);
        taken
    }

    /// Whether TLS holds bytes that a further [`Stream::write`] has to push out.
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Waits until there may be something to read or, if asked, room to write. A signal ends the wait.
    pub fn wait(&self, to_write: bool, timeout: Duration) -> bool {
        let has_decrypted = self.tls.as_ref().is_some_and(|tls| !tls.wants_read() && !tls.is_handshaking());
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLOUT, to_write || self.has_unsent());
        has_decrypted || self.poll(events, timeout)
    }

    /// Like [`Stream::wait`], but fails at the deadline and on a dead connection.
    pub fn await_answer(&self, to_write: bool, deadline: Instant) -> Result<()> {
        self.persist(deadline, |timeout| self.wait(to_write, timeout))
    }

    pub fn await_room(&self, deadline: Instant) -> Result<()> {
        self.persist(deadline, |timeout| self.poll(PollFlags::POLLOUT, timeout))
    }

    fn poll(&self, events: PollFlags, timeout: Duration) -> bool {
        ppoll(&mut [PollFd::new(self.socket.as_fd(), events)], Some(timeout.into()), None).is_ok_and(|ready| ready > 0)
    }

    fn persist(&self, deadline: Instant, wait: impl Fn(Duration) -> bool) -> Result<()> {
        loop {
            let left = time_left(deadline);
            if left.is_zero() {
                return Err(Error::timed_out());
            }
            if wait(left.min(Self::CHECK_INTERVAL)) {
                return Ok(());
            }
            self.check_alive()?;
        }
    }

    /// A second handle to the socket, through which an event loop can tell when it is ready.
    pub fn watcher(&self) -> io::Result<std::net::TcpStream> {
        self.socket.try_clone().map(Into::into)
    }

    /// Fails once two retransmissions in a row have had no TCP ACK. A peer that is only slow still
    /// acknowledges or closes its window; `TCP_USER_TIMEOUT` would take the latter for dead too.
    pub fn check_alive(&self) -> Result<()> {
        match nix::sys::socket::getsockopt(&self.socket, TcpInfo) {
            Ok([_, _, retransmissions, _]) if retransmissions >= 2 => {
                Err(Error::unreachable("the connection went dead"))
            }
            _ => Ok(()),
        }
    }
}

fn arrived(read: io::Result<usize>) -> Result<usize> {
    match read {
        Ok(length @ 1..) => Ok(length),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error.into()),
        _ => Err(Error::unreachable("the server closed the connection")),
    }
}

/// Writes without SIGPIPE, and fails only when the socket is full.
struct Sink<'a>(&'a Socket);

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        match self.0.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                // Bytes are now missing, so nothing more may follow, whatever the error was.
                self.0.shutdown(std::net::Shutdown::Both).ok();
                Ok(parts.iter().map(|part| part.len()).sum())
            }
            sent => sent,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
