//! The class `Delivery`.

use std::cell::{Cell, RefCell};

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{Delivery, Fate, Original, Reason, Settlement};
use vorpal_bunny_proto::amqp::ReplyMessage;
use vorpal_bunny_proto::message::Properties;

use super::entry::method;
use crate::convert::{json, properties, table};
use crate::request::{Source, SubscriptionId};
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
];
const BODY: usize = 0;
pub const ROUTING_KEY: usize = 2;
const MESSAGE_PROPERTIES: usize = 3;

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
    method!("ack", &[], "void", |call| settle(call, Settlement::Acked)),
    method!("reject", &["bool $requeue"], "void", reject),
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

/// The broker's side of a delivery.
#[derive(Default)]
pub struct Receipt {
    source: Option<SubscriptionId>,
    /// Emptied once it is settled.
    delivery: RefCell<Delivery>,
    pub settlement: Cell<Option<Settlement>>,
    /// Its connection ended first, so nothing that the handler says of it can be wrong.
    was_taken_back: Cell<bool>,
    /// A dispatcher had no listener for it.
    pub was_unheard: Cell<bool>,
}

impl Receipt {
    pub fn settle(&self, settlement: Settlement) {
        let settle = |source: &Source| source.subscription().settle(self.delivery.take(), settlement);
        if let Some(is_in_time) = self.source.and_then(|source| source.with(settle)).unwrap_or(Some(true)) {
            self.was_taken_back.set(!is_in_time);
            self.record(if is_in_time { settlement } else { Settlement::Requeued });
        }
    }

    /// Hands it to the retry policy or, where there is none, to the broker's rules.
    pub fn fail(&self, reason: &Reason) -> vorpal_bunny_proto::Result<Option<Fate>> {
        let retry = |source: &Source| match source {
            Source::Retrying(consumer) => Some(consumer.fail(&mut self.delivery.borrow_mut(), reason)),
            Source::Plain(_) => None,
        };
        let Some(fate) = self.source.and_then(|source| source.with(retry)).flatten().transpose()? else {
            self.settle(Settlement::Rejected);
            return Ok(None);
        };
        self.was_taken_back.set(fate == Fate::Returned);
        self.record(if fate == Fate::Dead { Settlement::Rejected } else { Settlement::Requeued });
        Ok(Some(fate))
    }

    fn record(&self, settlement: Settlement) {
        self.settlement.set(Some(settlement));
        self.delivery.take();
    }
}

pub fn create(delivery: Delivery, source: SubscriptionId) -> Outcome {
    let created = describe(None, Original::of(&delivery), delivery.redelivered)?;
    object::initialize(&created, Receipt { source: Some(source), delivery: delivery.into(), ..Receipt::default() })?;
    Ok(created)
}

/// The answer to a request. The broker has forgotten it already, so settling it only records that.
pub fn of_reply(reply: ReplyMessage) -> Outcome {
    let ReplyMessage { exchange, routing_key, content } = reply;
    let (properties, body) = (Properties::read(&content.properties).unwrap_or_default(), &content.body);
    let original = Original { exchange, routing_key, properties, failed_attempts: 0, notes: Default::default(), body };
    let created = describe(None, original, false)?;
    object::initialize(&created, Receipt::default())?;
    Ok(created)
}

fn construct(call: &mut Call) -> Outcome {
    let (body, routing_key, exchange) = (call.string()?, call.string()?.to_vec(), call.string()?.to_vec());
    let properties = properties::from_php(call.array()?)?;
    let failed_attempts = call
        .int()?
        .saturating_sub(1)
        .try_into()
        .map_err(|_| Abort::invalid("$attempt must be from 1 to 4294967296"))?;
    let original = Original { exchange, routing_key, properties, failed_attempts, notes: Default::default(), body };
    let redelivered = call.bool()?;
    object::initialize(call.this(), Receipt::default())?;
    describe(Some(&call.this_value()), original, redelivered)?;
    Ok(Zval::null())
}

/// Fills in the properties of `target`, or of a new object. A body may be past PHP's memory limit, so all that
/// has to be freed after that fatal error is made before the guarded part.
fn describe(target: Option<&Zval>, mut original: Original, redelivered: bool) -> Outcome {
    let mut properties = original.properties_to_pass_on();
    let mut headers = original.properties.headers.take().unwrap_or_default();
    headers.0.append(&mut original.notes.0);
    engine::guarded(|| {
        let declared = [
            value::string(original.body),
            value::string(&original.exchange),
            value::string(&original.routing_key),
            properties::to_php(&mut properties)?,
            table::to_php(&headers)?,
            value::nullable_string(original.properties.user_id.as_ref()),
            value::bool(redelivered),
            value::int(u64::from(original.failed_attempts) + 1),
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
    let requeue = call.bool()?;
    settle(call, if requeue { Settlement::Requeued } else { Settlement::Rejected })
}

fn settle(call: &Call, settlement: Settlement) -> Outcome {
    let receipt = call.state::<Receipt>()?;
    let too_late = |message: &str| Err(Abort::Throw(exception::create(builtin::logic_exception(), message, 0)));
    match receipt.settlement.get() {
        None if receipt.source.is_some_and(|source| source.with(|_| ()).is_none()) => {
            return too_late(
                "this delivery went back to the queue when its Subscription was destroyed: keep that in a variable",
            );
        }
        None if settlement == Settlement::Rejected => {
            receipt.fail(&Reason { class: Vec::new(), message: "rejected by the handler".into(), is_final: true })?;
        }
        None => receipt.settle(settlement),
        Some(earlier) if earlier == settlement || receipt.was_taken_back.get() => {}
        Some(earlier) => return too_late(&format!("this delivery has already been {}", label(earlier))),
    }
    Ok(Zval::null())
}

fn settlement(call: &mut Call) -> Outcome {
    Ok(value::nullable_string(call.state::<Receipt>()?.settlement.get().map(label)))
}

fn label(settlement: Settlement) -> &'static str {
    match settlement {
        Settlement::Acked => "acked",
        Settlement::Requeued => "requeued",
        Settlement::Rejected => "rejected",
    }
}
