//! Moves bytes between a [`Connection`] and the network.

use std::io::IoSlice;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{CallChannel, Connection, Event, Method, wrong_protocol};
use vorpal_bunny_proto::{Error, Kind, Result};

use crate::config::{AMQP_PORT, AMQPS_PORT, Config, Password};
use crate::net::{Endpoint, Rotation, Stream, time_left};

/// A broker answers our greeting at once. A port that is silent for this long may be a web server's.
const GREETING_PATIENCE: Duration = Duration::from_millis(500);
/// With more than this, a login may not fit the 4,096 bytes that every broker takes.
const LONG_PASSWORD: usize = 3500;

pub struct Socket {
    pub connection: Connection,
    pub stream: Stream,
    password: Password,
}

impl Socket {
    /// Connects to one of the hosts and logs in.
    pub fn open(config: &Config, heartbeat: u16, rotation: &mut Rotation, deadline: Instant) -> Result<Self> {
        rotation
            .dial(&config.access, deadline, |endpoint, deadline| Self::open_at(&endpoint, config, heartbeat, deadline))
    }

    pub fn open_at(endpoint: &Endpoint, config: &Config, heartbeat: u16, deadline: Instant) -> Result<Self> {
        let password = Password::current(&config.access)?;
        let stream = endpoint.connect(deadline)?;
        let connection = Connection::new(config.login(&password.secret), heartbeat, Instant::now());
        let mut socket = Self { connection, stream, password };
        socket.write();
        if !matches!(endpoint.host.port, AMQP_PORT | AMQPS_PORT)
            && socket.stream.await_answer(false, deadline.min(Instant::now() + GREETING_PATIENCE)).is_err()
            && let Some(error) = answers_as_web_server(endpoint, deadline)
        {
            return Err(error);
        }
        socket.exchange(deadline)?;
        while socket.next_event()?.is_some() {}
        socket.log_in(deadline).map_err(|error| socket.explain_failed_login(error))?;
        Ok(socket)
    }

    fn log_in(&mut self, deadline: Instant) -> Result<()> {
        while !self.connection.is_open() {
            self.exchange(deadline)?;
            while self.next_event()?.is_some() {}
        }
        Ok(())
    }

    /// The broker hangs up without a word on a login that is too long.
    fn explain_failed_login(&self, error: Error) -> Error {
        match self.password.secret.0.len() {
            length @ LONG_PASSWORD.. if error.kind != Kind::Authentication => error.context(format_args!(
                "a password of {length} bytes may be too long for the broker, whose initial_frame_max is 8192 since RabbitMQ 4.1, and 4096 before"
            )),
            _ => error,
        }
    }

    /// Passes on a changed `password_file` with the next write. It is cheap enough to call before each message.
    pub fn renew_secret(&mut self) {
        if self.password.refresh() {
            self.connection.update_secret(&self.password.secret.0);
        }
    }

    /// Writes what the socket will take. Returns whether that was everything.
    pub fn write(&mut self) -> bool {
        while self.has_output() && self.connection.transmit(|parts| self.stream.write(parts)) > 0 {}
        !self.has_output()
    }

    pub fn has_output(&self) -> bool {
        self.connection.has_output() || self.stream.has_unsent()
    }

    /// Reads once without waiting. Returns whether anything came.
    pub fn read(&mut self) -> Result<bool> {
        Ok(self.connection.receive(Instant::now(), |buffer| self.stream.read(buffer))? > 0)
    }

    pub fn next_event(&mut self) -> Result<Option<Event>> {
        // The broker waits for our answer to its close.
        self.connection.next_event().inspect_err(|_| _ = self.write())
    }

    /// Writes, waits until the socket is ready, and reads.
    pub fn exchange(&mut self, deadline: Instant) -> Result<()> {
        let is_written = self.write();
        self.stream.await_answer(!is_written, deadline)?;
        self.read().map(drop)
    }

    /// Makes one request. Events of other channels go to `other`. The outer error ends the connection.
    pub fn call(
        &mut self,
        caller: &mut CallChannel,
        method: &Method,
        deadline: Instant,
        mut other: impl FnMut(Event),
    ) -> Result<Result<Event>> {
        caller.send(&mut self.connection, method);
        loop {
            while let Some(event) = self.next_event()? {
                if event.channel != caller.number() {
                    other(event);
                } else if let Some(outcome) = caller.handle(event) {
                    self.write();
                    return Ok(outcome);
                }
            }
            self.exchange(deadline)?;
        }
    }

    /// Says goodbye, and waits until the deadline at most to hear that all before it was read.
    pub fn close(mut self, deadline: Instant) {
        self.connection.close();
        let mut step = || {
            while self.next_event()?.is_some() {}
            self.exchange(deadline)
        };
        while step().is_ok() {}
    }
}

/// RabbitMQ's management port waits for the end of a line, which AMQP's greeting lacks. So it is asked in HTTP, on a
/// connection of its own, in case the first is to a broker that is only slow.
fn answers_as_web_server(endpoint: &Endpoint, deadline: Instant) -> Option<Error> {
    let deadline = Instant::now() + GREETING_PATIENCE.min(time_left(deadline) / 4);
    let mut stream = endpoint.connect(deadline).ok()?;
    stream.write(&[IoSlice::new(b"HEAD / HTTP/1.0\r\n\r\n")]);
    let mut answer = [0; 4];
    while stream.read(&mut answer).ok()? == 0 {
        stream.await_answer(false, deadline).ok()?;
    }
    wrong_protocol(&answer).filter(|_| answer == *b"HTTP")
}
