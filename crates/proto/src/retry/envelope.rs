//! A message as it was first published, read from a delivery that may be a copy, and the copies that are made of it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::headers::{self, ATTEMPTS, DEATH, EXCHANGE, EXPIRATION, FAILED_AT, PRIORITY, ROUTING_KEY, USER_ID};
use super::queues;
use crate::consume::{Delivery, STREAM_OFFSET};
use crate::delay::{self, is_about_death};
use crate::message::{Message, Properties, Table, Text, Value};
use crate::{Kind, Result};

const MAX_ERROR_BYTES: usize = 1000;

/// Why an attempt failed.
#[derive(Default)]
pub struct Reason {
    /// The exception's class, if there was one.
    pub class: Vec<u8>,
    pub message: Vec<u8>,
    /// Its file and line.
    pub location: Vec<u8>,
    /// Trying again cannot help.
    pub is_final: bool,
}

/// Who makes a copy, and when.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    /// The user that it logged in as, where it knows that.
    pub login: Option<&'a [u8]>,
    pub host: &'a [u8],
    pub unix_ms: i64,
}

/// What a copy says of the attempts so far.
#[derive(Clone, Copy)]
pub(super) enum Attempts<'a> {
    OneMore(&'a Reason),
    Unchanged,
    Forgotten,
}

#[derive(Default)]
pub struct Envelope<'a> {
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub properties: Properties<'a>,
    pub failed_attempts: u32,
    /// What we and the broker have noted about its deliveries, apart from its own headers.
    pub notes: Table,
    pub body: &'a [u8],
    /// Its expiration came from a header, and no longer applies.
    pub has_dormant_expiration: bool,
}

impl<'a> Envelope<'a> {
    /// `login` is the reader's own user.
    pub fn open(delivery: &'a Delivery, login: Option<&[u8]>) -> Self {
        let mut envelope = Self {
            exchange: delivery.exchange.clone(),
            routing_key: delivery.routing_key.clone(),
            properties: Properties::read(&delivery.content.properties).unwrap_or_default(),
            body: &delivery.content.body,
            ..Self::default()
        };
        delay::restore(&mut envelope.properties);
        if let Some(mut own) = envelope.properties.headers.take() {
            envelope.notes = extract(&mut own, |name| {
                name.starts_with(headers::PREFIX)
                    || matches!(name, b"x-delivery-count" | b"x-acquired-count")
                    || name == STREAM_OFFSET.as_bytes()
            });
            let was_noted = !envelope.notes.0.is_empty();
            // Copies come through the default exchange. Through any other, a publisher wrote these.
            if delivery.exchange.is_empty() {
                envelope.restore(&mut own, login);
            }
            envelope.properties.headers = Some(own).filter(|own| !(was_noted && own.0.is_empty()));
        }
        envelope
    }

    fn restore(&mut self, own: &mut Table, login: Option<&[u8]>) {
        if let Some(Value::Table(deaths)) = self.notes.remove(DEATH) {
            extract(own, is_about_death);
            own.0.extend(deaths.0);
            // On a waiting copy, an expiration is what is left of the wait.
            self.properties.expiration = None;
        }
        for (name, moved) in headers::ROUTING {
            self.notes.remove(moved).into_iter().for_each(|value| own.set(name, value));
        }
        let priority = self.notes.remove(PRIORITY).and_then(|priority| priority.as_int()?.try_into().ok());
        self.properties.priority = priority.or(self.properties.priority);
        // Anyone can write the header, but the broker lets only a worker's own login put that login in `user_id`.
        // A claim without that proof stays among the notes.
        let is_claimed = self.notes.get(USER_ID).is_some();
        let is_proven = is_claimed && self.properties.user_id.take().is_some_and(|user| Some(&*user) == login);
        let mut take = |name| -> Text {
            self.notes.remove(name)?.as_text().filter(|text| text.len() <= 255).map(|text| text.to_vec().into())
        };
        if is_proven {
            self.properties.user_id = take(USER_ID);
        }
        if let Some(expiration) = take(EXPIRATION) {
            (self.properties.expiration, self.has_dormant_expiration) = (Some(expiration), true);
        }
        let address = take(EXCHANGE).zip(take(ROUTING_KEY)).map(|(exchange, key)| (exchange.into(), key.into()));
        // A handler that passes on a delivery's headers passes on the count, but never the address.
        let attempts = address.as_ref().and(self.notes.get(ATTEMPTS)).and_then(Value::as_int);
        self.failed_attempts = attempts.map_or(0, |count| count.clamp(0, i32::MAX.into()) as u32);
        if let Some(address) = address.or_else(|| self.address_before_dead_queue(own)) {
            (self.exchange, self.routing_key) = address;
        }
    }

    /// Where the broker itself moved it to a dead queue, only `x-death` has the first address.
    fn address_before_dead_queue(&self, own: &Table) -> Option<(Vec<u8>, Vec<u8>)> {
        let latest = latest_death(own)?;
        let Value::List(keys) = latest.get("routing-keys")? else { return None };
        let address = (latest.get("exchange")?.as_text()?.to_vec(), keys.first()?.as_text()?.to_vec());
        (self.routing_key == queues::dead_name(latest.get("queue")?.as_text()?)).then_some(address)
    }

    /// The properties without what would make the broker refuse or fan out a new message.
    pub fn properties_to_pass_on(&self) -> Properties<'a> {
        let mut properties = Properties { user_id: None, cluster_id: None, ..self.properties.clone() };
        properties.delivery_mode.take_if(|mode| !matches!(mode, 1 | 2));
        for (name, _) in headers::ROUTING {
            properties.headers.as_mut().and_then(|headers| headers.remove(name));
        }
        properties
    }

    /// The same for each delivery of one attempt at one message.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let properties = format!("{:?}", self.properties);
        (&self.exchange, &self.routing_key, properties, self.failed_attempts, self.body).hash(&mut hasher);
        hasher.finish()
    }

    /// For a message whose headers leave no room in the frame for ours.
    pub(super) fn bare_copy_to(&self, queue: &[u8]) -> Result<Message> {
        let mut properties = Properties { expiration: None, ..self.properties_to_pass_on() };
        Message::new(b"", queue, true, &mut properties, self.body).map_err(|error| error.with_kind(Kind::Refused))
    }

    /// A copy for `queue`, which is a wait queue if there is a `wait_ms`.
    pub(super) fn copy_to(
        mut self,
        queue: &[u8],
        attempts: Attempts,
        wait_ms: Option<u64>,
        sender: Sender<'a>,
    ) -> Result<Message> {
        let mut own = self.properties.headers.take().unwrap_or_default();
        for (name, moved) in headers::ROUTING {
            own.remove(name).into_iter().for_each(|value| own.set(moved, value));
        }
        let keeps_expiring = matches!(attempts, Attempts::Unchanged) && !self.has_dormant_expiration;
        if let Some(expiration) = self.properties.expiration.take_if(|_| !keeps_expiring) {
            own.set(EXPIRATION, Value::text(expiration));
        }
        if let Some(user) = self.properties.user_id.take() {
            own.set(USER_ID, Value::text(user));
            self.properties.user_id = sender.login.map(Into::into);
        } else if let Some(unproven) = self.notes.remove(USER_ID) {
            own.set(USER_ID, unproven);
        }
        if let Some(wait_ms) = wait_ms {
            self.prepare_to_wait(&mut own, attempts, wait_ms, sender.unix_ms);
        }
        own.set(EXCHANGE, Value::Text(self.exchange));
        own.set(ROUTING_KEY, Value::Text(self.routing_key));
        let mut encode = |own| {
            self.properties.headers = Some(own);
            Message::new(b"", queue, true, &mut self.properties, self.body)
        };
        let reason = match attempts {
            Attempts::OneMore(reason) => reason,
            Attempts::Forgotten => return encode(own),
            Attempts::Unchanged => {
                let is_about_failure = |name: &[u8]| headers::ABOUT_FAILURE.iter().any(|ours| ours.as_bytes() == name);
                own.0.extend(extract(&mut self.notes, is_about_failure).0);
                own.set(ATTEMPTS, Value::Int(self.failed_attempts.into()));
                return encode(own);
            }
        };
        own.set(ATTEMPTS, Value::Int(i64::from(self.failed_attempts) + 1));
        let mut explained = own.clone();
        explained.set(headers::EXCEPTION, shortened(&reason.class));
        explained.set(headers::ERROR, shortened(&reason.message));
        explained.set(headers::LOCATION, shortened(&reason.location));
        explained.set(headers::HOST, shortened(sender.host));
        explained.set(FAILED_AT, Value::Int(sender.unix_ms));
        // Headers that nearly fill the frame matter more than the explanation.
        encode(explained).or_else(|_| encode(own))
    }

    fn prepare_to_wait(&mut self, own: &mut Table, attempts: Attempts, wait_ms: u64, now_ms: i64) {
        let deaths = extract(own, is_about_death);
        own.set(DEATH, Value::Table(deaths));
        self.properties.priority.take().into_iter().for_each(|priority| own.set(PRIORITY, Value::Int(priority.into())));
        // A copy that replaces one that was already waiting has only the rest of that wait to do.
        if matches!(attempts, Attempts::Unchanged) {
            let since = self.notes.get(FAILED_AT).and_then(Value::as_int).unwrap_or(now_ms);
            self.notes.set(FAILED_AT, Value::Int(since));
            let waited = now_ms.saturating_sub(since).try_into().unwrap_or(0);
            self.properties.expiration = Some(wait_ms.saturating_sub(waited).to_string().into_bytes().into());
        }
    }
}

/// The broker's record of the last time that it dead-lettered a message with these headers.
pub(super) fn latest_death(own: &Table) -> Option<&Table> {
    let Value::List(deaths) = own.get("x-death")? else { return None };
    if let Value::Table(latest) = deaths.first()? { Some(latest) } else { None }
}

fn extract(headers: &mut Table, chosen: impl Fn(&[u8]) -> bool) -> Table {
    Table(headers.0.extract_if(.., |(name, _)| chosen(name)).collect())
}

fn shortened(text: &[u8]) -> Value {
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_ERROR_BYTES + 4)]);
    Value::text(&text[..text.floor_char_boundary(MAX_ERROR_BYTES)])
}
