//! Calls procedures on one JSON-RPC server.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::http::StatusCode;
use ureq::{Agent, SendBody};
use vorpal_bunny_proto::jsonrpc::{
    Announcement, FACTORY, Fault, Opened, Reply, Request, TIMEOUT_HEADER, TOO_LARGE, additions,
};
use vorpal_bunny_proto::{Error, Kind, Result};

use super::transport::{Exchange, Line};
use crate::config::{AMQP_PORT, Config, Host, Password, RPC_PREFIX, Route};
use crate::net::{CLOSE_TIMEOUT, Endpoint, time_left};

/// Enough for a request's reply with the largest body, and for the plugin's errors, which quote the whole request.
const MAX_REPLY: u64 = 129 << 20;

/// The outer error is the connection's, the inner one the server's answer.
pub type Answer<T> = Result<std::result::Result<T, Fault>>;

pub struct Service {
    line: Line,
    agent: Agent,
    base: String,
    /// Where calls go: the factory, or once open, the session's token.
    url: ureq::http::Uri,
    last_id: u64,
    last_status: u16,
    /// What the session was opened with.
    password: Option<Password>,
}

impl Service {
    pub fn connect(endpoint: Endpoint, prefix: &str, deadline: Instant) -> Result<Self> {
        let connected = endpoint.connect(deadline)?;
        let base = format!("http{}://{}{prefix}/", if endpoint.is_secure() { "s" } else { "" }, endpoint.host);
        let line = Line::new(endpoint);
        Ok(Self {
            agent: line.agent(connected),
            line,
            url: url(&base, FACTORY)?,
            base,
            last_id: 0,
            last_status: 0,
            password: None,
        })
    }

    /// Whether the server is RabbitMQ's JSON-RPC service. It is sent no credentials.
    pub fn identifies_itself(&mut self, deadline: Instant) -> bool {
        let description = self.call::<serde_json::Value>("system.describe", [(); 0], deadline);
        matches!(description, Ok(Ok(description)) if description["name"] == FACTORY && description["procs"].is_array())
    }

    /// Opens a session, to which later calls go. Returns what a gateway announced.
    pub fn open(&mut self, config: &Config, deadline: Instant) -> Result<Option<Announcement>> {
        let access = &config.access;
        self.url = url(&self.base, FACTORY)?;
        let password = self.password.insert(Password::current(access)?).secret.0.clone();
        let params = (&access.user, password, config.session_timeout, &access.vhost);
        let answer =
            self.call("open", params, deadline).and_then(|answer| answer.map_err(|fault| open_refusal(&fault)));
        let opened: Opened = answer.map_err(|error| match &access.route {
            Route::JsonRpc { prefix } if prefix != RPC_PREFIX && self.last_status == 404 => error.context(format_args!(
                "nothing is served at {prefix}: the URL's path is the RPC prefix, usually {RPC_PREFIX}, and a vhost goes in ?vhost="
            )),
            _ => error,
        })?;
        self.url = url(&self.base, &opened.service)?;
        Ok(opened.gateway)
    }

    pub fn close(&mut self, deadline: Instant) {
        self.call::<IgnoredAny>("close", [(); 0], deadline).ok();
    }

    pub fn call<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize, deadline: Instant) -> Answer<T> {
        let request = self.request(method, params);
        let (status, body) = self.post("application/json", vec![&request], deadline)?;
        self.read(status, &body)
    }

    pub fn call_with_bytes<'a, T: DeserializeOwned>(
        &mut self,
        method: &str,
        bytes: impl Iterator<Item = &'a [u8]>,
        deadline: Instant,
    ) -> Answer<T> {
        let (status, body) = self.post_bytes(method, [(); 0], bytes, deadline)?;
        self.read(status, &body)
    }

    /// Also gives the bytes that are attached to the answer.
    pub fn call_for_bytes<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: impl Serialize,
        bytes: &[u8],
        deadline: Instant,
    ) -> Answer<(T, Vec<u8>)> {
        let (status, mut body) = self.post_bytes(method, params, [bytes].into_iter(), deadline)?;
        let end = body.iter().position(|byte| *byte == b'\n').unwrap_or(body.len());
        let answer = self.read(status, &body[..end])?;
        body.drain(..body.len().min(end + 1));
        Ok(answer.map(|result| (result, body)))
    }

    fn post_bytes<'a>(
        &mut self,
        method: &str,
        params: impl Serialize,
        bytes: impl Iterator<Item = &'a [u8]>,
        deadline: Instant,
    ) -> Result<(StatusCode, Vec<u8>)> {
        // A gateway knows a login by its password, so a new one needs a new session.
        if self.password.as_mut().is_some_and(Password::refresh) {
            self.close(deadline.min(Instant::now() + CLOSE_TIMEOUT));
            self.line.exchange.lock().was_sent = false;
            return Err(Error::unreachable("password_file has changed"));
        }
        let request = self.request(method, params);
        let parts = [&request[..], b"\n"].into_iter().chain(bytes.map(|part| part as &[u8]));
        self.post(additions::CONTENT_TYPE, parts.collect(), deadline)
    }

    /// Whether any of the last request went out.
    pub fn was_sent(&self) -> bool {
        self.line.exchange.lock().was_sent
    }

    fn request(&mut self, method: &str, params: impl Serialize) -> Vec<u8> {
        self.last_id += 1;
        serde_json::to_vec(&Request::new(self.last_id, method, params)).expect("parameters are JSON")
    }

    fn post(
        &mut self,
        content_type: &'static str,
        parts: Vec<&[u8]>,
        deadline: Instant,
    ) -> Result<(StatusCode, Vec<u8>)> {
        *self.line.exchange.lock() = Exchange { deadline, was_sent: false, failure: None };
        // The server is to give up a little sooner, so that its answer still arrives.
        let left = time_left(deadline);
        let allowed = left - (left / 10).min(Duration::from_millis(100));
        let response = (self.agent.post(&self.url))
            .header(ureq::http::header::CONTENT_TYPE, content_type)
            .header(ureq::http::header::CONTENT_LENGTH, parts.iter().map(|part| part.len()).sum::<usize>())
            .header(TIMEOUT_HEADER, allowed.as_millis().max(1) as u64)
            .send(SendBody::from_reader(&mut Parts { current: &[], rest: parts.into_iter() }))
            .and_then(|response| {
                Ok((response.status(), response.into_body().into_with_config().limit(MAX_REPLY).read_to_vec()?))
            });
        // ureq's own errors may quote the URL, and with it the token.
        response.map_err(|_| {
            let failure = self.line.exchange.lock().failure.take();
            failure.unwrap_or_else(|| not_json_rpc(&self.line.endpoint.host, "something other than HTTP"))
        })
    }

    fn read<T: DeserializeOwned>(&mut self, status: StatusCode, body: &[u8]) -> Answer<T> {
        self.last_status = status.into();
        Reply::read(body, self.last_id)
            .filter(|answer| status == 200 || answer.is_err())
            .or_else(|| (status == TOO_LARGE).then(|| Err(Fault::with_cause(TOO_LARGE, too_large_for_proxy()))))
            .ok_or_else(|| not_json_rpc(&self.line.endpoint.host, &format!("HTTP {status}")))
    }
}

fn url(base: &str, service: &str) -> Result<ureq::http::Uri> {
    let is_plain = service.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    (format!("{base}{service}").parse().ok().filter(|_| is_plain))
        .ok_or_else(|| Error::unreachable("the server's session token does not fit in a URL"))
}

fn not_json_rpc(host: &Host, answer: &str) -> Error {
    let broker = Host { port: AMQP_PORT, ..host.clone() };
    Error::unreachable(format!(
        "the server answered {answer}, and no JSON-RPC reply; if this is RabbitMQ's management port, use amqp://{broker}"
    ))
}

fn too_large_for_proxy() -> Error {
    Error::invalid("the request is too large for a proxy in front of the server (HTTP 413): raise its body limit")
}

fn open_refusal(fault: &Fault) -> Error {
    // The reason comes first in the plugin's text, and the quoted request after it.
    let mentions = |reason: &str| fault.error.as_str().is_some_and(|text| text.contains(reason));
    fault.cause().unwrap_or_else(|| {
        if mentions("{auth_failure,") {
            Error::new(Kind::Authentication, "ACCESS_REFUSED - the broker refused the user name or the password")
                .with_code(403)
        } else if mentions("{error,not_allowed}") || mentions("{error,access_refused}") {
            Error::new(Kind::Authentication, "NOT_ALLOWED - the vhost is missing, or the user has no permissions on it")
                .with_code(530)
        } else {
            Error::unreachable(format!("the server opened no session (JSON-RPC error {})", fault.code))
        }
    })
}

/// Reads several slices as one.
struct Parts<'a> {
    current: &'a [u8],
    rest: std::vec::IntoIter<&'a [u8]>,
}

impl Read for Parts<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut length = self.current.read(buffer)?;
        while length < buffer.len()
            && let Some(next) = self.rest.next()
        {
            self.current = next;
            length += self.current.read(&mut buffer[length..])?;
        }
        Ok(length)
    }
}
