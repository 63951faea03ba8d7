//! The service that opens sessions.

use std::time::{Duration, Instant};

use serde_json::json;
use serde_json::value::RawValue;
use vorpal_bunny_client::config::{RPC_PREFIX, Secret};
use vorpal_bunny_proto::jsonrpc::{Announcement, FACTORY, Fault, Opened, incoming};
use vorpal_bunny_proto::{Error, Kind, VERSION};

use super::context::{Context, RpcResult, result};
use crate::provenance::sign_of_a_proxy;

const DEFAULT_IDLE_SECONDS: u32 = 300;

pub async fn open(context: Context<'_>, params: Option<&RawValue>) -> RpcResult {
    let (gateway, login) = (context.gateway, incoming::open_params(params)?);
    if login.username == "guest" {
        check_guest(&context)?;
    }
    let vhost = login.virtual_host.unwrap_or_else(|| "/".into());
    let logged_in =
        gateway.upstreams.log_in(login.username, Secret(login.password), vhost, context.plain_limit()).await;
    // A client that an outage keeps from opening a session never gets to hand over its message.
    let upstream = logged_in.inspect_err(|error| {
        gateway.metrics.failed.inc_by(matches!(error.kind, Kind::Unreachable | Kind::TimedOut).into());
    })?;
    let idle = Duration::from_secs(
        login.session_timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_IDLE_SECONDS).into(),
    );
    result(Opened {
        service: gateway.sessions.open(upstream, idle, Instant::now())?,
        gateway: Some(Announcement {
            version: VERSION.into(),
            max_request_bytes: gateway.settings.max_request_bytes(),
        }),
    })
}

/// RabbitMQ keeps `guest` to its own machine, and to the broker every client of the gateway comes from the gateway's.
fn check_guest(context: &Context) -> Result<(), Fault> {
    let reason = match sign_of_a_proxy(context.head) {
        _ if !context.is_local_peer => "this request is from another machine".into(),
        Some(sign) => format!("this request seems to have been forwarded, since it has {sign}"),
        None => return Ok(()),
    };
    let refusal =
        format!("ACCESS_REFUSED - user 'guest' may log in from localhost only, and {reason}: use a user of your own");
    Err(Fault::with_cause(403, Error::new(Kind::Authentication, refusal).with_code(403)))
}

/// Describes the factory, or a session without its token.
pub fn describe(host: &str, is_factory: bool) -> RpcResult {
    let procedure = |name: &str, params: &[(&str, &str)]| {
        let params: Vec<_> = params.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
        json!({ "name": name, "idempotent": false, "params": params })
    };
    let invocation = [("method", "str"), ("args", "arr"), ("content", "str"), ("props", "arr")];
    let procedures = match is_factory {
        true => vec![procedure(
            "open",
            &[("username", "str"), ("password", "str"), ("sessionTimeout", "num"), ("virtualHost", "str")],
        )],
        false => vec![procedure("call", &invocation[..2]), procedure("cast", &invocation), procedure("close", &[])],
    };
    result(json!({
        "sdversion": "1.0",
        "name": FACTORY,
        "id": "urn:vorpal-bunny:gateway",
        "version": VERSION,
        "address": address(host),
        "procs": procedures,
    }))
}

pub fn address(host: &str) -> String {
    format!("http://{host}{RPC_PREFIX}/{FACTORY}")
}
