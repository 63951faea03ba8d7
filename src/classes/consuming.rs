//! `VorpalBunny`'s methods for receiving messages.

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{self, Subscription};

use super::bunny::Bunny;
use super::entry::method;
use super::subscription;
use super::worker::{self, Settings};
use crate::convert::{self, table};
use crate::request::{self, Run};
use crate::zend::{Call, MethodSpec, Outcome, value};

pub const METHODS: &[MethodSpec] = &[
    method!(
        "subscribe",
        &["string $queue = ''", "int $prefetch = 10", "array $arguments = []"],
        "VorpalBunny\\Subscription",
        subscribe
    ),
    method!("consume", worker::parameters!("string $queue", "callable $handler"), "int", consume),
    method!("stop", &[], "void", stop),
    method!("replayDeadLetters", &["string $queue", "?int $limit = null"], "int", replay_dead_letters),
];

fn subscribe(call: &mut Call) -> Outcome {
    let (queue, prefetch) = (call.string()?, convert::prefetch(call.int()?)?);
    let arguments = table::from_php("arguments", call.array()?)?;
    subscription::create(Subscription::open(&call.state::<Bunny>()?.config, queue, Some(prefetch), None, arguments)?)
}

fn consume(call: &mut Call) -> Outcome {
    let bunny = call.state::<Bunny>()?;
    let run = Run::start(&bunny.owner)?;
    let (queue, handler, settings) = (call.string()?, call.callable()?, Settings::read(call)?);
    worker::run(&bunny.config, &run, queue, &handler, &settings)
}

fn stop(call: &mut Call) -> Outcome {
    let owner = call.state::<Bunny>()?.owner.id();
    request::with(|request| request.runs.stop(owner));
    Ok(Zval::null())
}

fn replay_dead_letters(call: &mut Call) -> Outcome {
    let (queue, limit) = (call.string()?, convert::limit(call.nullable_int()?)?);
    Ok(value::int(consume::replay(&call.state::<Bunny>()?.config, queue, limit)?))
}
