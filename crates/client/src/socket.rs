//! Moves bytes between a [`Connection`] and the network.

use std::time::Instant;

use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::amqp::{CallChannel, Connection, Event, Method};

use crate::config::Config;
use crate::net::{Rotation, Stream};

pub struct Socket {
    pub connection: Connection,
    pub stream: Stream,
}

impl Socket {
    /// Connects to one of the hosts and logs in.
    pub fn open(config: &Config, heartbeat: u16, rotation: &mut Rotation, deadline: Instant) -> Result<Self> {
        rotation.dial(&config.access, deadline, |endpoint, deadline| {
            let stream = endpoint.connect(deadline)?;
            let mut socket = Self { stream, connection: Connection::new(config.login(), heartbeat, Instant::now()) };
            while !socket.connection.is_open() {
                socket.exchange(deadline)?;
                while socket.next_event()?.is_some() {}
            }
            Ok(socket)
        })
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
