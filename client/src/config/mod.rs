//! Where the broker is and how to log in, from a constructor's arguments.

mod address;
mod options;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use self::address::Address;
use self::options::Options;
use crate::wire::check_short;
use crate::{Error, Result};

pub const AMQP_PORT: u16 = 5672;
const AMQPS_PORT: u16 = 5671;
pub const GATEWAY_PORT: u16 = 15670;
pub const RPC_PREFIX: &str = "/rpc";

/// What the caller gave, as given.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub host: &'a str,
    pub port: Option<i64>,
    pub user: &'a str,
    pub password: &'a str,
    pub vhost: &'a str,
    pub session_timeout: i64,
    pub call_timeout: f64,
    pub options: &'a [(String, String)],
}

impl Default for Arguments<'_> {
    fn default() -> Self {
        Self {
            host: "localhost",
            port: None,
            user: "guest",
            password: "guest",
            vhost: "/",
            session_timeout: 300,
            call_timeout: 3.0,
            options: &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    pub access: Access,
    pub session_timeout: u32,
    pub call_timeout: Duration,
    pub heartbeat: u16,
    pub connection_name: Option<String>,
}

/// Everything that gives access. Equal ones share a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub route: Route,
    pub hosts: Vec<Host>,
    pub vhost: String,
    pub user: String,
    pub password: Secret,
    pub tls: Option<Box<Tls>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Amqp,
    JsonRpc {
        prefix: String,
    },
    /// A host alone: whichever route answers. Its hosts carry the AMQP port.
    Discover,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host {
    pub name: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    pub cacertfile: Option<PathBuf>,
    pub certfile: Option<PathBuf>,
    pub keyfile: Option<PathBuf>,
    pub server_name: Option<String>,
    /// Log in as the client certificate's subject.
    pub external: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.contains(':') {
            true => write!(formatter, "[{}]:{}", self.name, self.port),
            false => write!(formatter, "{}:{}", self.name, self.port),
        }
    }
}

impl Config {
    pub fn new(arguments: Arguments) -> Result<Self> {
        let port = arguments.port.map(address::check_port).transpose()?;
        let address = Address::parse(arguments.host, port)?;
        let options = Options::gather(&arguments, &address)?;
        let tls = options.tls(&address)?;
        let vhost = options.vhost.unwrap_or_else(|| arguments.vhost.into());
        check_short("the vhost", vhost.as_bytes())?;
        let user = address.user.unwrap_or_else(|| arguments.user.into());
        let password = address.password.unwrap_or_else(|| arguments.password.into());
        Ok(Self {
            access: Access { route: address.route, hosts: address.hosts, vhost, user, password: Secret(password), tls }
                .checked()?,
            session_timeout: options.session_timeout,
            call_timeout: options.call_timeout,
            heartbeat: options.heartbeat,
            connection_name: options.connection_name,
        })
    }

    /// This configuration as a subscription needs it.
    pub fn for_amqp(&self) -> Result<Self> {
        if matches!(self.access.route, Route::JsonRpc { .. }) {
            return Err(Error::invalid(format!(
                "consuming needs AMQP, and {} is a JSON-RPC address: give the broker's amqp:// URL",
                self.access.url()
            )));
        }
        Ok(self.on_route(Route::Amqp, None))
    }

    pub fn on_route(&self, route: Route, port: Option<u16>) -> Self {
        let mut config = self.clone();
        config.access.route = route;
        config.access.hosts.iter_mut().for_each(|host| host.port = port.unwrap_or(host.port));
        config
    }
}

impl Access {
    /// Refuses credentials that SASL PLAIN cannot carry.
    pub fn checked(self) -> Result<Self> {
        // Before tuning, a frame holds 4096 bytes.
        const MAX_CREDENTIALS: usize = 3000;
        if self.user.contains('\0') || self.password.0.contains('\0') {
            return Err(Error::invalid("the user and the password cannot hold a NUL byte"));
        }
        if self.user.len() + self.password.0.len() > MAX_CREDENTIALS {
            return Err(Error::invalid(format!(
                "the user and the password are over the limit of {MAX_CREDENTIALS} bytes"
            )));
        }
        Ok(self)
    }

    /// Never holds the password.
    pub fn url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let hosts = self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        let (user, vhost) = (utf8_percent_encode(&self.user, ESCAPED), utf8_percent_encode(&self.vhost, ESCAPED));
        let secure = if self.tls.is_some() { "s" } else { "" };
        match &self.route {
            Route::JsonRpc { prefix } => format!("http{secure}://{user}@{hosts}{prefix}?vhost={vhost}"),
            Route::Amqp | Route::Discover => format!("amqp{secure}://{user}@{hosts}/{vhost}"),
        }
    }
}
