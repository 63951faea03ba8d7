//! The class `Subscription`.

use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::Subscription;
use vorpal_bunny_client::net::time_left;

use super::delivery;
use super::entry::method;
use crate::convert::{self, table};
use crate::request::{ScriptSignals, Source, SubscriptionHandle};
use crate::zend::{Call, Class, ClassSpec, MethodSpec, Outcome, object, value};

static CLASS: Class = Class::new();

const METHODS: &[MethodSpec] = &[
    method!("bind", &["string $exchange", "string $routing_key = ''", "array $arguments = []"], "void", bind),
    method!("next", &["?float $timeout = null"], "?VorpalBunny\\Delivery", next),
    method!("close", &[], "void", close),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    CLASS.register(&ClassSpec {
        name: "VorpalBunny\\Subscription",
        properties: &["readonly string $queue"],
        methods: &[METHODS],
        ..ClassSpec::NATIVE
    })
}

pub fn create(subscription: Subscription) -> Outcome {
    let queue = subscription.queue.clone();
    let source = SubscriptionHandle::new(Source::Plain(subscription));
    let created = value::instantiate(CLASS.entry());
    object::set_declared(&created, [value::string(queue)]);
    object::initialize(&created, source)?;
    Ok(created)
}

fn bind(call: &mut Call) -> Outcome {
    let (exchange, routing_key, arguments) =
        (call.string()?, call.string()?, table::from_php("arguments", call.array()?)?);
    call.state::<SubscriptionHandle>()?.with(|source| source.subscription().bind(exchange, routing_key, arguments))?;
    Ok(Zval::null())
}

fn next(call: &mut Call) -> Outcome {
    let (deadline, source) =
        (convert::deadline("timeout", call.nullable_float()?)?, call.state::<SubscriptionHandle>()?);
    loop {
        if let Some(delivery) =
            source.with(|source| source.subscription().next(deadline.map_or(Duration::MAX, time_left)))?
        {
            return delivery::create(delivery, source.id());
        }
        ScriptSignals::find().dispatch()?;
        if source.with(|source| source.subscription().is_closed())
            || deadline.is_some_and(|deadline| Instant::now() >= deadline)
        {
            return Ok(Zval::null());
        }
    }
}

fn close(call: &mut Call) -> Outcome {
    call.state::<SubscriptionHandle>()?.with(|source| source.subscription().close());
    Ok(Zval::null())
}
