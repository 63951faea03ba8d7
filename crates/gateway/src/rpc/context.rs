//! What every procedure is given, and what it gives back.

use std::time::{Duration, Instant};

use hyper::header::HOST;
use hyper::http::request::Parts;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use vorpal_bunny_proto::jsonrpc::{Fault, TIMEOUT_HEADER};

use crate::gateway::Gateway;
use crate::relay::TimeLimit;
use crate::work::Work;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

pub type RpcResult = Result<Box<RawValue>, Fault>;

pub struct Context<'a> {
    pub gateway: &'a Gateway,
    /// The factory's name, or a session's token.
    pub service: &'a str,
    pub head: &'a Parts,
    pub is_local_peer: bool,
    pub work: &'a Work,
}

impl Context<'_> {
    pub fn host(&self) -> &str {
        self.header(HOST.as_str()).unwrap_or_default()
    }

    /// How long the client waits for the broker.
    pub fn limit(&self) -> TimeLimit {
        self.limit_with(Duration::from_millis)
    }

    /// The 2011 class gives seconds where the protocol means milliseconds, so for the plugin's procedures small
    /// numbers are seconds.
    pub fn plain_limit(&self) -> TimeLimit {
        self.limit_with(|number| Duration::from_millis(if number < 100 { number.max(1) * 1000 } else { number }))
    }

    fn limit_with(&self, unit: impl Fn(u64) -> Duration) -> TimeLimit {
        let timeout = self.header(TIMEOUT_HEADER).and_then(|timeout| timeout.parse().ok());
        TimeLimit { since: Instant::now(), length: timeout.map_or(DEFAULT_TIMEOUT, unit).min(MAX_TIMEOUT) }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }
}

pub fn result(value: impl Serialize) -> RpcResult {
    Ok(to_raw_value(&value).expect("a result is JSON"))
}
