//! Where the broker is, and as whom to log in.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use vorpal_bunny_proto::{Error, Result};

pub const AMQP_PORT: u16 = 5672;
pub const AMQPS_PORT: u16 = 5671;
pub const GATEWAY_PORT: u16 = 15670;
pub const RPC_PREFIX: &str = "/rpc";
/// Room for any OAuth token. The broker has a limit of its own, which its operator can raise.
pub const MAX_CREDENTIAL: usize = 32_768;

/// Everything that gives access. Equal ones share a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub route: Route,
    pub hosts: Vec<Host>,
    pub vhost: String,
    pub user: String,
    pub password: Secret,
    /// Holds the password, in place of `password`.
    pub password_file: Option<PathBuf>,
    pub tls: Option<Box<Tls>>,
    /// The caller gave a host alone, and so has not vouched for whoever listens on the port.
    pub is_port_guessed: bool,
    /// The longest wait for one address to take a connection.
    pub connection_timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Amqp,
    JsonRpc {
        prefix: String,
    },
    /// A host alone: whichever route answers. Its hosts carry the AMQP port.
    Discover,
    /// A host and a port that is not AMQP's: JSON-RPC, unless the port turns out to speak AMQP.
    Either,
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
    pub key_passphrase: Option<Secret>,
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

impl Access {
    /// Refuses credentials that SASL PLAIN cannot carry.
    pub fn checked(self) -> Result<Self> {
        check_credential("the user", &self.user)?;
        check_credential("the password", &self.password.0)?;
        Ok(self)
    }

    /// Never holds the password.
    pub fn url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
        let hosts = self.hosts.iter().map(Host::to_string).collect::<Vec<_>>().join(",");
        let (user, vhost) = (utf8_percent_encode(&self.user, ESCAPED), utf8_percent_encode(&self.vhost, ESCAPED));
        let secure = if self.tls.is_some() { "s" } else { "" };
        let json_rpc = |prefix| format!("http{secure}://{user}@{hosts}{prefix}?vhost={vhost}");
        match &self.route {
            Route::JsonRpc { prefix } => json_rpc(prefix.as_str()),
            Route::Either => json_rpc(RPC_PREFIX),
            Route::Amqp | Route::Discover => format!("amqp{secure}://{user}@{hosts}/{vhost}"),
        }
    }
}

pub fn check_credential(what: &str, text: &str) -> Result<()> {
    match text {
        _ if text.contains('\0') => Err(Error::invalid(format!("{what} cannot hold a NUL byte"))),
        _ if text.len() > MAX_CREDENTIAL => {
            Err(Error::invalid(format!("{what} is over the limit of {MAX_CREDENTIAL} bytes")))
        }
        _ => Ok(()),
    }
}
