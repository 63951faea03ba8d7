//! One request on an address that serves JSON-RPC: who may make it, and where it goes.

use std::cell::RefCell;
use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::{Method, Request};
use vorpal_bunny_client::config::RPC_PREFIX;
use vorpal_bunny_proto::jsonrpc::Fault;
use vorpal_bunny_proto::{Error, Kind};

use super::body::read_body;
use super::probes;
use super::response::{HttpResponse, refusal, response};
use crate::gateway::Gateway;
use crate::provenance::is_from_browser;
use crate::rpc;
use crate::work::Work;

pub async fn respond(
    gateway: &Gateway,
    is_local_peer: bool,
    request: Request<Incoming>,
    receiving: &RefCell<Option<Work>>,
) -> Result<HttpResponse, Infallible> {
    let (head, body) = request.into_parts();
    let service = head.uri.path().strip_prefix(RPC_PREFIX).and_then(|rest| rest.strip_prefix('/'));
    let received = read_body(gateway, service.unwrap_or_default(), body).await;
    let work = receiving.take().unwrap_or_else(|| gateway.workload.begin());
    let answered = async {
        let (body, held) = received?;
        if is_from_browser(&head.headers) {
            return Err(Fault::with_cause(
                403,
                Error::new(Kind::Authentication, "the gateway takes no requests from browsers"),
            ));
        }
        match service {
            Some(service) if head.method == Method::POST => {
                let context = rpc::Context { gateway, service, head: &head, is_local_peer, work: &work };
                rpc::respond(context, body, held).await.map(|reply| response(200, reply.content_type, reply.bytes))
            }
            Some(_) => Err(Fault::with_cause(405, Error::invalid("JSON-RPC requests are POSTed"))),
            None => Ok(Box::pin(probes::respond(gateway, head.uri.path())).await),
        }
    };
    Ok(answered.await.unwrap_or_else(|fault| refusal(gateway, fault)))
}
