//! The `$properties` array.

use std::borrow::Cow;

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_proto::Quoted;
use vorpal_bunny_proto::message::{Delay, Message, Properties, Slot};

use super::{delay, table};
use crate::zend::coercion::{INT, STRING, coerce};
use crate::zend::{Abort, Outcome, builtin, value};

/// AMQP reserves the last of its fourteen.
const SETTABLE: usize = 13;

pub fn from_php(array: Option<&ZendHashTable>) -> Outcome<Properties<'_>> {
    match with_delay_from_php(array)? {
        (properties, None) => Ok(properties),
        _ => Err(Abort::invalid("the property delay is only for publish(), publishDeferred() and dispatch()")),
    }
}

pub fn with_delay_from_php(array: Option<&ZendHashTable>) -> Outcome<(Properties<'_>, Option<Delay>)> {
    let (mut properties, mut delay) = (Properties::default(), None);
    for (key, given) in value::entries(array) {
        if is_named(&key, "delay") {
            if !given.dereference().is_null() {
                set("delay", &mut delay, delay::from_php(given)?)?;
            }
            continue;
        }
        let (name, slot) = (properties.slots().into_iter().take(SETTABLE).find(|(name, _)| is_named(&key, name)))
            .ok_or_else(|| unknown(&key))?;
        if given.dereference().is_null() {
            continue;
        }
        match slot {
            Slot::Text(slot) if name == "expiration" => set(name, slot, expiration(given.dereference())?),
            Slot::Text(slot) => set(name, slot, text(name, given)?),
            Slot::Octet(slot) => set(name, slot, octet(name, given.dereference())?),
            Slot::Timestamp(slot) => set(name, slot, timestamp(given.dereference())?),
            Slot::Headers(slot) => {
                let given = given.dereference().shallow_clone();
                let array = given.array().ok_or_else(|| wrong_type(name, "array", &given))?;
                set(name, slot, table::from_php(name, Some(array))?)
            }
        }?;
    }
    Ok((properties, delay))
}

/// With which the message can be published again.
pub fn as_published(message: &Message) -> Outcome {
    let mut properties = to_php(&mut message.as_published().properties())?;
    if let Some((delayed, array)) = message.delayed().zip(properties.array_mut()) {
        value::insert(array, b"delay", delay::to_php(delayed.delay)?);
    }
    Ok(properties)
}

pub fn to_php(properties: &mut Properties) -> Outcome {
    let mut array = ZendHashTable::new();
    for (name, slot) in properties.slots() {
        let property = match slot {
            Slot::Text(Some(text)) => value::string(text),
            Slot::Octet(Some(octet)) => value::int(*octet),
            Slot::Timestamp(Some(seconds)) => value::int(seconds.cast_signed()),
            Slot::Headers(Some(headers)) => table::to_php(headers)?,
            _ => continue,
        };
        value::insert(&mut array, name.as_bytes(), property);
    }
    Ok(value::of_array(array))
}

pub fn is_given(array: Option<&ZendHashTable>, name: &str) -> bool {
    value::entries(array).any(|(key, given)| is_named(&key, name) && !given.is_null())
}

fn is_named(key: &Zval, name: &str) -> bool {
    let key = value::bytes(key).unwrap_or_default().trim_ascii();
    key.eq_ignore_ascii_case(name.as_bytes()) || (name == "content_encoding" && key.eq_ignore_ascii_case(b"encoding"))
}

fn set<T: PartialEq>(name: &str, slot: &mut Option<T>, given: T) -> Outcome<()> {
    if slot.as_ref().is_some_and(|earlier| *earlier != given) {
        return Err(Abort::invalid(format!("the property {name} is given twice, with different values")));
    }
    *slot = Some(given);
    Ok(())
}

/// What a PHP reference points to is copied, since PHP code could replace it.
fn text<'a>(name: &str, given: &'a Zval) -> Outcome<Cow<'a, [u8]>> {
    if let Some(text) = value::bytes(given.dereference()) {
        return Ok(if given.is_reference() { text.to_vec().into() } else { text.into() });
    }
    let coerced = coerce(given, STRING)?;
    value::bytes(&coerced).map(|text| text.to_vec().into()).ok_or_else(|| wrong_type(name, "string", &coerced))
}

fn int(name: &str, expected: &str, given: &Zval) -> Outcome<i64> {
    given.long().map(Ok).unwrap_or_else(|| {
        let coerced = coerce(given, INT)?;
        coerced.long().ok_or_else(|| wrong_type(name, expected, &coerced))
    })
}

fn expiration(given: &Zval) -> Outcome<Cow<'static, [u8]>> {
    const EXPECTED: &str = "int or string";
    match value::bytes(given) {
        Some(digits) => Ok(digits.trim_ascii().to_vec().into()),
        // PHP would make 0 of the `false` of an unset variable, and the message would expire as it arrives.
        None if given.is_bool() => Err(wrong_type("expiration", EXPECTED, given)),
        None => Ok(int("expiration", EXPECTED, given)?.to_string().into_bytes().into()),
    }
}

fn octet(name: &str, given: &Zval) -> Outcome<u8> {
    let range = if name == "delivery_mode" { 1..=2 } else { 0..=255 };
    let number = int(name, "int", given)?;
    let complaint = || format!("the property {name} must be from {} to {}, not {number}", range.start(), range.end());
    u8::try_from(number).ok().filter(|number| range.contains(number)).ok_or_else(|| Abort::invalid(complaint()))
}

fn timestamp(given: &Zval) -> Outcome<u64> {
    if value::is_instance(given, builtin::date_time_interface()) {
        return table::seconds_of("the property timestamp", given);
    }
    int("timestamp", "int or DateTimeInterface", given).map(i64::cast_unsigned)
}

fn wrong_type(name: &str, expected: &str, given: &Zval) -> Abort {
    Abort::wrong_type(format_args!("the property {name}"), expected, given)
}

fn unknown(key: &Zval) -> Abort {
    let names = Properties::default().slots().map(|(name, _)| name)[..SETTABLE].join(", ");
    Abort::invalid(format!(
        "unknown property {}; your own go in headers, and the properties are {names}, delay",
        Quoted(&value::key_name(key))
    ))
}
