//! The class `Delivery`.

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::consume::describe_for_log;
use vorpal_bunny_proto::amqp::ReplyMessage;
use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::message::Properties;
use vorpal_bunny_proto::retry::{Disposal, Envelope, Fate, Reason, delay_in_milliseconds, queues};

use super::entry::method;
use super::receipt::{Receipt, intended_fate};
use crate::convert::{json, properties, table};
use crate::request::SubscriptionId;
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, builtin, engine, exception, object, value};

pub static CLASS: Class = Class::new();

const PROPERTIES: &[&str] = &[
    "readonly string $body",
    "readonly string $exchange",
    "readonly string $routing_key",
    "readonly array $properties",
    "readonly array $headers",
    "readonly ?string $user_id",
    "readonly bool $redelivered",
    "readonly int $attempt",
    "readonly string $queue",
];
const BODY: usize = 0;
pub const ROUTING_KEY: usize = 2;
const MESSAGE_PROPERTIES: usize = 3;
const ATTEMPT: usize = 7;
const QUEUE: usize = 8;
/// A delivery that can be replied to holds the `VorpalBunny` that it came through.
const BUNNY: usize = 0;

const METHODS: &[MethodSpec] = &[
    method!(
        "__construct",
        &[
            "string $body = ''",
            "string $routing_key = ''",
            "string $exchange = ''",
            "array $properties = []",
            "int $attempt = 1",
            "bool $redelivered = false",
        ],
        "",
        construct
    ),
    method!("json", &[], "mixed", json),
    method!("ack", &[], "void", |call| dispose(call, Disposal::Settle(Settlement::Ack))),
    method!("reject", &["bool $requeue"], "void", reject),
    method!("retry", &["float $after"], "void", retry),
    method!("release", &[], "void", |call| dispose(call, Disposal::Settle(Settlement::Release))),
    method!("reply", &["string $body", "array $properties = []"], "void", reply),
    method!("isLive", &[], "bool", is_live),
    method!("settlement", &[], "?string", settlement),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    CLASS.register(&ClassSpec {
        name: "VorpalBunny\\Delivery",
        flags: ClassFlags::Final,
        properties: PROPERTIES,
        methods: &[METHODS],
        ..ClassSpec::NATIVE
    })
}

/// `bunny` is the object that replies are published through.
pub fn create(delivery: Delivery, source: SubscriptionId, bunny: &Zval) -> Outcome {
    let envelope = source.with(|subscription| subscription.envelope(&delivery)).expect("it has just come from there");
    let can_be_replied_to = envelope.properties.reply_to.is_some();
    let created = describe(None, envelope, &delivery.queue, delivery.redelivered)?;
    object::initialize(&created, Receipt::new(delivery, source))?;
    if can_be_replied_to {
        object::hold(&created, bunny.shallow_clone());
    }
    Ok(created)
}

/// The answer to a request. The broker has forgotten it already, so settling it only records that.
pub fn of_reply(reply: ReplyMessage) -> Outcome {
    let ReplyMessage { exchange, routing_key, content } = reply;
    let (properties, body) = (Properties::read(&content.properties).unwrap_or_default(), &content.body);
    let created =
        describe(None, Envelope { exchange, routing_key, properties, body, ..Envelope::default() }, b"", false)?;
    object::initialize(&created, Receipt::default())?;
    Ok(created)
}

/// From its properties, since a settled delivery has nothing else left.
pub fn for_log(delivery: &Zval) -> String {
    let (queue, key) = (object::declared_string(delivery, QUEUE), object::declared_string(delivery, ROUTING_KEY));
    let properties = object::declared_array(delivery, MESSAGE_PROPERTIES);
    let id = properties.array().and_then(|properties| properties.get("message_id"));
    let [queue, id, key] = [Some(&queue), id, Some(&key)].map(|text| text.and_then(value::bytes).unwrap_or_default());
    describe_for_log(queue, id, key, object::declared(delivery, ATTEMPT).long().unwrap_or(1) as u64)
}

fn construct(call: &mut Call) -> Outcome {
    let (body, routing_key, exchange) = (call.string()?, call.string()?.to_vec(), call.string()?.to_vec());
    let properties = properties::from_php(call.array()?)?;
    let failed_attempts = call
        .int()?
        .saturating_sub(1)
        .try_into()
        .map_err(|_| Abort::invalid("$attempt must be from 1 to 4294967296"))?;
    let envelope = Envelope { exchange, routing_key, properties, failed_attempts, body, ..Envelope::default() };
    let redelivered = call.bool()?;
    object::initialize(call.this(), Receipt::default())?;
    describe(Some(&call.this_value()), envelope, b"", redelivered)?;
    Ok(Zval::null())
}

/// Fills in the properties of `target`, or of a new object. A body may be past PHP's memory limit, so all that
/// has to be freed after that fatal error is made before the guarded part.
fn describe(target: Option<&Zval>, mut envelope: Envelope, queue: &[u8], redelivered: bool) -> Outcome {
    let mut properties = envelope.properties_to_pass_on();
    let mut headers = envelope.properties.headers.take().unwrap_or_default();
    headers.0.append(&mut envelope.notes.0);
    // A dead letter is not on its way to another attempt, so it shows the one that it failed at.
    let is_dead = queues::owner_of_dead(queue).is_some();
    let attempt = (u64::from(envelope.failed_attempts) + u64::from(!is_dead)).max(1);
    engine::guarded(|| {
        let declared = [
            value::string(envelope.body),
            value::string(&envelope.exchange),
            value::string(&envelope.routing_key),
            properties::to_php(&mut properties)?,
            table::to_php(&headers)?,
            value::nullable_string(envelope.properties.user_id.as_ref()),
            value::bool(redelivered),
            value::int(attempt),
            value::string(queue),
        ];
        let object = target.map_or_else(|| value::instantiate(CLASS.entry()), Zval::shallow_clone);
        object::set_declared(&object, declared);
        Ok(object)
    })?
}

fn json(call: &mut Call) -> Outcome {
    json::decode(object::declared_string(call.this(), BODY), &object::declared_array(call.this(), MESSAGE_PROPERTIES))
}

fn reject(call: &mut Call) -> Outcome {
    if call.bool()? {
        return dispose(call, Disposal::Settle(Settlement::Requeue));
    }
    match call.state::<Receipt>()?.with(|subscription, _| subscription.is_worker) {
        Some(true) => {
            dispose(call, Disposal::Fail(&Reason { is_final: true, ..said_by_caller("rejected by the handler") }))
        }
        _ => dispose(call, Disposal::Settle(Settlement::Reject)),
    }
}

fn retry(call: &mut Call) -> Outcome {
    let milliseconds = delay_in_milliseconds("$after", call.float()?)?;
    dispose(call, Disposal::Retry(&said_by_caller("retry() was called"), milliseconds))
}

fn said_by_caller(message: &str) -> Reason {
    Reason { message: message.into(), ..Reason::default() }
}

fn dispose(call: &Call, disposal: Disposal) -> Outcome {
    let receipt = call.state::<Receipt>()?;
    let too_late = |message: &str| Err(Abort::Throw(exception::create(builtin::logic_exception(), message, 0)));
    match (receipt.fate(), receipt.with(|subscription, _| subscription.is_own())) {
        (None, None) if receipt.source.is_some() => {
            return too_late(
                "this delivery went back to the queue when its Subscription was destroyed: keep that in a variable",
            );
        }
        // In a forked child, the delivery is still the parent's.
        (None, Some(false)) => {}
        (None, _) => _ = receipt.dispose(disposal)?,
        // Its connection ended first, so nothing that the caller says of it can be wrong.
        (Some(Fate::TakenBack), _) => {}
        (Some(earlier), _) if label(earlier) == label(intended_fate(disposal)) => {}
        (Some(earlier), _) => return too_late(&format!("this delivery has already been {}", label(earlier))),
    }
    Ok(Zval::null())
}

fn reply(call: &mut Call) -> Outcome {
    let (body, given) = (call.string()?, call.array()?);
    let request = object::declared_array(call.this(), MESSAGE_PROPERTIES);
    let property = |name| request.array().and_then(|request| request.get(name)).map(Zval::shallow_clone);
    let reply_to = property("reply_to").filter(|address| !value::is_blank(address));
    let reply_to =
        reply_to.ok_or_else(|| Abort::invalid("this message has no reply_to, so a reply has nowhere to go"))?;
    let mut properties = given.map_or_else(ZendHashTable::new, ToOwned::to_owned);
    if let Some(id) = property("correlation_id").filter(|_| !properties::is_given(given, "correlation_id")) {
        value::insert(&mut properties, b"correlation_id", id);
    }
    if call.state::<Receipt>()?.source.is_some() {
        // It is not mandatory: that the requester has stopped waiting is no failure of the job.
        let arguments =
            [value::string(""), reply_to, value::string(body), value::of_array(properties), value::bool(false)];
        engine::call_method(&object::held(call.this(), BUNNY), "publish", arguments)?;
    }
    Ok(Zval::null())
}

fn is_live(call: &mut Call) -> Outcome {
    let receipt = call.state::<Receipt>()?;
    let is_held = || receipt.with(|subscription, held| subscription.holds(&held.delivery));
    Ok(value::bool(receipt.fate().is_none() && is_held().unwrap_or(receipt.source.is_none())))
}

fn settlement(call: &mut Call) -> Outcome {
    Ok(value::nullable_string(call.state::<Receipt>()?.fate().map(label)))
}

fn label(fate: Fate) -> &'static str {
    match fate {
        Fate::Acked => "acked",
        Fate::Requeued | Fate::Waits { .. } | Fate::TakenBack => "requeued",
        Fate::Rejected | Fate::Dead => "rejected",
    }
}
