//! `VorpalBunny`'s methods for exchanges, queues and bindings.

use ext_php_rs::types::Zval;
use vorpal_bunny_proto::Error;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::topology::{self, Binding, Lifetime};

use super::bunny::Bunny;
use crate::SESSIONS;
use crate::convert::table;
use crate::zend::{Abort, Call, MethodSpec, Outcome, handler, value};

const NAME: &[&str] = &["string $name"];
const QUEUE_BINDING: &[&str] =
    &["string $queue", "string $exchange", "string $routing_key = ''", "array $arguments = []"];
const EXCHANGE_BINDING: &[&str] =
    &["string $destination", "string $source", "string $routing_key = ''", "array $arguments = []"];

pub const METHODS: &[MethodSpec] = &[
    MethodSpec {
        name: "declareExchange",
        parameters: &[
            "string $name",
            "string $type = 'direct'",
            "bool $durable = true",
            "bool $auto_delete = false",
            "array $arguments = []",
        ],
        returns: "void",
        handler: handler!(declare_exchange),
    },
    MethodSpec {
        name: "declareQueue",
        parameters: &[
            "string $name",
            "?string $type = null",
            "bool $durable = true",
            "bool $auto_delete = false",
            "array $arguments = []",
        ],
        returns: "void",
        handler: handler!(declare_queue),
    },
    MethodSpec {
        name: "bindQueue",
        parameters: QUEUE_BINDING,
        returns: "void",
        handler: handler!(|call| bind(call, Binding::BindQueue)),
    },
    MethodSpec {
        name: "unbindQueue",
        parameters: QUEUE_BINDING,
        returns: "void",
        handler: handler!(|call| bind(call, Binding::UnbindQueue)),
    },
    MethodSpec {
        name: "bindExchange",
        parameters: EXCHANGE_BINDING,
        returns: "void",
        handler: handler!(|call| bind(call, Binding::BindExchange)),
    },
    MethodSpec {
        name: "unbindExchange",
        parameters: EXCHANGE_BINDING,
        returns: "void",
        handler: handler!(|call| bind(call, Binding::UnbindExchange)),
    },
    MethodSpec { name: "inspectQueue", parameters: NAME, returns: "?array", handler: handler!(inspect_queue) },
    MethodSpec {
        name: "purgeQueue",
        parameters: NAME,
        returns: "int",
        handler: handler!(|call| count_removed(call, topology::purge_queue)),
    },
    MethodSpec {
        name: "deleteQueue",
        parameters: NAME,
        returns: "int",
        handler: handler!(|call| count_removed(call, topology::delete_queue)),
    },
    MethodSpec { name: "deleteExchange", parameters: NAME, returns: "void", handler: handler!(delete_exchange) },
];

fn declare_exchange(call: &mut Call) -> Outcome {
    let (name, kind, lifetime) = (call.string()?, call.string_or(b"direct")?, lifetime(call)?);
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
    Ok(Lifetime { durable: call.bool_or(true)?, auto_delete: call.bool_or(false)? })
}

fn send(call: &Call, method: &Method) -> Outcome<Method> {
    Ok(SESSIONS.with(&call.state::<Bunny>()?.config, |session| session.call(method))?)
}

fn unexpected(reply: &Method) -> Abort {
    Error::unreachable(format!("the server answered with {}", reply.label())).unconfirmed().into()
}
