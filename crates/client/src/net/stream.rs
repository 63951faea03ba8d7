//! A non-blocking TCP connection, with or without TLS.
//!
//! Dropping one closes the descriptor and sends nothing, so a forked child leaves its parent's alone.

use std::io::{self, ErrorKind, IoSlice, Read};
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::{getsockopt_impl, libc, sockopt_impl};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use vorpal_bunny_proto::{Error, Result};

use super::deadline::time_left;
use super::tls::Records;

pub const REFUSED: &str = "connection refused (is the server running, on that port?)";
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10)).with_retries(3);

sockopt_impl!(
    /// The start of `struct tcp_info`, up to the time since data was last sent.
    TcpInfo, GetOnly, libc::IPPROTO_TCP, libc::TCP_INFO, [u32; 12]
);

#[derive(Debug)]
pub struct Stream {
    socket: Socket,
    tls: Option<Box<Records>>,
}

impl Stream {
    /// How often a silent connection is worth checking with [`Stream::check_alive`].
    pub const CHECK_INTERVAL: Duration = Duration::from_millis(50);

    pub(super) fn connect(address: SocketAddr, tls: Option<Box<Records>>, deadline: Instant) -> Result<Self> {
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
        while let Some(tls) = &mut stream.tls {
            // A failed handshake has an alert to send, from which the server logs why.
            let is_complete = tls.shake_hands();
            tls.transmit(|records| send(&stream.socket, records));
            if is_complete? {
                break;
            }
            stream.await_answer(false, deadline)?;
            stream.read_records()?;
        }
        Ok(stream)
    }

    /// Returns 0 where nothing has arrived. The end of the stream is an error.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let Some(tls) = &mut self.tls else { return receive(&self.socket, buffer) };
            let length = tls.decrypt(buffer)?;
            if length > 0 || !self.read_records()? {
                return Ok(length);
            }
        }
    }

    fn read_records(&mut self) -> Result<bool> {
        let Some(tls) = &mut self.tls else { return Ok(false) };
        Ok(tls.receive(|buffer| receive(&self.socket, buffer))? > 0)
    }

    /// Returns how many bytes it took.
    ///
    /// A broken connection swallows everything. The next read reports it, after what the peer said
    /// last, which may be a confirm or the reason for closing.
    pub fn write(&mut self, parts: &[IoSlice]) -> usize {
        let Some(tls) = &mut self.tls else { return send(&self.socket, parts) };
        tls.transmit(|records| send(&self.socket, records));
        let taken = tls.encrypt(parts).unwrap_or_else(|_| swallow(&self.socket, parts));
        tls.transmit(|records| send(&self.socket, records));
        taken
    }

    /// Whether TLS holds bytes that a further [`Stream::write`] has to push out.
    pub fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.unsent().is_empty())
    }

    /// Waits until there may be something to read or, if asked, room to write. A signal ends the wait.
    pub fn wait(&self, to_write: bool, timeout: Duration) -> bool {
        let has_unread = self.tls.as_ref().is_some_and(|tls| tls.has_unread());
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLOUT, to_write || self.has_unsent());
        has_unread || self.poll(events, timeout)
    }

    /// Waits until there may be something to read on one of them. A signal ends the wait.
    pub fn wait_for_any(streams: &[&Self], timeout: Duration) {
        let mut watched: Vec<_> =
            streams.iter().map(|stream| PollFd::new(stream.socket.as_fd(), PollFlags::POLLIN)).collect();
        if !streams.iter().any(|stream| stream.tls.as_ref().is_some_and(|tls| tls.has_unread())) {
            ppoll(&mut watched, Some(timeout.into()), None).ok();
        }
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

    /// Fails once three retransmissions in a row have had no TCP ACK. A peer that is only slow still
    /// acknowledges or closes its window; `TCP_USER_TIMEOUT` would take the latter for dead too.
    pub fn check_alive(&self) -> Result<()> {
        let Ok([counts, _, timeout_us, .., silent_ms]) = nix::sys::socket::getsockopt(&self.socket, TcpInfo) else {
            return Ok(());
        };
        // The kernel counts a retransmission as it sends it, and doubles its timeout. So the third is unanswered only
        // once an eighth of that timeout has passed, which is what any other segment gets.
        match counts.to_ne_bytes() {
            [_, _, 3, _] if silent_ms < timeout_us / 8000 => Ok(()),
            [_, _, 3..=u8::MAX, _] => Err(Error::unreachable("the connection went dead")),
            _ => Ok(()),
        }
    }
}

fn receive(mut socket: &Socket, buffer: &mut [u8]) -> Result<usize> {
    match socket.read(buffer) {
        Ok(0) => Err(Error::unreachable("the server closed the connection")),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        read => Ok(read?),
    }
}

/// Writes without SIGPIPE, and returns how many bytes are dealt with.
fn send(socket: &Socket, parts: &[IoSlice]) -> usize {
    match socket.send_vectored_with_flags(parts, libc::MSG_NOSIGNAL) {
        Ok(length) => length,
        Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
        Err(_) => swallow(socket, parts),
    }
}

/// After a failed write bytes are missing, so nothing more may follow, whatever the error was.
fn swallow(socket: &Socket, parts: &[IoSlice]) -> usize {
    socket.shutdown(Shutdown::Both).ok();
    parts.iter().map(|part| part.len()).sum()
}
