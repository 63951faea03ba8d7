//! Builds responses.

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use vorpal_bunny_proto::jsonrpc::Fault;

use crate::gateway::Gateway;
use crate::rpc;

pub type HttpResponse = Response<Full<Bytes>>;

pub fn response(status: u16, content_type: &'static str, body: impl Into<Bytes>) -> HttpResponse {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// For a request that has reached no procedure.
pub fn refusal(gateway: &Gateway, fault: Fault) -> HttpResponse {
    response(fault.code, "application/json", rpc::encode_reply(gateway, None, Err(fault)))
}
