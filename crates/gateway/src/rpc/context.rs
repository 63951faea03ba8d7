//! What every procedure is given, and what it gives back.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use vorpal_bunny_proto::jsonrpc::Fault;

use crate::gateway::Gateway;
use crate::work::Work;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);

pub type RpcResult = Result<Box<RawValue>, Fault>;

pub struct Context<'a> {
    pub gateway: &'a Gateway,
    /// The factory's name, or a session's token.
    pub service: &'a str,
    pub host: &'a str,
    pub timeout: Option<u64>,
    pub is_local: bool,
    pub work: &'a Work,
}

impl Context<'_> {
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.timeout.map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(MAX_TIMEOUT)
    }

    /// The 2011 class gives seconds where the protocol means milliseconds, so small numbers are seconds.
    pub fn in_plain_units(self) -> Self {
        Self {
            timeout: self.timeout.map(|timeout| if timeout < 100 { timeout.max(1) * 1000 } else { timeout }),
            ..self
        }
    }
}

pub fn result(value: impl Serialize) -> RpcResult {
    Ok(to_raw_value(&value).expect("a result is JSON"))
}
