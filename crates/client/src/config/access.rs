//! Where the broker is, and as whom to log in.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use vorpal_bunny_proto::{Error, Result};

pub const AMQP_PORT: u16 = 5672;
pub const AMQPS_PORT: u16 = 5671;
pub const GATEWAY_PORT: u16 = 15670;
pub const RPC_PREFIX: &str = "/rpc";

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
