//! One HTTP request: who may make it, where it goes, and reading its body within the limits.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderMap, HeaderValue, ORIGIN, USER_AGENT};
use hyper::{Method, Request, Response, StatusCode};
use vorpal_bunny_client::config::RPC_PREFIX;
use vorpal_bunny_proto::jsonrpc::{Fault, TIMEOUT_HEADER, TOO_LARGE, additions};
use vorpal_bunny_proto::{Error, Kind};

use crate::gateway::Gateway;
use crate::metrics::GaugeShare;
use crate::rpc;
use crate::work::Work;

/// Smaller requests are limited by the number of clients alone, so large ones cannot crowd them out.
const SMALL_REQUEST: usize = 8192;
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type HttpResponse = Response<Full<Bytes>>;

pub async fn respond(
    gateway: &Gateway,
    peer: SocketAddr,
    request: Request<Incoming>,
    receiving: &RefCell<Option<Work>>,
) -> Result<HttpResponse, Infallible> {
    let (head, body) = request.into_parts();
    let received = read_body(gateway, body).await;
    let work = receiving.take().unwrap_or_else(|| gateway.workload.begin());
    let answered = async {
        let (body, held) = received?;
        if is_from_browser(&head.headers) {
            return Err(Fault::with_cause(
                403,
                Error::new(Kind::Authentication, "the gateway takes no requests from browsers"),
            ));
        }
        let service = head.uri.path().strip_prefix(RPC_PREFIX).and_then(|rest| rest.strip_prefix('/'));
        match (head.uri.path(), service) {
            ("/healthz", _) => Ok(match gateway.upstreams.trouble() {
                None => answer(200, TEXT, "ok\n".into()),
                Some(trouble) => answer(503, TEXT, format!("{trouble}\n")),
            }),
            ("/metrics", _) => {
                gateway.metrics.sessions.set(gateway.sessions.count() as i64);
                Ok(answer(200, METRICS, gateway.metrics.render()))
            }
            (_, Some(service)) if head.method == Method::POST => {
                let context = rpc::Context {
                    gateway,
                    service,
                    host: text_of(&head.headers, HOST.as_str()).unwrap_or_default(),
                    timeout: text_of(&head.headers, TIMEOUT_HEADER).and_then(|timeout| timeout.parse().ok()),
                    is_local: is_local(peer, &head.headers),
                    work: &work,
                };
                rpc::respond(context, body, held).await.map(|reply| answer(200, JSON, reply))
            }
            (_, Some(_)) => Err(Fault::with_cause(405, Error::invalid("JSON-RPC requests are POSTed"))),
            _ => Err(Fault::with_cause(
                404,
                Error::unreachable(format!("the gateway's paths are {RPC_PREFIX}/, /healthz and /metrics")),
            )),
        }
    };
    Ok(answered.await.unwrap_or_else(|fault| answer(fault.code, JSON, rpc::encode_reply(gateway, None, Err(fault)))))
}

/// Counts bytes as they come, so that promising a large body reserves nothing.
async fn read_body(gateway: &Gateway, mut body: Incoming) -> Result<(Bytes, GaugeShare), Fault> {
    let (settings, promised) = (&gateway.settings, body.size_hint().lower() as usize);
    let check_size = |size| match settings.max_request_bytes() {
        limit if size > limit => Err(Fault::with_cause(TOO_LARGE, additions::too_large("request", limit))),
        _ => Ok(()),
    };
    check_size(promised)?;
    let (mut kept, mut size) = (Some((Vec::new(), GaugeShare::new(&gateway.metrics.bytes_in_flight, 0))), 0);
    while let Some(frame) = body.frame().await {
        let data =
            frame.map_err(|_| Error::invalid("the request's body is cut short"))?.into_data().unwrap_or_default();
        size += data.len();
        check_size(size)?;
        // With no room the rest is still read, or the client might never see the answer.
        kept.take_if(|(bytes, held)| {
            held.grow(data.len());
            let is_over = size > SMALL_REQUEST && held.total() > settings.max_bytes_in_flight;
            is_over
                || bytes.try_reserve(promised.max(size) - bytes.len()).map(|()| bytes.extend_from_slice(&data)).is_err()
        });
    }
    let no_room = || {
        Error::unreachable(format!(
            "the gateway has reached its --max-bytes-in-flight of {}",
            settings.max_bytes_in_flight
        ))
    };
    Ok(kept.map(|(bytes, held)| (bytes.into(), held)).ok_or_else(no_room)?)
}

/// A web page could otherwise publish through a gateway on its visitor's machine.
fn is_from_browser(headers: &HeaderMap) -> bool {
    headers.contains_key(ORIGIN)
        || headers.contains_key("sec-fetch-site")
        || headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
}

/// A proxy on this machine does not make its clients local.
fn is_local(peer: SocketAddr, headers: &HeaderMap) -> bool {
    let is_loopback = |address: IpAddr| address.to_canonical().is_loopback();
    let mut forwarded =
        headers.get_all("x-forwarded-for").iter().flat_map(|list| list.to_str().unwrap_or_default().split(','));
    is_loopback(peer.ip()) && forwarded.all(|address| address.trim().parse().is_ok_and(is_loopback))
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn answer(status: u16, content_type: &'static str, body: String) -> HttpResponse {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
