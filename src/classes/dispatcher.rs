//! The class `Dispatcher`.

use std::cell::RefCell;

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::consume::declare_for_events;
use vorpal_bunny_proto::consume::QueuePlan;
use vorpal_bunny_proto::topic::Patterns;
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Quoted, topology};

use super::bunny::{self, Bunny};
use super::entry::method;
use super::receipt::Receipt;
use super::worker_settings::{Settings, parameters};
use super::{delivery, exceptions, publishing, worker};
use crate::convert::{json, properties, receiving};
use crate::request::{Run, SESSIONS};
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, builtin, engine, exception, object, value};

static CLASS: Class = Class::new();

/// The object holds the `Publisher`, and after it one listener for each pattern.
const PUBLISHER: usize = 0;
const FIRST_LISTENER: usize = 1;

struct Dispatcher {
    exchange: Vec<u8>,
    patterns: RefCell<Patterns>,
    binding_keys: RefCell<Vec<Vec<u8>>>,
}

const METHODS: &[MethodSpec] = &[
    method!("__construct", &["VorpalBunny\\Publisher $bunny", "string $exchange = 'events'"], "", construct),
    method!(
        "dispatch",
        &["string $event", "mixed $payload = ''", "array $properties = []", "bool $mandatory = true"],
        "void",
        dispatch
    ),
    method!("on", &["string $pattern", "callable $listener"], "static", on),
    method!("handle", &["VorpalBunny\\Delivery $delivery"], "void", handle),
    method!("declare", &["string $queue"], "void", declare),
    method!("listen", parameters!("string|array $queue", "?int $prefetch = null"), "int", listen),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    CLASS.register(&ClassSpec { name: "VorpalBunny\\Dispatcher", methods: &[METHODS], ..ClassSpec::NATIVE })
}

fn construct(call: &mut Call) -> Outcome {
    let bunny = call.object(publishing::INTERFACE.entry())?;
    let exchange = topology::exchange_name(call.string()?)?;
    object::initialize(
        call.this(),
        Dispatcher { exchange, patterns: RefCell::default(), binding_keys: RefCell::default() },
    )?;
    object::hold(call.this(), bunny.shallow_clone());
    Ok(Zval::null())
}

fn dispatch(call: &mut Call) -> Outcome {
    let (event, payload, given, mandatory) = (call.string()?, call.mixed(), call.array()?, call.bool()?);
    check_short("the event name", event)?;
    let exchange = &call.state::<Dispatcher>()?.exchange;
    let mut properties = given.map_or_else(ZendHashTable::new, ToOwned::to_owned);
    let body = match payload {
        None => value::string(""),
        Some(text) if text.is_string() => text.shallow_clone(),
        Some(data) => {
            if !properties::is_given(given, "content_type") {
                value::insert(&mut properties, b"content_type", value::string("application/json"));
            }
            json::encode(data)?
        }
    };
    let (bunny, properties) = (object::held(call.this(), PUBLISHER), value::of_array(properties));
    let publish = || {
        let arguments = [
            value::string(exchange),
            value::string(event),
            body.shallow_clone(),
            properties.shallow_clone(),
            value::bool(mandatory),
        ];
        engine::call_method(&bunny, "publish", arguments)
    };
    match publish() {
        Err(Abort::Throw(thrown))
            if value::is_instance(&bunny, bunny::CLASS.entry()) && is_missing_exchange(&thrown)? =>
        {
            engine::call_method(&bunny, "declareExchange", [value::string(exchange), value::string("topic")])?;
            publish()
        }
        outcome => outcome,
    }
    .map(|_| Zval::null())
}

fn is_missing_exchange(thrown: &Zval) -> Outcome<bool> {
    Ok(value::is_instance(thrown, exceptions::REFUSED.entry())
        && engine::call_method(thrown, "getCode", [])?.long() == Some(404))
}

fn on(call: &mut Call) -> Outcome {
    let (pattern, listener) = (topology::name("the pattern", call.string()?)?, call.callable()?);
    let dispatcher = call.state::<Dispatcher>()?;
    dispatcher.patterns.borrow_mut().add(&pattern);
    dispatcher.binding_keys.borrow_mut().push(pattern);
    object::hold(call.this(), listener);
    Ok(call.this_value())
}

fn handle(call: &mut Call) -> Outcome {
    let delivery = call.object(delivery::CLASS.entry())?;
    let event = object::declared_string(delivery, delivery::ROUTING_KEY);
    let event = value::bytes(&event).unwrap_or_default();
    let matching = call.state::<Dispatcher>()?.patterns.borrow().matching(event);
    if matching.is_empty() {
        object::state::<Receipt>(delivery)?.was_unheard.set(true);
        return Err(Abort::Throw(exception::create(
            builtin::domain_exception(),
            &format!("no listener matches the event {}", Quoted(event)),
            0,
        )));
    }
    for number in matching {
        engine::call_to_completion(&object::held(call.this(), FIRST_LISTENER + number), delivery)?;
    }
    Ok(Zval::null())
}

fn declare(call: &mut Call) -> Outcome {
    let (queue, dispatcher, bunny) = (call.string()?, call.state::<Dispatcher>()?, bunny_of(call)?);
    let (config, keys) = (&object::state::<Bunny>(&bunny)?.config, dispatcher.binding_keys.borrow());
    SESSIONS.with(config, |session| declare_for_events(session, queue, &dispatcher.exchange, &keys))?;
    Ok(Zval::null())
}

fn listen(call: &mut Call) -> Outcome {
    let bunny = bunny_of(call)?;
    let state = object::state::<Bunny>(&bunny)?;
    let run = Run::start(&state.owner)?;
    let (queues, ceiling) = (receiving::queues(call, false)?, receiving::ceiling(call)?);
    let (orders, settings) = Settings::read(call, queues, ceiling, None)?;
    orders.check(&state.config)?;
    let declare = |queue: &QueuePlan| engine::call_method(&call.this_value(), "declare", [value::string(&queue.name)]);
    let declare_all = || orders.plan.queues.iter().try_for_each(|queue| declare(queue).map(drop));
    if !worker::wait_for_broker(&run, &settings, &orders.plan, declare_all)? {
        return Ok(value::int(0));
    }
    let handler = engine::closure_of(&engine::method(&call.this_value(), "handle"))?;
    worker::run(&bunny, &run, &handler, orders, &settings)
}

/// For what takes more than a `Publisher`.
fn bunny_of(call: &Call) -> Outcome {
    call.state::<Dispatcher>()?;
    let publisher = Some(object::held(call.this(), PUBLISHER));
    publisher.filter(|publisher| value::is_instance(publisher, bunny::CLASS.entry())).ok_or_else(|| {
        let message = "declare() and listen() need a VorpalBunny, and this Dispatcher has another Publisher";
        Abort::Throw(exception::create(builtin::logic_exception(), message, 0))
    })
}
