//! `VorpalBunny`'s methods for receiving messages.

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{self, Subscription};

use super::bunny::Bunny;
use super::subscription;
use crate::convert::{self, table};
use crate::worker::{self, Settings};
use crate::zend::{Call, MethodSpec, Outcome, handler, value};

pub const METHODS: &[MethodSpec] = &[
    MethodSpec {
        name: "subscribe",
        parameters: &["string $queue = ''", "int $prefetch = 10", "array $arguments = []"],
        returns: "VorpalBunny\\Subscription",
        handler: handler!(subscribe),
    },
    MethodSpec {
        name: "consume",
        parameters: worker::parameters!("string $queue", "callable $handler"),
        returns: "int",
        handler: handler!(consume),
    },
    MethodSpec { name: "stop", parameters: &[], returns: "void", handler: handler!(stop) },
    MethodSpec {
        name: "replayDeadLetters",
        parameters: &["string $queue", "?int $limit = null"],
        returns: "int",
        handler: handler!(replay_dead_letters),
    },
];

fn subscribe(call: &mut Call) -> Outcome {
    let (queue, prefetch) = (call.string()?, convert::prefetch(call.int_or(10)?)?);
    let arguments = table::from_php("arguments", call.array()?)?;
    subscription::create(Subscription::open(&call.state::<Bunny>()?.config, queue, Some(prefetch), None, arguments)?)
}

fn consume(call: &mut Call) -> Outcome {
    let bunny = call.state::<Bunny>()?;
    let run = bunny.runs.start();
    let (queue, handler, settings) = (call.string()?, call.callable()?, Settings::read(call)?);
    worker::run(&bunny.config, &run, queue, &handler, &settings)
}

fn stop(call: &mut Call) -> Outcome {
    call.state::<Bunny>()?.runs.stop();
    Ok(Zval::null())
}

fn replay_dead_letters(call: &mut Call) -> Outcome {
    let (queue, limit) = (call.string()?, convert::limit(call.nullable_int()?)?);
    Ok(value::int(consume::replay(&call.state::<Bunny>()?.config, queue, limit)?))
}
