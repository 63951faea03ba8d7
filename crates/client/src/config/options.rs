//! Named settings, from the options array and from a URL's query.

use std::path::PathBuf;
use std::time::Duration;

use vorpal_bunny_proto::delay::Prefix;
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Error, Quoted, Result};

use super::access::{Route, Secret, Tls};
use super::address::Address;
use super::arguments::{Arguments, OPTION_NAMES, option_name};

const MAX_CALL_TIMEOUT: f64 = 86_400.0;
/// As it is, and in Base64.
const PEM_STARTS: [&str; 2] = ["-----BEGIN", "LS0tLS1CRUdJT"];

pub struct Options {
    pub vhost: String,
    pub session_timeout: u32,
    pub call_timeout: Duration,
    pub heartbeat: u16,
    pub connection_name: Option<String>,
    pub connection_timeout: Option<Duration>,
    pub password_file: Option<PathBuf>,
    pub delay_prefix: Prefix,
    tls: Tls,
    asks_to_verify: bool,
}

impl Options {
    pub fn gather(arguments: &Arguments, address: &Address) -> Result<Self> {
        let mut options = Self {
            vhost: if arguments.vhost.is_empty() { "/" } else { arguments.vhost }.into(),
            session_timeout: session_timeout(Some(arguments.session_timeout))?,
            call_timeout: call_timeout(Some(arguments.call_timeout))?,
            heartbeat: 30,
            connection_name: None,
            connection_timeout: None,
            password_file: None,
            delay_prefix: Prefix::default(),
            tls: Tls::default(),
            asks_to_verify: false,
        };
        options.apply(arguments.options)?;
        let names_vhost = |(name, value): &(String, String)| option_name(name) == Some("vhost") && !value.is_empty();
        if address.has_bare_slash && options.vhost != "/" && !address.options.iter().any(names_vhost) {
            return Err(Error::invalid(format!(
                "the vhost is ambiguous: the URL's final slash means '/', and {} is given beside it; remove one of them",
                Quoted(options.vhost.as_bytes())
            )));
        }
        options.apply(&address.options)?;
        Ok(options)
    }

    fn apply(&mut self, pairs: &[(String, String)]) -> Result<()> {
        let mut seen = Vec::new();
        for (given, value) in pairs {
            if given.trim().eq_ignore_ascii_case("headers") {
                return Err(Error::invalid("headers cannot be given in a URL: it belongs in $options"));
            }
            let name = option_name(given).ok_or_else(|| {
                Error::invalid(format!(
                    "unknown option {}; the options are {}, headers",
                    Quoted(given.as_bytes()),
                    OPTION_NAMES.join(", ")
                ))
            })?;
            // This is what an unset variable leaves.
            if value.trim().is_empty() {
                continue;
            }
            if seen.iter().any(|(other, earlier)| *other == name && *earlier != value) {
                return Err(Error::invalid(format!("{name} is given twice, with different values")));
            }
            seen.push((name, value));
            self.set(name, value)?;
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let trimmed = value.trim();
        // Absolute, since the session outlives the request's working directory.
        let path = || -> Result<Option<PathBuf>> {
            // Errors quote a path, and this may be a private key.
            if PEM_STARTS.iter().any(|start| trimmed.contains(start)) {
                return Err(Error::invalid(format!("{name} takes the path of a file, not its contents")));
            }
            std::path::absolute(trimmed).map(Some).map_err(|error| Error::invalid(format!("{name}: {error}")))
        };
        match name {
            "vhost" => self.vhost = value.into(),
            "session_timeout" => self.session_timeout = session_timeout(trimmed.parse().ok())?,
            "call_timeout" => self.call_timeout = call_timeout(trimmed.parse().ok())?,
            "heartbeat" => {
                self.heartbeat =
                    trimmed.parse().map_err(|_| Error::invalid("heartbeat must be whole seconds from 0 to 65535"))?;
            }
            "connection_name" => {
                check_short(name, value.as_bytes())?;
                self.connection_name = Some(value.into());
            }
            "connection_timeout" => self.connection_timeout = connection_timeout(trimmed.parse().ok())?,
            "password_file" => self.password_file = path()?,
            "delay_prefix" => self.delay_prefix = Prefix::new(trimmed)?,
            "key_passphrase" => self.tls.key_passphrase = Some(Secret(value.trim_end_matches(['\r', '\n']).into())),
            "verify" if matches!(&*trimmed.to_ascii_lowercase(), "verify_peer" | "true" | "1") => {
                self.asks_to_verify = true
            }
            "verify" => {
                return Err(Error::invalid(
                    "verify must be verify_peer, as the server's certificate is always verified: name its CA in cacertfile",
                ));
            }
            "cacertfile" => self.tls.cacertfile = path()?,
            "certfile" => self.tls.certfile = path()?,
            "keyfile" => self.tls.keyfile = path()?,
            "server_name_indication" => self.tls.server_name = Some(trimmed.to_ascii_lowercase()),
            _ => {
                self.tls.external = match &*trimmed.to_ascii_lowercase() {
                    "plain" => false,
                    "external" => true,
                    _ => {
                        return Err(Error::invalid(format!(
                            "{name} must be plain or external, not {}",
                            Quoted(value.as_bytes())
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn tls(&self, address: &Address) -> Result<Option<Box<Tls>>> {
        let tls = &self.tls;
        let complaint = if !address.secure && (*tls != Tls::default() || self.asks_to_verify) {
            "cacertfile, certfile, keyfile, key_passphrase, server_name_indication, verify and auth_mechanism=external need TLS: use amqps:// or https://"
        } else if tls.certfile.is_none() && (tls.keyfile.is_some() || tls.key_passphrase.is_some() || tls.external) {
            "keyfile, key_passphrase and auth_mechanism=external need certfile"
        } else if tls.external && address.route != Route::Amqp {
            "auth_mechanism=external needs amqps://"
        } else {
            return Ok(address.secure.then(|| Box::new(tls.clone())));
        };
        Err(Error::invalid(complaint))
    }
}

fn session_timeout(seconds: Option<i64>) -> Result<u32> {
    (seconds.and_then(|seconds| u32::try_from(seconds).ok()).filter(|seconds| *seconds > 0))
        .ok_or_else(|| Error::invalid("session_timeout must be whole seconds from 1 to 4294967295"))
}

fn call_timeout(seconds: Option<f64>) -> Result<Duration> {
    (seconds.filter(|seconds| *seconds > 0.0 && *seconds <= MAX_CALL_TIMEOUT).map(Duration::from_secs_f64))
        .ok_or_else(|| Error::invalid(format!("call_timeout must be above 0 and at most {MAX_CALL_TIMEOUT} seconds")))
}

/// RabbitMQ's URIs give it in milliseconds, and PHP's clients in seconds. Nobody means under 100 ms or over 100 s.
fn connection_timeout(number: Option<f64>) -> Result<Option<Duration>> {
    let seconds = number.map(|number| if number < 100.0 { number } else { number / 1000.0 });
    let seconds = (seconds.filter(|seconds| (0.0..=MAX_CALL_TIMEOUT).contains(seconds)))
        .ok_or_else(|| Error::invalid("connection_timeout must be seconds below 100, or milliseconds up to a day"))?;
    Ok((seconds > 0.0).then(|| Duration::from_secs_f64(seconds)))
}
