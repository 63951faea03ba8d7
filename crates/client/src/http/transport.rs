//! Runs ureq over our own [`Stream`], which gives it the call's deadline, our TLS and dead-peer
//! detection, and one write for head and body.

use std::io::IoSlice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use ureq::Agent;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport};
use vorpal_bunny_proto::{Error, Result};

use crate::net::{Endpoint, Stream};

pub const SPEAKS_AMQP: &str = "this port speaks AMQP, not JSON-RPC";
const INPUT_BUFFER: usize = 8192;
const OUTPUT_BUFFER: usize = 65_536;
/// Output up to this size waits for what follows it.
const JOIN_LIMIT: usize = 8192;

/// The request in progress, as its caller and the transport both see it.
#[derive(Debug)]
pub struct Exchange {
    pub deadline: Instant,
    pub was_sent: bool,
    pub failure: Option<Error>,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub endpoint: Arc<Endpoint>,
    pub exchange: Arc<Mutex<Exchange>>,
}

impl Line {
    pub fn new(endpoint: Endpoint) -> Self {
        let exchange = Exchange { deadline: Instant::now(), was_sent: false, failure: None };
        Self { endpoint: endpoint.into(), exchange: Arc::new(exchange.into()) }
    }

    /// An agent whose first request uses `connected`.
    pub fn agent(&self, connected: Stream) -> Agent {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_age(Duration::MAX)
            .max_response_header_size(INPUT_BUFFER)
            .user_agent("")
            .accept("application/json");
        Agent::with_parts(
            config.build(),
            Dialer { line: self.clone(), connected: Some(connected).into() },
            AlreadyResolved,
        )
    }

    /// Runs `step` with the deadline, and keeps its error for the caller.
    fn run<T>(&self, step: impl FnOnce(Instant) -> Result<T>) -> std::result::Result<T, ureq::Error> {
        let deadline = self.exchange.lock().deadline;
        step(deadline).map_err(|error| {
            self.exchange.lock().failure = Some(error);
            ureq::Error::ConnectionFailed
        })
    }
}

#[derive(Debug)]
struct AlreadyResolved;

impl Resolver for AlreadyResolved {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct Dialer {
    line: Line,
    connected: Mutex<Option<Stream>>,
}

impl Connector for Dialer {
    type Out = Connection;

    fn connect(&self, _: &ConnectionDetails, _: Option<()>) -> std::result::Result<Option<Connection>, ureq::Error> {
        let connected = self.connected.lock().take();
        let stream = self.line.run(|deadline| connected.map_or_else(|| self.line.endpoint.reconnect(deadline), Ok))?;
        let buffers = LazyBuffers::new(INPUT_BUFFER, OUTPUT_BUFFER);
        Ok(Some(Connection { line: self.line.clone(), stream, buffers, held: Vec::new(), has_just_read: false }))
    }
}

#[derive(Debug)]
struct Connection {
    line: Line,
    stream: Stream,
    buffers: LazyBuffers,
    held: Vec<u8>,
    has_just_read: bool,
}

impl Connection {
    /// Writes what is held, then `amount` bytes of the output buffer.
    fn flush(&mut self, amount: usize) -> std::result::Result<(), ureq::Error> {
        let mut parts = &mut [IoSlice::new(&self.held), IoSlice::new(&self.buffers.output()[..amount])][..];
        self.line.exchange.lock().was_sent = true;
        self.line.run(|deadline| {
            loop {
                let taken = self.stream.write(parts);
                IoSlice::advance_slices(&mut parts, taken);
                if parts.is_empty() && !self.stream.has_unsent() {
                    return Ok(());
                }
                self.stream.await_room(deadline)?;
            }
        })?;
        self.held.clear();
        Ok(())
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> std::result::Result<(), ureq::Error> {
        if self.held.len() + amount > JOIN_LIMIT {
            return self.flush(amount);
        }
        self.held.extend_from_slice(&self.buffers.output()[..amount]);
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> std::result::Result<bool, ureq::Error> {
        if !self.held.is_empty() {
            self.flush(0)?;
        }
        self.has_just_read = true;
        self.line.run(|deadline| {
            self.stream.await_answer(false, deadline)?;
            let length = self.stream.read(self.buffers.input_append_buf())?;
            self.buffers.input_appended(length);
            if self.buffers.input().starts_with(b"AMQP") {
                let host = &self.line.endpoint.host;
                let scheme = if self.line.endpoint.is_secure() { "amqps" } else { "amqp" };
                return Err(Error::unreachable(format!("{SPEAKS_AMQP}: use {scheme}://{host}")));
            }
            Ok(true)
        })
    }

    /// ureq asks before and after each request. Only before is it worth a system call.
    fn is_open(&mut self) -> bool {
        std::mem::take(&mut self.has_just_read) || self.stream.read(&mut [0]) == Ok(0)
    }

    fn is_tls(&self) -> bool {
        self.line.endpoint.is_secure()
    }
}
