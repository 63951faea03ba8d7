//! The `delay` property.

use std::time::{Duration, SystemTime};

use ext_php_rs::types::Zval;
use vorpal_bunny_proto::message::Delay;

use crate::zend::coercion::{FLOAT, coerce};
use crate::zend::{Abort, Outcome, builtin, engine, value};

/// Far past the longest delay, and within what the clock can hold.
const LATEST_SECOND: i64 = 1 << 40;

pub fn from_php(given: &Zval) -> Outcome<Delay> {
    let given = &given.dereference().shallow_clone();
    if value::is_instance(given, builtin::date_time_interface()) {
        return Ok(Delay::Until(moment_of(given)?));
    }
    if value::is_instance(given, builtin::date_interval()) {
        return Ok(Delay::seconds(seconds_from_now(given)?)?);
    }
    let seconds = match given.long() {
        Some(seconds) => Some(seconds as f64),
        // PHP would make 0 of the `false` of an unset variable, and the message would come at once.
        None if given.is_bool() => None,
        None if given.is_double() => given.double(),
        None => coerce(given, FLOAT)?.double(),
    };
    let wrong_type = || Abort::wrong_type("the property delay", "int, float, DateInterval or DateTimeInterface", given);
    Ok(Delay::seconds(seconds.ok_or_else(wrong_type)?)?)
}

pub fn to_php(delay: Delay) -> Outcome {
    match delay {
        Delay::For(span) if span.subsec_nanos() == 0 => Ok(value::int(span.as_secs())),
        Delay::For(span) => Ok(value::float(span.as_secs_f64())),
        Delay::Until(due) => {
            let since = due.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            let text = format!("@{}.{:06}", since.as_secs(), since.subsec_micros());
            engine::call_builtin("date_create_immutable", [value::string(text)])
        }
    }
}

/// How long a month or a day is depends on the date and the time zone.
fn seconds_from_now(interval: &Zval) -> Outcome<f64> {
    let date = engine::call_builtin("date_create", [])?;
    let now = moment_of(&date)?;
    let due = moment_of(&engine::call_builtin("date_add", [date, interval.shallow_clone()])?)?;
    Ok(due.duration_since(now).map_or_else(|earlier| -earlier.duration().as_secs_f64(), |later| later.as_secs_f64()))
}

fn moment_of(date: &Zval) -> Outcome<SystemTime> {
    let seconds = engine::call_builtin("date_timestamp_get", [date.shallow_clone()])?.long().unwrap_or(LATEST_SECOND);
    let fraction = engine::call_builtin("date_format", [date.shallow_clone(), value::string("u")])?;
    let microseconds = fraction.str().and_then(|digits| digits.parse().ok()).unwrap_or(0);
    let since =
        Duration::from_secs(seconds.clamp(0, LATEST_SECOND).cast_unsigned()) + Duration::from_micros(microseconds);
    Ok(SystemTime::UNIX_EPOCH + since)
}
