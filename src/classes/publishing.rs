//! The interface `Publisher`, and `VorpalBunny`'s methods that implement it.

use std::time::SystemTime;

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::Zval;
use vorpal_bunny_client::session::{Session, Verdict};
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::delay::{self, Prefix};
use vorpal_bunny_proto::message::{Delay, Message, Properties};

use super::bunny::Bunny;
use super::entry::method;
use super::exceptions;
use crate::convert::properties;
use crate::request::{self, SESSIONS};
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, value};

pub static INTERFACE: Class = Class::new();

const PARAMETERS: &[&str] = &[
    "string $exchange",
    "string $routing_key",
    "string $message",
    "array $properties = []",
    "bool $mandatory = true",
    "bool $immediate = false",
];

pub const METHODS: &[MethodSpec] = &[
    method!("publish", PARAMETERS, "bool", publish),
    method!("publishDeferred", PARAMETERS.split_at(5).0, "void", publish_deferred),
    method!("flush", &[], "int", flush),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    INTERFACE.register(&ClassSpec {
        name: "VorpalBunny\\Publisher",
        flags: ClassFlags::Interface,
        methods: &[METHODS],
        is_native: false,
        ..ClassSpec::NATIVE
    })
}

/// A message as the caller gave it.
struct Draft<'a> {
    exchange: &'a [u8],
    routing_key: &'a [u8],
    body: &'a [u8],
    properties: Properties<'a>,
    delay: Option<Delay>,
    mandatory: bool,
}

impl<'a> Draft<'a> {
    fn read(call: &mut Call<'a>) -> Outcome<Self> {
        let (exchange, routing_key, body) = (call.string()?, call.string()?, call.string()?);
        let (properties, delay) = properties::with_delay_from_php(call.array()?)?;
        let mut draft = Self { exchange, routing_key, body, properties, delay, mandatory: call.bool()? };
        let bunny = call.state::<Bunny>()?;
        bunny.headers.add_to(&mut draft.properties, call.this(), &bunny.config)?;
        Ok(draft)
    }

    fn encode(self, session: &mut Session, delay_prefix: &Prefix) -> Result<Message> {
        let mut properties = self.properties;
        session.defaults.fill(&mut properties);
        let mut encode = |body| Message::new(self.exchange, self.routing_key, self.mandatory, &mut properties, body);
        match self.delay {
            None => encode(self.body),
            Some(delay) => delay::wrap(encode(b"")?, self.body, delay, delay_prefix, SystemTime::now()),
        }
    }
}

fn publish(call: &mut Call) -> Outcome {
    let (draft, bunny) = (Draft::read(call)?, call.state::<Bunny>()?);
    if call.bool()? {
        return Err(Abort::invalid(
            "$immediate must be false, as RabbitMQ 3.0 removed it; an expiration of 0 comes closest",
        ));
    }
    request::with(|request| request.count_published(draft.body.len()));
    let encode = |session: &mut Session| draft.encode(session, &bunny.config.delay_prefix);
    let verdict = with_setups(bunny, call, encode, Session::publish)?;
    verdict.map(|()| value::bool(true)).map_err(|failure| Abort::Throw(exceptions::for_message(&failure)))
}

/// Encodes a message and sends it, after the object's setups if it has any. A message that missed its way is in no
/// queue. So it can go once more, after the setups have had their chance.
pub fn with_setups<T>(
    bunny: &Bunny,
    call: &Call,
    encode: impl FnOnce(&mut Session) -> Result<Message>,
    send: impl Fn(&mut Session, Message) -> Verdict<T>,
) -> Outcome<Verdict<T>> {
    let Bunny { config, setups, .. } = bunny;
    let has_setups = setups.apply(config);
    if has_setups {
        setups.refresh(&call.this_value(), config)?;
    }
    let missed = match SESSIONS.with(config, |session| encode(session).map(|message| send(session, message)))? {
        Err(failure) if has_setups && failure.has_missed_its_way() => failure,
        verdict => return Ok(verdict),
    };
    setups.refresh(&call.this_value(), config)?;
    Ok(SESSIONS.with(config, |session| {
        let (since, verdict) = (session.generation(), send(session, missed.message.clone()));
        if verdict.as_ref().is_err_and(|failure| failure.has_missed_its_way()) {
            setups.keep(session, since);
        }
        verdict
    }))
}

fn publish_deferred(call: &mut Call) -> Outcome {
    let (draft, bunny) = (Draft::read(call)?, call.state::<Bunny>()?);
    // An outage is no reason to refuse a deferred message, nor to make each one wait for a connection.
    let is_reachable = |session: &mut Session| session.has_link() && (session.is_open() || session.open().is_ok());
    if bunny.setups.apply(&bunny.config) && SESSIONS.with(&bunny.config, is_reachable) {
        bunny.setups.refresh(&call.this_value(), &bunny.config)?;
    }
    let (outcome, orphaned) = request::with(|request| {
        request.count_published(draft.body.len());
        SESSIONS.with(&bunny.config, |session| match draft.encode(session, &bunny.config.delay_prefix) {
            Ok(message) => request.deferred().add(session, &bunny.config, bunny.owner.id(), message),
            Err(error) => (Err(error), Vec::new()),
        })
    });
    request::report_failures(&orphaned);
    request::give_way();
    outcome?;
    Ok(Zval::null())
}

fn flush(call: &mut Call) -> Outcome {
    let bunny = call.state::<Bunny>()?;
    match request::with(|request| request.deferred().flush_owner(&bunny.config, bunny.owner.id())) {
        (count, failures) if failures.is_empty() => Ok(value::int(count)),
        (_, failures) => Err(Abort::Throw(exceptions::for_flush(failures)?)),
    }
}
