//! The class `Subscription`, and the request's list of what it is subscribed to.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{Consumer, Subscription};
use vorpal_bunny_client::net::{CLOSE_TIMEOUT, time_left};

use super::delivery;
use crate::convert::{self, table};
use crate::signals::ScriptSignals;
use crate::zend::{Call, Class, ClassSpec, MethodSpec, Outcome, handler, object, value};

static CLASS: Class = Class::new();

thread_local! {
    static OPEN: RefCell<Vec<Weak<Source>>> = const { RefCell::new(Vec::new()) };
}

/// Where deliveries come from, and what settling them means.
pub enum Source {
    Plain(Subscription),
    Retrying(Box<Consumer>),
}

impl Source {
    /// Makes sure that it ends with the request.
    pub fn tracked(self) -> Rc<Self> {
        let source = Rc::new(self);
        OPEN.with_borrow_mut(|open| {
            open.retain(|other| other.strong_count() > 0);
            open.push(Rc::downgrade(&source));
        });
        source
    }

    pub fn subscription(&self) -> &Subscription {
        match self {
            Self::Plain(subscription) => subscription,
            Self::Retrying(consumer) => &consumer.subscription,
        }
    }
}

/// Closes those whose destructor a fatal error has skipped, as in a suspended Fiber.
pub fn close_leftovers() {
    OPEN.take().iter().filter_map(Weak::upgrade).for_each(|source| source.subscription().close_within(CLOSE_TIMEOUT));
}

const METHODS: &[MethodSpec] = &[
    MethodSpec {
        name: "bind",
        parameters: &["string $exchange", "string $routing_key = ''", "array $arguments = []"],
        returns: "void",
        handler: handler!(bind),
    },
    MethodSpec {
        name: "next",
        parameters: &["?float $timeout = null"],
        returns: "?VorpalBunny\\Delivery",
        handler: handler!(next),
    },
    MethodSpec { name: "close", parameters: &[], returns: "void", handler: handler!(close) },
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
    let source = Source::Plain(subscription).tracked();
    let created = object::instantiate(CLASS.entry());
    object::set_declared(&created, [value::string(&source.subscription().queue)]);
    object::initialize(&created, source)?;
    Ok(created)
}

fn bind(call: &mut Call) -> Outcome {
    let (exchange, routing_key, arguments) =
        (call.string()?, call.string()?, table::from_php("arguments", call.array()?)?);
    call.state::<Source>()?.subscription().bind(exchange, routing_key, arguments)?;
    Ok(Zval::null())
}

fn next(call: &mut Call) -> Outcome {
    let (deadline, source) = (convert::deadline("timeout", call.nullable_float()?)?, call.state::<Source>()?);
    let subscription = source.subscription();
    loop {
        if let Some(delivery) = subscription.next(deadline.map_or(Duration::MAX, time_left))? {
            return delivery::create(delivery, &source);
        }
        ScriptSignals::find().dispatch()?;
        if subscription.is_closed() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(Zval::null());
        }
    }
}

fn close(call: &mut Call) -> Outcome {
    call.state::<Source>()?.subscription().close();
    Ok(Zval::null())
}
