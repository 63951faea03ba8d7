//! Puts a message into the form in which it climbs the ladder, and takes that form off again.

use std::time::SystemTime;

use super::ladder::{Destination, EXIT_HEADER, FIRST_HEADER, Ladder, Prefix, is_on_the_way_to, rung_header};
use super::rungs::Steps;
use crate::message::{
    DIRECT_REPLY_PREFIX, Delay, Delayed, MAX_EXPIRATION_MS, Message, Properties, Table, Value, check_properties_fit,
};
use crate::wire::FRAME_MAX;
use crate::{Error, Result, topology};

const HEADER_PREFIX: &[u8] = b"x-vorpal-delay-";
/// As a property it would end the wait early, and the broker would then remove it.
const EXPIRATION_HEADER: &str = "x-vorpal-delay-expiration";
/// Holds the message's own death headers. RabbitMQ 4 would overwrite them, and 3 see a cycle in them.
const DEATH_HEADER: &str = "x-vorpal-delay-death";
/// The most that an entry of `x-death` takes beside its routing keys.
const DEATH_ENTRY_BYTES: usize = 512;

/// The message to send in place of `published`, which has no body yet.
pub fn wrap(published: Message, body: &[u8], delay: Delay, prefix: &Prefix, now: SystemTime) -> Result<Message> {
    let wait = delay.left(now)?;
    let (steps, mut properties) = (Steps::covering(wait), published.properties());
    let (exchange, routing_key) = (published.exchange(), published.routing_key());
    restore(&mut properties);
    let Some(highest) = steps.highest() else {
        return Message::new(exchange, routing_key, published.is_mandatory(), &mut properties, body);
    };
    check_destination(exchange, routing_key)?;
    let ladder = Ladder::new(prefix, properties.priority);
    let headers = properties.headers.get_or_insert_default();
    let own_deaths = Table(headers.0.extract_if(.., |(name, _)| is_about_death(name)).collect());
    if !own_deaths.0.is_empty() {
        headers.set(DEATH_HEADER, Value::Table(own_deaths));
    }
    if let Some(expiration) = properties.expiration.take() {
        headers.set(EXPIRATION_HEADER, Value::text(expiration));
    }
    headers.set(EXIT_HEADER, Value::text(ladder.exit(Destination::of(&published))));
    headers.set(FIRST_HEADER, Value::Int(highest.milliseconds()));
    headers.0.extend(steps.rungs().map(|rung| (rung_header(rung).into(), Value::Bool(true))));
    let room_for_deaths = (steps.rungs().count() + 2) * (DEATH_ENTRY_BYTES + routing_key.len() + cc_bytes(headers));

    // It is mandatory whatever the caller said, since a return is how we learn that the ladder is not complete.
    let wrapped = Message::new(ladder.entrance().as_bytes(), routing_key, true, &mut properties, body)?;
    check_properties_fit(wrapped.encoded_properties().len() + room_for_deaths, FRAME_MAX).map_err(|error| {
        error.context(format_args!("with {room_for_deaths} bytes for the broker's notes on the delay"))
    })?;
    drop(properties);
    Ok(wrapped.with_delayed(Delayed { published, delay, wait, ladder: ladder.0, returns: 0.into() }))
}

fn check_destination(exchange: &[u8], routing_key: &[u8]) -> Result<()> {
    match exchange {
        b"" if routing_key.starts_with(DIRECT_REPLY_PREFIX) => {
            Err(Error::invalid("a direct reply cannot have a delay: its address is no queue"))
        }
        b"" => topology::queue_name(routing_key).map(drop),
        _ => topology::exchange_name(exchange).map(drop),
    }
}

fn cc_bytes(headers: &Table) -> usize {
    let Some(Value::List(keys)) = headers.get("CC") else { return 0 };
    keys.iter().filter_map(Value::as_text).map(|key| 5 + key.len()).sum()
}

/// Makes the properties of a message that has been delayed what they were as it was published.
pub fn restore(properties: &mut Properties) {
    let Some(headers) = properties.headers.as_mut() else { return };
    let Some(exit) = headers.remove(EXIT_HEADER) else { return };
    let mut ours = Table(headers.0.extract_if(.., |(name, _)| name.starts_with(HEADER_PREFIX)).collect());
    let milliseconds =
        |text: &[u8]| str::from_utf8(text).ok()?.parse().ok().filter(|number: &u64| *number <= MAX_EXPIRATION_MS);
    if let Some(expiration) = ours.get(EXPIRATION_HEADER).and_then(Value::as_text).and_then(milliseconds) {
        properties.expiration.get_or_insert(expiration.to_string().into_bytes().into());
    }
    let own_deaths = match ours.remove(DEATH_HEADER) {
        Some(Value::Table(own_deaths)) => own_deaths,
        _ => Table::default(),
    };
    restore_deaths(headers, exit.as_text().unwrap_or_default(), own_deaths);
    properties.headers.take_if(|headers| headers.0.is_empty());
}

/// Keeps the deaths since the message arrived, which come first, and those from before its delay.
fn restore_deaths(headers: &mut Table, exit: &[u8], mut own: Table) {
    let mut deaths = take_deaths(headers);
    deaths.retain(|death| {
        let Value::Table(death) = death else { return true };
        !death.get("queue").and_then(Value::as_text).is_some_and(|queue| is_on_the_way_to(exit, queue))
    });
    let has_died_since = !deaths.is_empty();
    deaths.extend(take_deaths(&mut own));
    let is_still_true = |name: &[u8]| has_died_since && name.starts_with(b"x-last-death-");
    headers.0.retain(|(name, _)| !is_about_death(name) || is_still_true(name));
    headers.0.extend(own.0.into_iter().filter(|(name, _)| !is_still_true(name)));
    if !deaths.is_empty() {
        headers.set("x-death", Value::List(deaths));
    }
}

fn take_deaths(headers: &mut Table) -> Vec<Value> {
    match headers.remove("x-death") {
        Some(Value::List(deaths)) => deaths,
        _ => Vec::new(),
    }
}

pub fn is_about_death(name: &[u8]) -> bool {
    name == b"x-death" || name.starts_with(b"x-first-death-") || name.starts_with(b"x-last-death-")
}
