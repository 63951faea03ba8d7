//! `VorpalBunny`'s methods that wait for an answer of their own: `request()` and `ping()`.

use std::time::Instant;

use ext_php_rs::types::Zval;
use vorpal_bunny_client::session::Session;
use vorpal_bunny_proto::amqp::{prepare_request, request_timeout};
use vorpal_bunny_proto::message::Message;

use super::bunny::Bunny;
use super::entry::method;
use super::publishing::with_setups;
use super::{delivery, exceptions};
use crate::convert::properties;
use crate::request::{self, SESSIONS};
use crate::zend::{Abort, Call, MethodSpec, Outcome};

pub const METHODS: &[MethodSpec] = &[
    method!(
        "request",
        &[
            "string $exchange",
            "string $routing_key",
            "string $message",
            "array $properties = []",
            "float $timeout = 3.0",
        ],
        "VorpalBunny\\Delivery",
        request
    ),
    method!("ping", &[], "void", ping),
];

fn request(call: &mut Call) -> Outcome {
    let (exchange, routing_key, body) = (call.string()?, call.string()?, call.string()?);
    let (mut properties, timeout) = (properties::from_php(call.array()?)?, request_timeout(call.float()?)?);
    let bunny = call.state::<Bunny>()?;
    prepare_request(&mut properties, timeout)?;
    bunny.headers.add_to(&mut properties, call.this(), &bunny.config)?;
    request::with(|request| request.count_published(body.len()));
    let encode = |session: &mut Session| {
        let mut properties = properties;
        session.defaults.fill(&mut properties);
        // Nothing here needs it, but many responders insist on one.
        properties.correlation_id = properties.correlation_id.take().or_else(|| properties.message_id.clone());
        Message::new(exchange, routing_key, true, &mut properties, body)
    };
    let send = |session: &mut Session, message| session.request(message, Instant::now() + timeout);
    match with_setups(bunny, call, encode, send)? {
        Ok(reply) => delivery::of_reply(reply),
        Err(failure) => Err(Abort::Throw(exceptions::for_message(&failure))),
    }
}

fn ping(call: &mut Call) -> Outcome {
    SESSIONS.with(&call.state::<Bunny>()?.config, Session::ping)?;
    Ok(Zval::null())
}
