//! The service that opens sessions.

use std::time::{Duration, Instant};

use serde_json::json;
use serde_json::value::RawValue;
use vorpal_bunny_client::config::{RPC_PREFIX, Secret};
use vorpal_bunny_proto::jsonrpc::{Announcement, FACTORY, Fault, Opened, incoming};
use vorpal_bunny_proto::{Error, Kind, VERSION};

use super::context::{Context, RpcResult, result};

const DEFAULT_IDLE_SECONDS: u32 = 300;

pub async fn open(context: Context<'_>, params: Option<&RawValue>) -> RpcResult {
    let (gateway, login) = (context.gateway, incoming::open_params(params)?);
    // To the broker every client of the gateway comes from the gateway's machine.
    if login.username == "guest" && !context.is_local {
        let refusal =
            "ACCESS_REFUSED - user 'guest' may log in from localhost only: from another machine use a user of your own";
        return Err(Fault::with_cause(403, Error::new(Kind::Authentication, refusal).with_code(403)));
    }
    let vhost = login.virtual_host.unwrap_or_else(|| "/".into());
    let broker = gateway.upstreams.log_in(login.username, Secret(login.password), vhost, context.deadline()).await?;
    let idle = Duration::from_secs(
        login.session_timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_IDLE_SECONDS).into(),
    );
    result(Opened {
        service: gateway.sessions.open(broker, idle, Instant::now())?,
        gateway: Some(Announcement {
            version: VERSION.into(),
            max_request_bytes: gateway.settings.max_request_bytes(),
        }),
    })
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
