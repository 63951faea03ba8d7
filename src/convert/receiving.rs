//! The arguments that say what to receive, and how.

use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::Subscription;
use vorpal_bunny_proto::consume::QueuePlan;
use vorpal_bunny_proto::retry::Policy;

use crate::zend::{Abort, Call, Outcome, coercion, value};

/// Reads a `string|array $queue`.
pub fn queues(call: &mut Call, may_be_private: bool) -> Outcome<Vec<QueuePlan>> {
    if !call.is_at_array() {
        return Ok(Subscription::queue_plans(&[call.string()?], may_be_private)?);
    }
    let name = |(_, given): (Zval, &Zval)| {
        let name = coercion::coerce_unless(given, Zval::is_string, coercion::STRING)?;
        value::bytes(&name).map(Vec::from).ok_or_else(|| Abort::wrong_type("each name in $queue", "string", &name))
    };
    let names = value::entries(call.array()?).map(name).collect::<Outcome<Vec<_>>>()?;
    Ok(Subscription::queue_plans(&names.iter().map(Vec::as_slice).collect::<Vec<_>>(), false)?)
}

/// Reads an `array $retry`.
pub fn policy(call: &mut Call) -> Outcome<Policy> {
    let delay = |(_, given): (Zval, &Zval)| {
        let is_number = |given: &Zval| given.is_long() || given.is_double();
        let delay = coercion::coerce_unless(given, is_number, coercion::INT | coercion::FLOAT)?;
        (delay.double().or(delay.long().map(|seconds| seconds as f64)))
            .ok_or_else(|| Abort::wrong_type("each delay in $retry", "int or float", &delay))
    };
    let seconds = match call.array()? {
        Some(delays) => value::entries(Some(delays)).map(delay).collect::<Outcome<Vec<_>>>()?,
        None => call.declared_default().split(['[', ',', ']']).filter_map(|delay| delay.trim().parse().ok()).collect(),
    };
    Ok(Policy::new(&seconds)?)
}

/// Reads a `?int $prefetch`.
pub fn ceiling(call: &mut Call) -> Outcome<Option<u16>> {
    call.nullable_int()?.map(|prefetch| count("prefetch", prefetch)).transpose()
}

pub fn count(name: &str, given: i64) -> Outcome<u16> {
    let count = u16::try_from(given).ok().filter(|count| *count > 0);
    count.ok_or_else(|| Abort::invalid(format!("${name} must be from 1 to 65535")))
}
