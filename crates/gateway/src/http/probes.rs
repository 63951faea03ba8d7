//! The paths for supervisors and monitoring.

use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::jsonrpc::Fault;

use super::response::{HttpResponse, refusal, response};
use crate::gateway::Gateway;

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn respond(gateway: &Gateway, path: &str) -> HttpResponse {
    match path {
        "/livez" => response(200, TEXT, "ok\n"),
        "/healthz" => match gateway.upstreams.check_health().await {
            Ok(()) => response(200, TEXT, "ok\n"),
            Err(trouble) => response(503, TEXT, format!("{trouble}\n")),
        },
        "/metrics" => {
            gateway.metrics.sessions.set(gateway.sessions.count() as i64);
            response(200, METRICS, gateway.metrics.render())
        }
        _ => {
            let paths = "the gateway's paths are /healthz, /livez, /metrics and, on its --listen address, /rpc/";
            refusal(gateway, Fault::with_cause(404, Error::unreachable(paths)))
        }
    }
}
