//! The class `Delivery`.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{Delivery, Fate, Original, Reason, Settlement};

use super::subscription::Source;
use crate::convert::{json, properties, table};
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, builtin, engine, handler, object, value};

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

const METHODS: &[MethodSpec] = &[
    MethodSpec {
        name: "__construct",
        parameters: &[
            "string $body = ''",
            "string $routing_key = ''",
            "string $exchange = ''",
            "array $properties = []",
            "int $attempt = 1",
            "bool $redelivered = false",
        ],
        returns: "",
        handler: handler!(construct),
    },
    MethodSpec {
        name: "json",
        parameters: &[],
        returns: "mixed",
        handler: handler!(|call| json::decode(object::declared_string(call.this(), BODY))),
    },
    MethodSpec {
        name: "ack",
        parameters: &[],
        returns: "void",
        handler: handler!(|call| settle(call, Settlement::Acked)),
    },
    MethodSpec { name: "reject", parameters: &["bool $requeue"], returns: "void", handler: handler!(reject) },
    MethodSpec { name: "settlement", parameters: &[], returns: "?string", handler: handler!(settlement) },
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
    /// Weak, so that keeping a delivery does not keep its subscription open.
    source: Option<Weak<Source>>,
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
        let settle = |source: Rc<Source>| source.subscription().settle(self.delivery.take(), settlement);
        if let Some(is_in_time) = self.source().map_or(Some(true), settle) {
            self.was_taken_back.set(!is_in_time);
            self.record(if is_in_time { settlement } else { Settlement::Requeued });
        }
    }

    /// Hands it to the retry policy or, where there is none, to the broker's rules.
    pub fn fail(&self, reason: &Reason) -> vorpal_bunny_proto::Result<Option<Fate>> {
        let source = self.source();
        let Some(Source::Retrying(consumer)) = source.as_deref() else {
            self.settle(Settlement::Rejected);
            return Ok(None);
        };
        let fate = consumer.fail(&mut self.delivery.borrow_mut(), reason)?;
        self.was_taken_back.set(fate == Fate::Returned);
        self.record(if fate == Fate::Dead { Settlement::Rejected } else { Settlement::Requeued });
        Ok(Some(fate))
    }

    fn source(&self) -> Option<Rc<Source>> {
        self.source.as_ref()?.upgrade()
    }

    fn record(&self, settlement: Settlement) {
        self.settlement.set(Some(settlement));
        self.delivery.take();
    }
}

pub fn create(delivery: Delivery, source: &Rc<Source>) -> Outcome {
    let receipt =
        Rc::new(Receipt { source: Some(Rc::downgrade(source)), delivery: delivery.into(), ..Receipt::default() });
    engine::guarded(|| {
        let (created, delivery) = (object::instantiate(CLASS.entry()), receipt.delivery.borrow());
        initialize(&created, Original::of(&delivery), delivery.redelivered, receipt.clone()).map(|()| created)
    })?
}

fn construct(call: &mut Call) -> Outcome {
    let (body, routing_key, exchange) = (call.string()?, call.string()?.to_vec(), call.string()?.to_vec());
    let properties = properties::from_php(call.array()?)?;
    let failed_attempts = call
        .int_or(1)?
        .saturating_sub(1)
        .try_into()
        .map_err(|_| Abort::invalid("$attempt must be from 1 to 4294967296"))?;
    let original = Original { exchange, routing_key, properties, failed_attempts, notes: Default::default(), body };
    initialize(call.this(), original, call.bool_or(false)?, Rc::default())?;
    Ok(Zval::null())
}

fn initialize(target: &Zval, mut original: Original, redelivered: bool, receipt: Rc<Receipt>) -> Outcome<()> {
    let properties = properties::to_php(original.properties_to_pass_on())?;
    let mut headers = original.properties.headers.take().unwrap_or_default();
    headers.0.append(&mut original.notes.0);
    let declared = [
        value::string(original.body),
        value::string(original.exchange),
        value::string(original.routing_key),
        properties,
        table::to_php(&headers)?,
        value::nullable_string(original.properties.user_id),
        value::bool(redelivered),
        value::int(u64::from(original.failed_attempts) + 1),
    ];
    object::initialize(target, receipt)?;
    object::set_declared(target, declared);
    Ok(())
}

fn reject(call: &mut Call) -> Outcome {
    let requeue = call.bool_or(false)?;
    settle(call, if requeue { Settlement::Requeued } else { Settlement::Rejected })
}

fn settle(call: &Call, settlement: Settlement) -> Outcome {
    let receipt = call.state::<Receipt>()?;
    let too_late = |message: &str| Err(Abort::Throw(engine::exception(builtin::logic_exception(), message, 0)));
    match receipt.settlement.get() {
        None if receipt.source.is_some() && receipt.source().is_none() => {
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
