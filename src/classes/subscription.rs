//! The class `Subscription`.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::{Next, Subscription};
use vorpal_bunny_client::net::time_left;
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::consume::Availability;

use super::entry::method;
use super::{delivery, exceptions};
use crate::convert::{self, table};
use crate::request::{ScriptSignals, SubscriptionHandle, SubscriptionId};
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, object, value};

static CLASS: Class = Class::new();

/// The object holds the `VorpalBunny` that made it.
const BUNNY: usize = 0;
/// The longest single wait while the broker owes an answer.
const DOUBT_TICK: Duration = Duration::from_millis(10);

struct OwnLoop {
    handle: SubscriptionHandle,
    /// It stays until a wait has ended on it, since the signal may come just before that wait begins.
    is_interrupted: Cell<bool>,
}

const METHODS: &[MethodSpec] = &[
    method!("bind", &["string $exchange", "string $routing_key = ''", "array $arguments = []"], "void", bind),
    method!("next", &["?float $timeout = null"], "?VorpalBunny\\Delivery", next),
    method!("static select", &["array $subscriptions", "?float $timeout = null"], "?VorpalBunny\\Subscription", select),
    method!("isEmpty", &[], "bool", |call| Ok(value::bool(handle(call)?.with(Subscription::is_empty)?))),
    method!("outage", &[], "?VorpalBunny\\Exception", outage),
    method!("pause", &[], "void", |call| act(call, Subscription::pause)),
    method!("resume", &[], "void", |call| act(call, |subscription| subscription.resume())),
    method!("interrupt", &[], "void", interrupt),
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

pub fn create(subscription: Subscription, bunny: Zval) -> Outcome {
    let queue = subscription.queues[0].name.clone();
    let state = OwnLoop { handle: SubscriptionHandle::new(subscription), is_interrupted: Cell::new(false) };
    let created = value::instantiate(CLASS.entry());
    object::set_declared(&created, [value::string(queue)]);
    object::initialize(&created, state)?;
    object::hold(&created, bunny);
    Ok(created)
}

fn handle<'a>(call: &Call<'a>) -> Outcome<&'a SubscriptionHandle> {
    Ok(&call.state::<OwnLoop>()?.handle)
}

fn act(call: &Call, action: impl FnOnce(&mut Subscription) -> Result<()>) -> Outcome {
    handle(call)?.with(action)?;
    Ok(Zval::null())
}

fn bind(call: &mut Call) -> Outcome {
    let (exchange, routing_key, arguments) =
        (call.string()?, call.string()?, table::from_php("arguments", call.array()?)?);
    act(call, |subscription| subscription.bind(exchange, routing_key, arguments))
}

/// A caller's timeout. Once that has passed, the wait goes on for as long as the broker may have a message on its way,
/// so that "nothing" is true.
struct Patience {
    deadline: Option<Instant>,
    is_over: bool,
    overtime_ends: Option<Instant>,
}

impl Patience {
    fn read(call: &mut Call) -> Outcome<Self> {
        Ok(Self {
            deadline: convert::deadline("timeout", call.nullable_float()?)?,
            is_over: false,
            overtime_ends: None,
        })
    }

    /// How long the next wait may be. `is_in_doubt` says that the last look found an answer to be due.
    fn next_wait(&mut self, is_in_doubt: bool) -> Duration {
        let left = self.deadline.map_or(Duration::MAX, time_left);
        let was_over = std::mem::replace(&mut self.is_over, left.is_zero());
        if is_in_doubt && was_over { DOUBT_TICK } else { left }
    }

    fn has_run_out(&mut self, is_in_doubt: bool, source: &SubscriptionHandle) -> bool {
        let call_deadline = || source.with(|subscription| subscription.deadline());
        self.is_over && (!is_in_doubt || Instant::now() >= *self.overtime_ends.get_or_insert_with(call_deadline))
    }
}

fn next(call: &mut Call) -> Outcome {
    let (mut patience, state) = (Patience::read(call)?, call.state::<OwnLoop>()?);
    let mut is_in_doubt = false;
    while !state.is_interrupted.take() {
        let wait = patience.next_wait(is_in_doubt);
        match state.handle.with(|subscription| subscription.next(wait, patience.is_over))? {
            Next::Delivery(delivery) | Next::Overdue(delivery) => {
                return delivery::create(delivery, state.handle.id(), &object::held(call.this(), BUNNY));
            }
            Next::Nothing { is_certain } => is_in_doubt = !is_certain,
        }
        ScriptSignals::find().dispatch()?;
        if patience.has_run_out(is_in_doubt, &state.handle)
            || state.handle.with(|subscription| subscription.is_closed())
        {
            state.is_interrupted.set(false);
            break;
        }
    }
    Ok(Zval::null())
}

fn select(call: &mut Call) -> Outcome {
    // Our own list, since a signal handler may change what the caller's entries refer to.
    let listed = value::list(value::entries(call.array()?).map(|(_, entry)| entry.dereference().shallow_clone()));
    let (entries, mut patience) = (|| value::entries(listed.array()).map(|(_, entry)| entry), Patience::read(call)?);
    if let Some(other) = entries().find(|entry| !value::is_instance(entry, CLASS.entry())) {
        return Err(Abort::wrong_type("each of $subscriptions", "VorpalBunny\\Subscription", other));
    }
    entries().try_for_each(|entry| object::state::<OwnLoop>(entry).map(drop))?;
    let states = || entries().filter_map(|entry| object::state::<OwnLoop>(entry).ok());
    let first = states().next().ok_or_else(|| Abort::invalid("the list of subscriptions is empty"))?;
    let mut wait = Duration::ZERO;
    loop {
        SubscriptionId::wait_for_any(|id| states().any(|state| state.handle.id() == id), wait)?;
        ScriptSignals::find().dispatch()?;
        let were_interrupted = states().filter(|state| state.is_interrupted.take()).count() > 0;
        if were_interrupted || states().all(|state| state.handle.with(|subscription| subscription.is_closed())) {
            return Ok(Zval::null());
        }
        let mut is_in_doubt = false;
        for (entry, state) in entries().zip(states()) {
            match state.handle.with(Subscription::availability)? {
                Availability::Ready if !is_in_doubt => return Ok(entry.shallow_clone()),
                Availability::Dry => {}
                _ => is_in_doubt = true,
            }
        }
        let left = patience.next_wait(false);
        wait = if is_in_doubt { DOUBT_TICK } else { left };
        if patience.has_run_out(is_in_doubt, &first.handle) {
            return Ok(Zval::null());
        }
    }
}

fn outage(call: &mut Call) -> Outcome {
    let cause = handle(call)?.with(|subscription| subscription.outage());
    Ok(cause.map_or_else(Zval::null, |cause| exceptions::create_own(&cause)))
}

fn interrupt(call: &mut Call) -> Outcome {
    call.state::<OwnLoop>()?.is_interrupted.set(true);
    Ok(Zval::null())
}

fn close(call: &mut Call) -> Outcome {
    handle(call)?.with(Subscription::close);
    Ok(Zval::null())
}
