//! `VorpalBunny`'s methods for exchanges, queues and bindings.

use ext_php_rs::types::Zval;
use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::topology::{self, Binding, Lifetime};
use vorpal_bunny_proto::wire::check_short;

use super::bunny::Bunny;
use super::entry::method;
use crate::convert::table;
use crate::request::SESSIONS;
use crate::zend::{Abort, Call, MethodSpec, Outcome, value};

const NAME: &[&str] = &["string $name"];
const QUEUE_BINDING: &[&str] =
    &["string $queue", "string $exchange", "string $routing_key = ''", "array $arguments = []"];
const EXCHANGE_BINDING: &[&str] =
    &["string $destination", "string $source", "string $routing_key = ''", "array $arguments = []"];

pub const METHODS: &[MethodSpec] = &[
    method!("setup", &["string $name", "callable $declare"], "void", setup),
    method!(
        "declareExchange",
        &[
            "string $name",
            "string $type = 'direct'",
            "bool $durable = true",
            "bool $auto_delete = false",
            "array $arguments = []",
        ],
        "void",
        declare_exchange
    ),
    method!(
        "declareQueue",
        &[
            "string $name",
            "?string $type = null",
            "bool $durable = true",
            "bool $auto_delete = false",
            "array $arguments = []",
        ],
        "void",
        declare_queue
    ),
    method!("bindQueue", QUEUE_BINDING, "void", |call| bind(call, Binding::BindQueue)),
    method!("unbindQueue", QUEUE_BINDING, "void", |call| bind(call, Binding::UnbindQueue)),
    method!("bindExchange", EXCHANGE_BINDING, "void", |call| bind(call, Binding::BindExchange)),
    method!("unbindExchange", EXCHANGE_BINDING, "void", |call| bind(call, Binding::UnbindExchange)),
    method!("inspectQueue", NAME, "?array", inspect_queue),
    method!("purgeQueue", NAME, "int", |call| count_removed(call, topology::purge_queue)),
    method!("deleteQueue", NAME, "int", |call| count_removed(call, topology::delete_queue)),
    method!("deleteExchange", NAME, "void", delete_exchange),
];

fn setup(call: &mut Call) -> Outcome {
    let (name, declare, bunny) = (call.string()?, call.callable()?, call.state::<Bunny>()?);
    if name.trim_ascii().is_empty() {
        return Err(Abort::invalid("the setup's name is empty"));
    }
    check_short("the setup's name", name)?;
    bunny.setups.add(&call.this_value(), &bunny.config, name, declare).map(|()| Zval::null())
}

fn declare_exchange(call: &mut Call) -> Outcome {
    let (name, kind, lifetime) = (call.string()?, call.string()?, lifetime(call)?);
    let method = topology::declare_exchange(name, kind, lifetime, table::from_php("arguments", call.array()?)?)?;
    send(call, &method).map(|_| Zval::null())
}

fn declare_queue(call: &mut Call) -> Outcome {
    let (name, kind, lifetime) = (call.string()?, call.nullable_string()?, lifetime(call)?);
    let method = topology::declare_queue(name, kind, lifetime, table::from_php("arguments", call.array()?)?)?;
    send(call, &method).map(|_| Zval::null())
}

fn bind(call: &mut Call, binding: Binding) -> Outcome {
    let method =
        binding.method(call.string()?, call.string()?, call.string()?, table::from_php("arguments", call.array()?)?)?;
    send(call, &method).map(|_| Zval::null())
}

fn inspect_queue(call: &mut Call) -> Outcome {
    let method = topology::inspect_queue(call.string()?)?;
    match send(call, &method) {
        Ok(Method::QueueDeclareOk { messages, consumers, .. }) => {
            Ok(value::map([("messages", value::int(messages)), ("consumers", value::int(consumers))]))
        }
        Ok(other) => Err(unexpected(&other)),
        Err(Abort::Client(error)) if error.is_not_found() => Ok(Zval::null()),
        Err(abort) => Err(abort),
    }
}

fn count_removed(call: &mut Call, method_for: fn(&[u8]) -> vorpal_bunny_proto::Result<Method>) -> Outcome {
    let method = method_for(call.string()?)?;
    match send(call, &method)? {
        Method::QueuePurgeOk { messages } | Method::QueueDeleteOk { messages } => Ok(value::int(messages)),
        other => Err(unexpected(&other)),
    }
}

fn delete_exchange(call: &mut Call) -> Outcome {
    let method = topology::delete_exchange(call.string()?)?;
    send(call, &method).map(|_| Zval::null())
}

fn lifetime(call: &mut Call) -> Outcome<Lifetime> {
    Ok(Lifetime { durable: call.bool()?, auto_delete: call.bool()? })
}

fn send(call: &Call, method: &Method) -> Outcome<Method> {
    Ok(SESSIONS.with(&call.state::<Bunny>()?.config, |session| session.call(method))?)
}

fn unexpected(reply: &Method) -> Abort {
    Error::unreachable(format!("the server answered with {}", reply.label())).unconfirmed().into()
}
