//! `VorpalBunny`'s methods for receiving messages.

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{Subscription, Usage, dead_letters};
use vorpal_bunny_proto::consume::Plan;

use super::bunny::Bunny;
use super::entry::method;
use super::worker_settings::{Batching, Settings, parameters};
use super::{delivery, listing, subscription, worker};
use crate::convert::{self, receiving, table};
use crate::request::{self, Run, SubscriptionId};
use crate::zend::{Call, MethodSpec, Outcome, value};

pub const METHODS: &[MethodSpec] = &[
    method!(
        "subscribe",
        &["string|array $queue = ''", "int $prefetch = 10", "array $arguments = []"],
        "VorpalBunny\\Subscription",
        subscribe
    ),
    method!("get", &["string $queue"], "?VorpalBunny\\Delivery", get),
    method!(
        "consume",
        parameters!("string|array $queue", "callable $handler", "?int $prefetch = null"),
        "int",
        consume
    ),
    method!(
        "consumeBatch",
        parameters!("string|array $queue", "callable $handler", "int $size = 100", "float $wait = 0.2"),
        "int",
        consume_batch
    ),
    method!("stop", &[], "void", stop),
    method!("deadLetters", &["string $queue"], "iterable", |call| listing::create(call.string()?, call.this_value())),
    method!("replayDeadLetters", &["string $queue", "?int $limit = null"], "int", replay_dead_letters),
];

fn subscribe(call: &mut Call) -> Outcome {
    let plan = Plan {
        queues: receiving::queues(call, true)?,
        ceiling: Some(receiving::count("prefetch", call.int()?)?),
        arguments: table::from_php("arguments", call.array()?)?,
        ..Plan::default()
    };
    subscription::create(Subscription::open(&call.state::<Bunny>()?.config, plan, Usage::OwnLoop)?, call.this_value())
}

fn get(call: &mut Call) -> Outcome {
    let (queue, getter) = (call.string()?, SubscriptionId::of_getter(&call.state::<Bunny>()?.config)?);
    let found = getter.with(|subscription| subscription.get(queue)).expect("it lasts for the request")?;
    found.map_or(Ok(Zval::null()), |delivery| delivery::create(delivery, getter, &call.this_value()))
}

fn consume(call: &mut Call) -> Outcome {
    let run = Run::start(&call.state::<Bunny>()?.owner)?;
    let (queues, handler, ceiling) = (receiving::queues(call, false)?, call.callable()?, receiving::ceiling(call)?);
    let (orders, settings) = Settings::read(call, queues, ceiling, None)?;
    worker::run(&call.this_value(), &run, &handler, orders, &settings)
}

fn consume_batch(call: &mut Call) -> Outcome {
    let run = Run::start(&call.state::<Bunny>()?.owner)?;
    let (queues, handler, batching) = (receiving::queues(call, false)?, call.callable()?, Batching::read(call)?);
    let (orders, settings) = Settings::read(call, queues, None, Some(batching))?;
    worker::run(&call.this_value(), &run, &handler, orders, &settings)
}

fn stop(call: &mut Call) -> Outcome {
    let owner = call.state::<Bunny>()?.owner.id();
    request::with(|request| request.runs.stop(owner));
    Ok(Zval::null())
}

fn replay_dead_letters(call: &mut Call) -> Outcome {
    let (queue, limit) = (call.string()?, convert::limit(call.nullable_int()?)?);
    Ok(value::int(dead_letters::replay(&call.state::<Bunny>()?.config, queue, limit)?))
}
