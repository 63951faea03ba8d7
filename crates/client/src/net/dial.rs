//! Finds a host that answers, within a deadline.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Kind, Result};

use super::deadline::time_left;
use super::environment::reading_environment;
use super::listener::{Listener, is_this_machine};
use super::stream::{self, Stream};
use super::threads::spawn_without_signals;
use super::tls;
use crate::config::{AMQP_PORT, Access, Host};

const LOCALHOST: &str = "localhost";

/// One address of one host.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub host: Host,
    address: SocketAddr,
    tls: Option<tls::Connector>,
    /// The port is our guess, and on this machine, where any user may have taken it.
    needs_trusted_owner: bool,
    connection_timeout: Option<Duration>,
}

impl Endpoint {
    pub fn connect(&self, deadline: Instant) -> Result<Stream> {
        let deadline = self.connection_timeout.map_or(deadline, |timeout| deadline.min(Instant::now() + timeout));
        let tls = self.tls.as_ref().map(|connector| connector.start(&self.host).map(Box::new)).transpose()?;
        if !self.needs_trusted_owner {
            return Stream::connect(self.address, tls, deadline);
        }
        // A listener that was there before the connection was made, and is there after, is the one that got it.
        let before = self.trusted_listener();
        let stream = Stream::connect(self.address, tls, deadline)?;
        match (before?, self.trusted_listener()?) {
            (Some(before), Some(after)) if before == after => Ok(stream),
            _ => Err(self.distrust("it cannot be seen who took the connection")),
        }
    }

    fn trusted_listener(&self) -> Result<Option<Listener>> {
        match Listener::at(self.address) {
            Ok(Some(listener)) if !listener.is_trusted() => Err(self.distrust(&format!(
                "it belongs to {}, who is neither root, a system account nor this process's user",
                listener.owner()
            ))),
            Ok(listener) => Ok(listener),
            Err(error) => Err(self.distrust(&format!("the kernel does not say whose it is ({error})"))),
        }
    }

    fn distrust(&self, why: &str) -> Error {
        let (host, scheme) = (&self.host, if self.host.port == AMQP_PORT { "amqp" } else { "http" });
        Error::unreachable(format!(
            "port {} was sent no password, as {why}: to trust it, use {scheme}://{host}",
            host.port
        ))
    }

    /// Why the port's owner is not trusted, if so.
    pub fn objection(&self) -> Option<Error> {
        self.needs_trusted_owner.then(|| self.trusted_listener().err()).flatten()
    }

    pub fn on_port(&self, port: u16) -> Self {
        let host = Host { port, ..self.host.clone() };
        let mut address = self.address;
        address.set_port(port);
        Self { host, address, ..self.clone() }
    }

    pub fn is_on_this_machine(&self) -> bool {
        is_this_machine(self.address.ip())
    }

    /// Fails where the host's name has moved on, so that the caller starts afresh.
    pub fn reconnect(&self, deadline: Instant) -> Result<Stream> {
        if !resolve(&self.host, deadline)?.contains(&self.address) {
            return Err(Error::unreachable(format!("{} has a new address", self.host.name)));
        }
        self.connect(deadline)
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }
}

/// Which host to try first: a random one, so that workers spread out, and later the one after the
/// last that answered, since a new connection means that the last one failed.
#[derive(Clone, Copy, Debug)]
pub struct Rotation(usize);

impl Default for Rotation {
    fn default() -> Self {
        Self(getrandom::u32().unwrap_or(0) as usize / 2)
    }
}

impl Rotation {
    /// Runs `open` on each address of each host, with a share of the time, until one succeeds.
    pub fn dial<T>(
        &mut self,
        access: &Access,
        deadline: Instant,
        mut open: impl FnMut(Endpoint, Instant) -> Result<T>,
    ) -> Result<T> {
        let tls = access.tls.as_deref().map(tls::Connector::load).transpose()?;
        let count = access.hosts.len();
        first_success(0..count, deadline, |_, deadline| {
            self.0 = (self.0 + 1) % count;
            let host = &access.hosts[self.0];
            let addresses =
                resolve(host, deadline).map_err(|error| error.context(format_args!("cannot resolve {}", host.name)))?;
            first_success(addresses.into_iter(), deadline, |address, share| {
                // Its two addresses are one machine, so the second is no way around a slow first.
                let deadline = if host.name == LOCALHOST { deadline } else { share };
                let endpoint = Endpoint {
                    host: host.clone(),
                    address,
                    tls: tls.clone(),
                    needs_trusted_owner: access.is_port_guessed && is_this_machine(address.ip()),
                    connection_timeout: access.connection_timeout,
                };
                open(endpoint, deadline)
            })
            .map_err(|error| error.context(format_args!("cannot connect to {host}")))
        })
    }
}

/// Refuses certificate and key files that no connection could use.
pub fn check_tls_files(access: &Access) -> Result<()> {
    access.tls.iter().try_for_each(|tls| tls::Connector::load(tls).map(drop))
}

fn first_success<C, T>(
    candidates: impl ExactSizeIterator<Item = C>,
    deadline: Instant,
    mut attempt: impl FnMut(C, Instant) -> Result<T>,
) -> Result<T> {
    let (count, mut kind, mut messages) = (candidates.len(), Kind::Unreachable, Vec::new());
    for (tried, candidate) in candidates.enumerate() {
        match attempt(candidate, Instant::now() + time_left(deadline) / (count - tried) as u32) {
            Err(error) if matches!(error.kind, Kind::Unreachable | Kind::TimedOut) => {
                if error.kind == Kind::TimedOut {
                    kind = Kind::TimedOut;
                }
                if !messages.contains(&error.message) {
                    messages.push(error.message);
                }
            }
            answer => return answer,
        }
    }
    // Where one address of a host had more to say, that its others refuse would only mislead.
    if messages.len() > 1 {
        messages.retain(|message| message != stream::REFUSED);
    }
    Err(Error::new(kind, messages.join("; ")))
}

fn resolve(host: &Host, deadline: Instant) -> Result<Vec<SocketAddr>> {
    if let Ok(address) = host.name.parse::<IpAddr>() {
        return Ok(vec![(address, host.port).into()]);
    }
    if host.name == LOCALHOST {
        return Ok(vec![(Ipv4Addr::LOCALHOST, host.port).into(), (Ipv6Addr::LOCALHOST, host.port).into()]);
    }
    // The system's resolver takes no deadline, so it runs on a thread that can be left behind.
    let (sender, receiver) = mpsc::channel();
    let target = (host.name.clone(), host.port);
    spawn_without_signals("vorpal-resolve", move || {
        let _turn = reading_environment();
        sender.send(target.to_socket_addrs()).ok();
    })?;
    Ok(receiver.recv_timeout(time_left(deadline)).map_err(|_| Error::timed_out())??.collect())
}
