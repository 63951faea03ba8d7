//! The loop behind `consume()` and `listen()`.

use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ce;
use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::consume::{Consumer, Delivery, Fate, Reason, Settlement};
use vorpal_bunny_client::net::time_left;
use vorpal_bunny_proto::error::Printable;
use vorpal_bunny_proto::{Kind, Quoted};

use super::delivery::{self, Receipt};
use super::exceptions;
use crate::convert;
use crate::request::{self, Run, Scope, ScriptSignals, Source, SubscriptionHandle};
use crate::zend::{Abort, Call, Outcome, builtin, engine, object, sapi, value};

const IDLE_TICK: Duration = Duration::from_secs(1);
const COPY_PAUSE: Duration = Duration::from_millis(200);
const MAX_LOGGED_BYTES: usize = 2000;

/// The parameters given, followed by those that [`Settings::read`] takes.
macro_rules! parameters {
    ($($first:literal),*) => {
        &[
            $($first,)*
            "?int $prefetch = null",
            "array $retry = [5, 30, 300]",
            "?int $limit = null",
            "?float $seconds = null",
            "?callable $on_error = null",
            "?callable $on_tick = null",
        ]
    };
}
pub(crate) use parameters;

pub struct Settings {
    prefetch: Option<u16>,
    pub retry: Vec<f64>,
    limit: Option<u64>,
    ends_at: Option<Instant>,
    on_error: Option<Zval>,
    on_tick: Option<Zval>,
}

impl Settings {
    pub fn read(call: &mut Call) -> Outcome<Self> {
        let delay = |(_, given): (Zval, &Zval)| {
            let given = given.dereference();
            given
                .double()
                .or(given.long().map(|seconds| seconds as f64))
                .ok_or_else(|| Abort::wrong_type("each delay in $retry", "int or float", given))
        };
        Ok(Self {
            prefetch: call.nullable_int()?.map(convert::prefetch).transpose()?,
            retry: match call.array()? {
                Some(delays) => value::entries(Some(delays)).map(delay).collect::<Outcome<_>>()?,
                None => call
                    .declared_default()
                    .split(['[', ',', ']'])
                    .filter_map(|delay| delay.trim().parse().ok())
                    .collect(),
            },
            limit: convert::limit(call.nullable_int()?)?,
            ends_at: convert::deadline("seconds", call.nullable_float()?)?,
            on_error: call.nullable_callable()?,
            on_tick: call.nullable_callable()?,
        })
    }
}

struct Worker<'a> {
    source: SubscriptionHandle,
    handler: &'a Zval,
    settings: &'a Settings,
    run: &'a Run,
    script_signals: ScriptSignals,
}

/// Returns how many messages were handled.
pub fn run(config: &Config, run: &Run, queue: &[u8], handler: &Zval, settings: &Settings) -> Outcome {
    if settings.limit == Some(0) {
        Consumer::check(config, queue, &settings.retry)?;
        return Ok(value::int(0));
    }

    let consumer = Consumer::start(config, queue, settings.prefetch, &settings.retry, settings.limit)?;
    let source = SubscriptionHandle::new(Source::Retrying(consumer.into()));
    let worker = Worker { source, handler, settings, run, script_signals: ScriptSignals::find() };
    let handled = worker.work();
    worker.source.with(|source| source.subscription().close());
    handled.map(value::int)
}

impl Worker<'_> {
    fn work(&self) -> Outcome<u64> {
        let (mut handled, mut tick_at) = (0, Instant::now() + IDLE_TICK);
        loop {
            self.dispatch_signals()?;
            if self.should_stop() || Some(handled) == self.settings.limit {
                return Ok(handled);
            }
            let wake_at = self.settings.ends_at.map_or(tick_at, |ends_at| ends_at.min(tick_at));
            match self.source.with(|source| source.subscription().next(time_left(wake_at)))? {
                Some(delivery) => {
                    self.handle(delivery)?;
                    handled += 1;
                }
                None if Instant::now() < tick_at => continue,
                None => {}
            }
            self.settings.on_tick.iter().try_for_each(|on_tick| call_hook(on_tick, []))?;
            tick_at = Instant::now() + IDLE_TICK;
        }
    }

    fn dispatch_signals(&self) -> Outcome<()> {
        self.run.handling_signals(|| self.script_signals.dispatch())
    }

    fn should_stop(&self) -> bool {
        self.run.is_stopping() || self.settings.ends_at.is_some_and(|ends_at| Instant::now() >= ends_at)
    }

    fn handle(&self, delivery: Delivery) -> Outcome<()> {
        let delivery = delivery::create(delivery, self.source.id())?;
        let receipt = object::state::<Receipt>(&delivery)?;
        let thrown = self.call_handler(&delivery)?;
        let is_error = thrown.as_ref().is_some_and(|thrown| value::is_instance(thrown, ce::error()));
        if is_error || self.should_stop() {
            self.source.with(|source| source.subscription().finish());
        }
        let is_unsettled = receipt.settlement.get().is_none();
        let Some(thrown) = thrown else {
            if is_unsettled {
                receipt.settle(Settlement::Acked);
            }
            return Ok(());
        };
        let is_unheard = receipt.was_unheard.get() && value::is_instance(&thrown, builtin::domain_exception());
        let reason = Reason {
            class: value::type_name(&thrown).into(),
            message: engine::message_of(&thrown)?,
            is_final: value::is_instance(&thrown, builtin::logic_exception()) && !is_unheard,
        };
        let fate = match is_unsettled.then(|| self.fail(receipt, &reason)).transpose() {
            Err(abort @ (Abort::Pending | Abort::Bailout)) => return Err(abort),
            fate => fate.map(Option::flatten),
        };
        match &self.settings.on_error {
            Some(on_error) => call_hook(on_error, [thrown.shallow_clone(), delivery.shallow_clone()])?,
            None => self.log(&thrown, &reason, fate.as_ref().copied().unwrap_or(Some(Fate::Returned)))?,
        }
        fate?;
        if is_error { Err(Abort::Throw(thrown)) } else { Ok(()) }
    }

    /// Returns what it threw, which includes the failure of what it deferred.
    fn call_handler(&self, delivery: &Zval) -> Outcome<Option<Zval>> {
        let scope = Scope::enter();
        let thrown = match engine::call_to_completion(self.handler, delivery) {
            Ok(()) => None,
            Err(Abort::Throw(thrown)) => Some(thrown),
            Err(abort) => return Err(abort),
        };
        let failures = scope.flush();
        if thrown.is_none() && !failures.is_empty() {
            return exceptions::for_flush(failures).map(Some);
        }
        request::log_failures(&failures);
        Ok(thrown)
    }

    /// Holds on to the message through an outage, since each return counts against its delivery limit.
    fn fail(&self, receipt: &Receipt, reason: &Reason) -> Outcome<Option<Fate>> {
        loop {
            match receipt.fail(reason) {
                Err(error)
                    if matches!(error.kind, Kind::Unreachable | Kind::TimedOut | Kind::Blocked | Kind::Unconfirmed) =>
                {
                    std::thread::sleep(COPY_PAUSE);
                    self.dispatch_signals()?;
                    if self.should_stop() {
                        return Ok(Some(Fate::Returned));
                    }
                }
                outcome => {
                    return Ok(outcome.map_err(|error| {
                        error.context("a failed message could not be copied, and stays in its queue")
                    })?);
                }
            }
        }
    }

    fn log(&self, thrown: &Zval, reason: &Reason, fate: Option<Fate>) -> Outcome<()> {
        let fate = match fate {
            Some(Fate::Waits { milliseconds }) => format!("it will be retried in {milliseconds} ms"),
            Some(Fate::Dead) => "it went to the dead queue".into(),
            Some(Fate::Returned) => "it goes back to the queue".into(),
            None => "the handler had settled it".into(),
        };
        let (file, line) = (engine::call_method(thrown, "getFile", [])?, engine::call_method(thrown, "getLine", [])?);
        sapi::log(&format!(
            "a message from queue {} failed, and {fate}: {}: {} in {}:{}",
            Quoted(&self.source.with(|source| source.subscription().queue.clone())),
            Printable(&reason.class),
            Printable(&reason.message[..reason.message.len().min(MAX_LOGGED_BYTES)]),
            Printable(value::bytes(&file).unwrap_or_default()),
            line.long().unwrap_or_default(),
        ));
        Ok(())
    }
}

/// A worker's request may never end, so what a hook defers is sent at once.
fn call_hook<const N: usize>(hook: &Zval, arguments: [Zval; N]) -> Outcome<()> {
    let scope = Scope::enter();
    engine::call(hook, arguments)?;
    request::report_failures(&scope.flush());
    Ok(())
}
