//! Reads requests as the gateway gets them. Nothing but a message body is parsed at any great size,
//! since parsed JSON can take thirty times the memory of its text.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::additions::MAX_BATCH;
use super::envelope::Request;
use super::fields;
use crate::amqp::{Method, request_timeout};
use crate::message::{DIRECT_REPLY_TO, Message};
use crate::wire::FRAME_MAX;
use crate::{Error, Quoted, Result};

const MAX_PARSED: usize = 512 << 10;
const MAX_ECHOED: usize = 255;

pub type RawRequest<'a> = Request<'a, &'a RawValue, &'a RawValue>;

/// The parameters of `open`, by position or by name. Not `Debug`, for the password.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenParams {
    pub username: String,
    pub password: String,
    #[serde(default)]
    pub session_timeout: Option<u32>,
    #[serde(default)]
    pub virtual_host: Option<String>,
}

/// What `cast` or `call` asks for.
pub enum Invocation {
    Publish(Message),
    Call(Method),
    Unknown { label: String, arguments: Vec<Value> },
}

#[derive(Deserialize)]
struct InvocationParams<'a> {
    #[serde(borrow)]
    method: &'a RawValue,
    #[serde(borrow)]
    args: &'a RawValue,
    #[serde(default)]
    content: Option<String>,
    #[serde(default, borrow)]
    props: Option<&'a RawValue>,
}

/// Gives the request, and the bytes attached to it.
pub fn split(body: &[u8]) -> Result<(RawRequest<'_>, &[u8])> {
    let mut values = serde_json::Deserializer::from_slice(body).into_iter::<RawRequest>();
    let request = values
        .next()
        .ok_or_else(|| Error::invalid("the request is empty"))?
        .map_err(|error| malformed("the request", &error))?;
    if request.method.len().max(request.id.map_or(0, |id| id.get().len())) > MAX_ECHOED {
        return Err(Error::invalid(format!("the id or the procedure's name is longer than {MAX_ECHOED} bytes")));
    }
    match &body[values.byte_offset()..] {
        [b'\n', attached @ ..] => Ok((request, attached)),
        rest if rest.trim_ascii().is_empty() => Ok((request, &[])),
        _ => Err(Error::invalid("the request is malformed: something follows its JSON")),
    }
}

pub fn open_params(params: Option<&RawValue>) -> Result<OpenParams> {
    parse_small("the list of username, password, sessionTimeout and virtualHost", params)
}

pub fn invocation(params: Option<&RawValue>) -> Result<Invocation> {
    let params: InvocationParams = parse("the list of method, args, content and props", params)?;
    let label: String = parse_small("method", Some(params.method))?;
    let arguments: Vec<Value> = parse_small("args", Some(params.args))?;
    if Method::id_of(&label).is_none() {
        return Ok(Invocation::Unknown { label, arguments });
    }
    let wrong_arguments = || {
        Error::invalid(format!(
            "the args do not fit {}: their number, a type or a length is wrong",
            Quoted(label.as_bytes())
        ))
    };
    match fields::read_method(&label, &arguments).ok_or_else(wrong_arguments)? {
        Method::Publish { immediate: true, .. } => {
            Err(Error::invalid("immediate must be false, as RabbitMQ 3.0 removed it"))
        }
        Method::Publish { exchange, routing_key, mandatory, .. } => {
            let body = params.content.ok_or_else(|| Error::invalid("basic.publish needs a body"))?;
            let properties: Vec<Value> = parse_small("the list of 14 properties", params.props)?;
            Message::new(
                &exchange,
                &routing_key,
                mandatory,
                &mut fields::read_properties(&properties)?,
                body.as_bytes(),
            )
            .map(Invocation::Publish)
        }
        method => Ok(Invocation::Call(method)),
    }
}

/// What is attached to `publish`.
pub fn messages(mut records: Bytes) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    while !records.is_empty() {
        if messages.len() == MAX_BATCH {
            return Err(Error::invalid(format!("a batch holds {MAX_BATCH} messages at most")));
        }
        messages.push(Message::split_from(&mut records)?);
    }
    Ok(messages)
}

/// The parameter of `request`, and what is attached to it.
pub fn request(params: Option<&RawValue>, records: Bytes) -> Result<(Message, Duration)> {
    let [milliseconds]: [f64; 1] = parse_small("the list that holds the timeout", params)?;
    match <[Message; 1]>::try_from(messages(records)?) {
        Ok([message]) if message.properties().reply_to.as_deref() == Some(DIRECT_REPLY_TO) => {
            Ok((message, request_timeout(milliseconds / 1000.0)?))
        }
        _ => Err(Error::invalid("a request is one record, whose reply_to is amq.rabbitmq.reply-to")),
    }
}

/// What is attached to `invoke`.
pub fn method(encoded: &[u8]) -> Result<Method> {
    Some(encoded)
        .filter(|encoded| encoded.len() <= FRAME_MAX)
        .and_then(Method::decode)
        .ok_or_else(|| Error::invalid("the AMQP method is malformed"))
}

fn parse_small<'a, T: Deserialize<'a>>(what: &str, json: Option<&'a RawValue>) -> Result<T> {
    if json.is_some_and(|json| json.get().len() > MAX_PARSED) {
        return Err(Error::invalid(format!("{what} is too large: the limit is {MAX_PARSED} bytes of JSON")));
    }
    parse(what, json)
}

fn parse<'a, T: Deserialize<'a>>(what: &str, json: Option<&'a RawValue>) -> Result<T> {
    serde_json::from_str(json.ok_or_else(|| Error::invalid(format!("{what} is missing")))?.get())
        .map_err(|error| malformed(what, &error))
}

/// serde's text for a value of the wrong type quotes it, and it may be a password.
fn malformed(what: &str, error: &serde_json::Error) -> Error {
    Error::invalid(match error.is_data() {
        true => format!("{what} is malformed: a JSON value is missing or has the wrong type"),
        false => format!("{what} is malformed JSON: {error}"),
    })
}
