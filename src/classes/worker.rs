//! The loop behind `consume()`, `consumeBatch()` and `listen()`: taking messages until it is time to stop.

use std::time::{Duration, Instant};

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::consume::{Next, Subscription, Usage};
use vorpal_bunny_client::net::time_left;
use vorpal_bunny_proto::consume::{Outage, Plan};
use vorpal_bunny_proto::{Error, Printable};

use super::bunny::Bunny;
use super::handling::{Handling, IDLE_TICK};
use super::worker_settings::{Batching, Orders, Settings};
use super::{delivery, exceptions};
use crate::request::{Run, ScriptSignals, SubscriptionHandle};
use crate::zend::{Abort, Outcome, engine, object, sapi, value};

const OUTAGE_TICK: Duration = Duration::from_millis(25);
const SHORTEST_WAIT: Duration = Duration::from_millis(1);

enum Taken {
    Delivery(Zval),
    /// It has failed or crashed before, so it gets a batch of its own.
    Loner(Zval),
    Nothing {
        is_certain: bool,
    },
}

/// Returns how many deliveries the handler saw.
pub fn run(bunny: &Zval, run: &Run, handler: &Zval, orders: Orders, settings: &Settings) -> Outcome {
    let config = &object::state::<Bunny>(bunny)?.config;
    orders.check(config)?;
    if settings.limit == Some(0) {
        return Ok(value::int(0));
    }
    let source = SubscriptionHandle::new(Subscription::open(config, orders.plan, Usage::Worker(orders.policy))?);
    let handling = Handling { source: &source, bunny, handler, settings, run, script_signals: ScriptSignals::find() };
    let handled = work(&handling);
    source.with(Subscription::close);
    handled.map(value::int)
}

/// Runs `prepare`, and again for as long as the broker is away. Returns false if the worker was stopped meanwhile.
pub fn wait_for_broker(
    run: &Run,
    settings: &Settings,
    plan: &Plan,
    prepare: impl Fn() -> Outcome<()>,
) -> Outcome<bool> {
    let (mut outage, mut tick_at) = (Outage::default(), Instant::now() + IDLE_TICK);
    let say = |line: String| sapi::log(&plan.notice(&line));
    loop {
        if outage.may_try(Instant::now()) {
            let cause = match prepare() {
                Err(Abort::Throw(thrown)) if exceptions::is_outage(&thrown) => engine::message_of(&thrown)?,
                prepared => {
                    prepared?;
                    outage.record_recovery(Instant::now()).into_iter().for_each(say);
                    return Ok(true);
                }
            };
            let cause = Error::unreachable(Printable(&cause).to_string());
            outage.record_failure(cause, Instant::now()).into_iter().for_each(say);
        }
        std::thread::sleep(OUTAGE_TICK);
        run.handling_signals(|| ScriptSignals::find().dispatch())?;
        if settings.should_stop(run) {
            return Ok(false);
        }
        if Instant::now() >= tick_at {
            settings.tick()?;
            tick_at = Instant::now() + IDLE_TICK;
        }
    }
}

fn work(handling: &Handling) -> Outcome<u64> {
    let settings = handling.settings;
    let (mut handled, mut tick_at) = (0, Instant::now() + IDLE_TICK);
    loop {
        handling.dispatch_signals()?;
        let left = settings.limit.map_or(u64::MAX, |limit| limit - handled);
        if handling.should_stop() || left == 0 {
            return Ok(handled);
        }
        let wake_at = settings.ends_at.map_or(tick_at, |ends_at| ends_at.min(tick_at));
        handled += match (take(handling, time_left(wake_at), false)?, settings.batching) {
            (Taken::Nothing { .. }, _) if Instant::now() < tick_at => continue,
            (Taken::Nothing { .. }, _) => 0,
            (first @ Taken::Delivery(_), Some(batching)) => work_on_batch(handling, first, batching, left)?,
            (Taken::Delivery(delivery) | Taken::Loner(delivery), _) => handling.handle_alone(&delivery).map(|_| 1)?,
        };
        settings.tick()?;
        tick_at = Instant::now() + IDLE_TICK;
    }
}

/// Returns how many deliveries that took.
fn work_on_batch(handling: &Handling, first: Taken, batching: Batching, left: u64) -> Outcome<u64> {
    let (size, due_at) = (left.min(batching.size.into()), Instant::now() + batching.wait);
    let (mut batch, mut latest, mut is_due) = (ZendHashTable::new(), first, false);
    let mut tick_at = Instant::now() + IDLE_TICK;
    let loner = loop {
        match latest {
            Taken::Loner(delivery) => break Some(delivery),
            Taken::Delivery(delivery) => batch.push(delivery).expect("a value needs no conversion"),
            // What is in the queue when the time is up did come in time, though it may still be on its way to us.
            Taken::Nothing { is_certain } if is_due && (is_certain || due_at.elapsed() > IDLE_TICK) => break None,
            Taken::Nothing { .. } => handling.dispatch_signals()?,
        }
        if batch.len() as u64 == size || handling.should_stop() {
            break None;
        }
        if Instant::now() >= tick_at {
            handling.settings.tick()?;
            tick_at = Instant::now() + IDLE_TICK;
        }
        let wait = time_left(due_at);
        is_due = wait.is_zero();
        latest = take(handling, wait.max(SHORTEST_WAIT), is_due)?;
    };
    let count = batch.len() as u64 + u64::from(loner.is_some());
    handling.handle_batch(&value::of_array(batch))?;
    loner.iter().try_for_each(|delivery| handling.handle_alone(delivery).map(drop))?;
    Ok(count)
}

fn take(handling: &Handling, timeout: Duration, must_know: bool) -> Outcome<Taken> {
    match handling.source.with(|subscription| subscription.next(timeout, must_know))? {
        Next::Delivery(delivery) => {
            let has_failed =
                || handling.source.with(|subscription| subscription.envelope(&delivery).failed_attempts > 0);
            let is_loner = handling.settings.batching.is_some() && (delivery.is_suspect() || has_failed());
            let created = delivery::create(delivery, handling.source.id(), handling.bunny)?;
            Ok(if is_loner { Taken::Loner(created) } else { Taken::Delivery(created) })
        }
        Next::Overdue(delivery) => handling.fail_overdue(delivery).map(|()| Taken::Nothing { is_certain: false }),
        Next::Nothing { is_certain } => Ok(Taken::Nothing { is_certain }),
    }
}
