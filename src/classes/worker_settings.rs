//! The arguments that `consume()`, `consumeBatch()` and `listen()` share.

use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use vorpal_bunny_client::config::Config;
use vorpal_bunny_proto::Result;
use vorpal_bunny_proto::consume::{Plan, QueuePlan};
use vorpal_bunny_proto::retry::Policy;

use crate::convert::{self, receiving};
use crate::request::{self, Run, Scope};
use crate::zend::{Abort, Call, Outcome, engine};

/// The broker's consumer timeout is 30 minutes by default, and runs while a batch is gathered.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

/// The parameters given, followed by those that [`Settings::read`] takes.
macro_rules! parameters {
    ($($first:literal),*) => {
        &[
            $($first,)*
            "array $retry = [5, 30, 300]",
            "?int $limit = null",
            "?float $seconds = null",
            "?callable $on_error = null",
            "?callable $on_tick = null",
        ]
    };
}
pub(super) use parameters;

/// What the subscription takes over.
pub struct Orders {
    pub plan: Plan,
    pub policy: Policy,
}

/// What the worker's loop keeps. It owns no Rust memory, since a fatal error may end a Fiber that is suspended there.
pub struct Settings {
    pub batching: Option<Batching>,
    pub limit: Option<u64>,
    pub ends_at: Option<Instant>,
    pub on_error: Option<Zval>,
    on_tick: Option<Zval>,
}

#[derive(Clone, Copy)]
pub struct Batching {
    pub size: u16,
    pub wait: Duration,
}

impl Orders {
    /// Refuses now what would otherwise fail at the first retry.
    pub fn check(&self, config: &Config) -> Result<()> {
        config.for_amqp()?;
        self.plan.queues.iter().try_for_each(|queue| self.policy.check(&queue.name))
    }
}

impl Settings {
    pub fn read(
        call: &mut Call,
        queues: Vec<QueuePlan>,
        ceiling: Option<u16>,
        batching: Option<Batching>,
    ) -> Outcome<(Orders, Self)> {
        let policy = receiving::policy(call)?;
        let settings = Self {
            batching,
            limit: convert::limit(call.nullable_int()?)?,
            ends_at: convert::deadline("seconds", call.nullable_float()?)?,
            on_error: call.nullable_callable()?,
            on_tick: call.nullable_callable()?,
        };
        let batch = batching.map_or(1, |batching| batching.size);
        Ok((
            Orders { plan: Plan { queues, ceiling, batch, limit: settings.limit, ..Plan::default() }, policy },
            settings,
        ))
    }

    pub fn should_stop(&self, run: &Run) -> bool {
        run.is_stopping() || self.ends_at.is_some_and(|ends_at| Instant::now() >= ends_at)
    }

    pub fn tick(&self) -> Outcome<()> {
        self.on_tick.iter().try_for_each(|on_tick| call_hook(on_tick, []))
    }
}

impl Batching {
    pub fn read(call: &mut Call) -> Outcome<Self> {
        let size = receiving::count("size", call.int()?)?;
        let wait = Duration::try_from_secs_f64(call.float()?).ok().filter(|wait| *wait <= LONGEST_WAIT);
        let complaint = || Abort::invalid(format!("$wait must be from 0 to {} seconds", LONGEST_WAIT.as_secs()));
        Ok(Self { size, wait: wait.ok_or_else(complaint)? })
    }
}

/// A worker's request may never end, so what a hook defers is sent at once.
pub fn call_hook<const N: usize>(hook: &Zval, arguments: [Zval; N]) -> Outcome<()> {
    let scope = Scope::enter();
    engine::call(hook, arguments)?;
    request::report_failures(&scope.flush());
    Ok(())
}
