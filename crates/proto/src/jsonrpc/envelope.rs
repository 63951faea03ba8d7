//! Requests, replies and errors, as JSON.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The service that opens sessions, and the last segment of its path.
pub const FACTORY: &str = "rabbitmq";
/// Holds the milliseconds that the caller will wait.
pub const TIMEOUT_HEADER: &str = "x-json-rpc-timeout";
/// Both a JSON-RPC error code and an HTTP status.
pub const TOO_LARGE: u16 = 413;
const VERSION: &str = "1.1";
const NO_SUCH_PROCEDURE: &str = "Procedure not found";
const SESSION_GONE: &str = "Service not found";

#[derive(Serialize, Deserialize)]
pub struct Request<'a, Id, Params> {
    /// Not read, since the 2011 class sends it as a number.
    #[serde(skip_deserializing)]
    version: &'static str,
    pub id: Option<Id>,
    #[serde(borrow)]
    pub method: Cow<'a, str>,
    pub params: Option<Params>,
}

impl<'a, Id, Params> Request<'a, Id, Params> {
    pub fn new(id: Id, method: &'a str, params: Params) -> Self {
        Self { version: VERSION, id: Some(id), method: method.into(), params: Some(params) }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reply<Id, Outcome> {
    #[serde(skip_deserializing)]
    version: &'static str,
    id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

impl<Id, Outcome> Reply<Id, Outcome> {
    pub fn new(id: Option<Id>, outcome: Result<Outcome, Fault>) -> Self {
        let (result, error) = outcome.map_or_else(|fault| (None, Some(fault)), |result| (Some(result), None));
        Self { version: VERSION, id, result, error }
    }
}

impl<Outcome: DeserializeOwned> Reply<u64, Outcome> {
    /// Gives none for anything but an error, or the result of request `id`.
    pub fn read(body: &[u8], id: u64) -> Option<Result<Outcome, Fault>> {
        let reply: Self = serde_json::from_slice(body).ok()?;
        reply.error.map(Err).or(reply.result.filter(|_| reply.id == Some(id)).map(Ok))
    }
}

/// Not `Debug`: the plugin's `error` quotes the request, password and body included.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    #[serde(skip_deserializing)]
    name: &'static str,
    pub code: u16,
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub error: serde_json::Value,
}

impl Fault {
    pub fn new(code: u16, message: impl Into<String>, error: serde_json::Value) -> Self {
        Self { name: "JSONRPCError", code, message: message.into(), error }
    }

    pub fn session_gone(token: &str) -> Self {
        Self::new(404, SESSION_GONE, token.into())
    }

    pub fn no_such_procedure(address: String, name: &str) -> Self {
        Self::new(404, NO_SUCH_PROCEDURE, [address, name.into()].into())
    }

    pub fn is_no_such_procedure(&self) -> bool {
        self.code == 404 && self.message == NO_SUCH_PROCEDURE
    }

    pub fn is_session_gone(&self) -> bool {
        self.code == 404 && self.message == SESSION_GONE
    }
}

/// The result of `open`.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub service: String,
    pub gateway: Option<Announcement>,
}

/// How a gateway tells a client that it is not the plugin.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub version: String,
    pub max_request_bytes: usize,
}

/// The result of `call`.
#[derive(Serialize, Deserialize)]
pub struct Called {
    pub method: String,
    pub args: Vec<serde_json::Value>,
}
