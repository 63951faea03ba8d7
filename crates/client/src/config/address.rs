//! Splits an address. URL libraries take neither a list of hosts nor a bare IPv6 address.
//!
//! No error quotes a part that could be a misplaced password.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;
use vorpal_bunny_proto::{Error, Quoted, Result};

use super::access::{AMQP_PORT, AMQPS_PORT, GATEWAY_PORT, Host, RPC_PREFIX, Route};
use super::arguments::option_name;

pub struct Address {
    pub route: Route,
    pub secure: bool,
    pub hosts: Vec<Host>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// The query's options. An AMQP URL's path is among them, as `vhost`.
    pub options: Vec<(String, String)>,
    /// An AMQP URL ends in a slash, which may mean the vhost `/` or nothing at all.
    pub has_bare_slash: bool,
}

impl Address {
    pub fn parse(text: &str, port: Option<u16>) -> Result<Self> {
        let text = text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
        // Docker's and systemd's readers of an env file differ on whether its quotes are part of the value.
        let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
        let text = unquoted.map_or(text, str::trim);
        let mut address = match text.split_once("://") {
            Some((scheme, rest)) => Self::from_url(scheme, rest, port)?,
            None => Self::from_hosts(text, port)?,
        };
        address.hosts.sort();
        address.hosts.dedup();
        Ok(address)
    }

    fn from_hosts(text: &str, port: Option<u16>) -> Result<Self> {
        if text.contains(['@', '/', '?']) {
            return Err(Error::invalid("the host has parts of a URL but no scheme: start it with amqp:// or http://"));
        }
        let hosts = split_hosts(text)?;
        let route_of = |given: Option<u16>| match given.or(port) {
            None => (Route::Discover, false),
            Some(AMQP_PORT) => (Route::Amqp, false),
            Some(AMQPS_PORT) => (Route::Amqp, true),
            Some(_) => (Route::Either, false),
        };
        let chosen = route_of(hosts[0].1);
        if hosts[1..].iter().any(|host| route_of(host.1) != chosen) {
            return Err(Error::invalid(
                "the hosts' ports mean different protocols: start the list with amqp:// or http://",
            ));
        }
        let hosts = with_ports(hosts, port.unwrap_or(AMQP_PORT));
        Ok(Self {
            route: chosen.0,
            secure: chosen.1,
            hosts,
            user: None,
            password: None,
            options: Vec::new(),
            has_bare_slash: false,
        })
    }

    fn from_url(scheme: &str, rest: &str, port: Option<u16>) -> Result<Self> {
        let (is_amqp, secure, default_port) = match &*scheme.to_ascii_lowercase() {
            "amqp" => (true, false, AMQP_PORT),
            "amqps" => (true, true, AMQPS_PORT),
            "http" => (false, false, GATEWAY_PORT),
            "https" => (false, true, 443),
            other => {
                let shown = if other.contains([':', '@']) { "" } else { other };
                let message =
                    format!("the URL's scheme {} is not amqp, amqps, http or https", Quoted(shown.as_bytes()));
                return Err(Error::invalid(message));
            }
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let pairs =
            query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let query_may_hold_password =
            query.contains('@') && !pairs.clone().all(|(name, _)| option_name(name).is_some());
        if rest.contains("://") {
            return Err(Error::invalid("the host lists several URLs: give one, with commas between its hosts"));
        }
        if path.contains('@') || query_may_hold_password || rest.contains('#') || query.contains('#') {
            return Err(Error::invalid(
                "the URL is ambiguous: in a user, password or vhost, percent-encode / as %2F, ? as %3F, # as %23 and @ as %40",
            ));
        }
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) =
            credentials.split_once(':').map_or((credentials, None), |(user, password)| (user, Some(password)));
        if repeats_credentials(credentials, user) {
            return Err(Error::invalid(
                "the URL is ambiguous: give the user and the password once, before the first host, or write an @ in the password as %40",
            ));
        }
        let mut options = pairs.map(|(name, value)| Ok((decode(name)?, decode(value)?))).collect::<Result<Vec<_>>>()?;
        if is_amqp && path.len() > 1 {
            options.push(("vhost".into(), vhost(path)?));
        }
        Ok(Self {
            route: if is_amqp { Route::Amqp } else { Route::JsonRpc { prefix: rpc_prefix(path)? } },
            secure,
            hosts: with_ports(split_hosts(hosts)?, port.unwrap_or(default_port)),
            user: (!user.is_empty()).then(|| decode(user)).transpose()?,
            password: password.map(decode).transpose()?,
            options,
            has_bare_slash: is_amqp && path == "/",
        })
    }
}

/// Whether all that comes before the last @ reads as `user:password@host,user:password`.
fn repeats_credentials(credentials: &str, user: &str) -> bool {
    credentials.split('@').skip(1).filter_map(|between| between.split_once(',')).any(|(host, next_login)| {
        split_host(host.trim()).is_ok() && (next_login.contains(':') || next_login.trim() == user)
    })
}

/// `path` starts with a slash. A second one right after it is how people write a vhost such as `/orders`.
fn vhost(path: &str) -> Result<String> {
    if path.trim_start_matches('/').contains('/') {
        return Err(Error::invalid(
            "the URL's path has more than the vhost: leave out the exchange that Symfony puts after it, or write a / in the vhost as %2F",
        ));
    }
    decode(&path[1..])
}

fn rpc_prefix(path: &str) -> Result<String> {
    match path.trim_end_matches('/') {
        "" => Ok(RPC_PREFIX.into()),
        prefix if prefix.parse::<ureq::http::uri::PathAndQuery>().is_ok() => Ok(prefix.into()),
        _ => Err(Error::invalid("the URL's path holds a character that must be percent-encoded")),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| Error::invalid("a percent-escape in the URL is not UTF-8"))?.into())
}

pub fn check_port(port: i64) -> Result<u16> {
    u16::try_from(port).ok().filter(|port| *port != 0).ok_or_else(bad_port)
}

fn bad_port() -> Error {
    Error::invalid("the port must be a number from 1 to 65535")
}

fn with_ports(hosts: Vec<(String, Option<u16>)>, default: u16) -> Vec<Host> {
    hosts.into_iter().map(|(name, port)| Host { name, port: port.unwrap_or(default) }).collect()
}

fn split_hosts(list: &str) -> Result<Vec<(String, Option<u16>)>> {
    list.split(',').map(|host| split_host(host.trim())).collect()
}

fn split_host(text: &str) -> Result<(String, Option<u16>)> {
    let ipv6 = |text: &str| text.parse::<Ipv6Addr>().ok().map(|address| address.to_string());
    let bracketed = |text: &str| ipv6(text.strip_prefix('[')?.strip_suffix(']')?);
    let (name, port) = match text.rsplit_once(':') {
        None => (text, None),
        Some((name, port)) => match ipv6(text).or_else(|| bracketed(text)) {
            Some(_) if matches!(port.parse(), Ok(AMQP_PORT | AMQPS_PORT)) && ipv6(name).is_some() => {
                return Err(Error::invalid("the host is ambiguous: put an IPv6 address in brackets, as in [::1]:5672"));
            }
            Some(address) => return Ok((address, None)),
            None if port.trim().is_empty() => (name.trim(), None),
            None => (name.trim(), Some(check_port(port.trim().parse().map_err(|_| bad_port())?)?)),
        },
    };
    if name.is_empty() {
        return Err(Error::invalid("the host is empty"));
    }
    if name.len() <= 253 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        return Ok((name.to_ascii_lowercase(), port));
    }
    let address = bracketed(name).ok_or_else(|| {
        let shown = name.split([':', '=']).next().unwrap_or_default();
        Error::invalid(format!(
            "the host {} is no host name or address (IPv6 with a port needs brackets)",
            Quoted(shown.as_bytes())
        ))
    })?;
    Ok((address, port))
}
