//! The JSON-RPC procedures.

use std::time::Instant;

use bytes::Bytes;
use serde_json::json;
use serde_json::value::RawValue;
use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::jsonrpc::additions::{self, Report};
use vorpal_bunny_proto::jsonrpc::incoming::{self, Invocation};
use vorpal_bunny_proto::jsonrpc::{Called, FACTORY, Fault, Reply, fields};
use vorpal_bunny_proto::message::Message;
use vorpal_bunny_proto::outbox::Parcel;
use vorpal_bunny_proto::{Error, Kind};

use super::context::{Context, RpcResult, result};
use super::{factory, topology};
use crate::budget::HeldBytes;
use crate::gateway::Gateway;
use crate::relay::TimeLimit;
use crate::sessions::RpcSession;
use crate::upstream::Publishing;
use crate::work::Work;

/// What the relay spends on keeping track of one message, which counts among the bytes in flight.
const MESSAGE_OVERHEAD: usize = size_of::<Parcel<(u64, usize)>>();

/// The JSON of a reply and, after a line feed, any bytes that are attached to it.
pub struct RpcBody {
    pub content_type: &'static str,
    pub bytes: Vec<u8>,
}

/// Fails only where the body is no JSON-RPC request at all.
pub async fn respond(context: Context<'_>, body: Bytes, held: HeldBytes) -> Result<RpcBody, Fault> {
    let (gateway, (request, attached)) = (context.gateway, incoming::split(&body)?);
    let (attached, mut reply) = (body.slice_ref(attached), None);
    let outcome = match (context.service, &*request.method) {
        (FACTORY, "system.describe") => factory::describe(context.host(), true),
        (FACTORY, "open") => Box::pin(factory::open(context, request.params)).await,
        (FACTORY, other) => Err(no_such_procedure(&context, other)),
        (token, procedure) => match gateway.sessions.find(token, Instant::now()) {
            None => Err(Fault::session_gone(token)),
            Some(session) => {
                let outcome = match procedure {
                    additions::REQUEST => await_reply(&session, request.params, attached, held, &mut reply).await,
                    _ => in_session(context, &session, procedure, request.params, attached, held).await,
                };
                session.renew(Instant::now());
                outcome
            }
        },
    };
    let mut bytes = encode_reply(gateway, request.id, outcome).into_bytes();
    let Some(reply) = reply else { return Ok(RpcBody { content_type: "application/json", bytes }) };
    bytes.push(b'\n');
    additions::write_reply(&mut bytes, &reply);
    Ok(RpcBody { content_type: additions::CONTENT_TYPE, bytes })
}

async fn in_session(
    context: Context<'_>,
    session: &RpcSession,
    procedure: &str,
    params: Option<&RawValue>,
    attached: Bytes,
    held: HeldBytes,
) -> RpcResult {
    match procedure {
        additions::PUBLISH => publish(&context, session, attached, held).await,
        additions::AWAIT => match session.pending.take() {
            Some((batch, work)) => report(session, batch, work, context.limit()).await,
            None => Err(Error::unreachable("this session has no batch to wait for").into()),
        },
        additions::PING => session.upstream.ping(context.limit()).await.map_err(Fault::from).and_then(|()| nothing()),
        additions::INVOKE => invoke(session, &attached, context.limit()).await,
        "cast" | "call" => plain(session, params, procedure == "call", held, context.plain_limit()).await,
        "close" => {
            context.gateway.sessions.close(context.service);
            nothing()
        }
        "poll" => Err(topology::not_allowed("poll")),
        "system.describe" => factory::describe(context.host(), false),
        other => Err(no_such_procedure(&context, other)),
    }
}

pub fn encode_reply(gateway: &Gateway, id: Option<&RawValue>, outcome: RpcResult) -> String {
    if let Err(fault) = &outcome {
        gateway.metrics.errors.get_or_create(&[("code", fault.code)]).inc();
    }
    serde_json::to_string(&Reply::new(id, outcome)).expect("a reply is JSON")
}

async fn publish(context: &Context<'_>, session: &RpcSession, records: Bytes, mut held: HeldBytes) -> RpcResult {
    let (messages, limit) = (incoming::messages(records)?, context.limit());
    held.grow_to(held.amount() + messages.len() * MESSAGE_OVERHEAD);
    // A batch may outlast its request, and no further one would be read.
    if messages.len() > 1 && context.gateway.workload.is_closing.get() {
        return Err(Error::unreachable("the gateway is stopping").into());
    }
    report(session, session.upstream.publish(messages, held, limit), context.work.clone(), limit).await
}

/// A batch that is making progress may outlast the request, and is then kept for the next.
async fn report(session: &RpcSession, mut batch: Publishing, work: Work, limit: TimeLimit) -> RpcResult {
    let failures = match batch.count {
        ..=1 => Some(batch.failures().await),
        _ => tokio::time::timeout_at(limit.deadline().into(), batch.failures()).await.ok(),
    };
    let report = Report { count: batch.count, pending: failures.is_none(), failures: failures.unwrap_or_default() };
    session.pending.set(report.pending.then_some((batch, work)));
    result(report)
}

async fn await_reply(
    session: &RpcSession,
    params: Option<&RawValue>,
    record: Bytes,
    held: HeldBytes,
    reply: &mut Option<ReplyMessage>,
) -> RpcResult {
    let (request, length) = incoming::request(params, record)?;
    let outcome = session.upstream.request(request, held, TimeLimit { since: Instant::now(), length }).await;
    let failure = outcome.map(|received| *reply = Some(received)).err();
    result(Report { count: 1, pending: false, failures: failure.into_iter().collect() })
}

async fn invoke(session: &RpcSession, encoded: &[u8], limit: TimeLimit) -> RpcResult {
    called(&call(session, incoming::method(encoded)?, limit).await?)
}

/// `cast` and `call`, which differ only in whether the AMQP reply is passed on.
async fn plain(
    session: &RpcSession,
    params: Option<&RawValue>,
    wants_reply: bool,
    held: HeldBytes,
    limit: TimeLimit,
) -> RpcResult {
    let outcome = async {
        match incoming::invocation(params)? {
            Invocation::Publish(message) => cast(session, message, held, limit).await,
            Invocation::Call(method) => call(session, method, limit)
                .await
                .and_then(|reply| if wants_reply { called(&reply) } else { nothing() }),
            Invocation::Unknown { label, arguments } => {
                Err(Fault::new(404, "AMQP method not found", json!({ "method": label, "args": arguments })))
            }
        }
    };
    outcome.await.inspect_err(|_| session.has_failed_cast.set(session.has_failed_cast.get() || !wants_reply))
}

async fn cast(session: &RpcSession, message: Message, held: HeldBytes, limit: TimeLimit) -> RpcResult {
    match session.upstream.publish(vec![message], held, limit).failures().await.pop() {
        None => nothing(),
        Some(failure) if failure.sent && failure.error.kind.is_outage() => Err(failure.error.unconfirmed().into()),
        Some(failure) => Err(failure.error.into()),
    }
}

/// Each publish is confirmed as it is cast, so a transaction has nothing left to do but own up to failures.
async fn call(session: &RpcSession, method: Method, limit: TimeLimit) -> Result<Method, Fault> {
    match method {
        Method::ConfirmSelect { .. } => Ok(Method::ConfirmSelectOk {}),
        Method::TxSelect {} => {
            session.has_failed_cast.set(false);
            Ok(Method::TxSelectOk {})
        }
        Method::TxCommit {} if session.has_failed_cast.take() => {
            Err(Error::new(Kind::Refused, "a cast since the last commit has failed").into())
        }
        Method::TxCommit {} => Ok(Method::TxCommitOk {}),
        other => Ok(Box::pin(session.upstream.call(topology::vetted(other)?, limit)).await?),
    }
}

fn called(reply: &Method) -> RpcResult {
    result(Called { method: reply.label().into(), args: fields::write_arguments(reply)? })
}

fn nothing() -> RpcResult {
    result([(); 0])
}

fn no_such_procedure(context: &Context, name: &str) -> Fault {
    Fault::no_such_procedure(factory::address(context.host()), name)
}
