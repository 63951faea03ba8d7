//! A message as it was first published, and the headers that let a copy remember that.
//! The headers are a stored format.

use vorpal_bunny_proto::delay::{self, is_about_death};
use vorpal_bunny_proto::message::{Message, Properties, Table, Text, Value};
use vorpal_bunny_proto::{Kind, Result};

use super::{Delivery, Reason, STREAM_OFFSET};

const PREFIX: &[u8] = b"x-vorpal-";
const ATTEMPTS: &str = "x-vorpal-attempts";
const EXCEPTION: &str = "x-vorpal-exception";
const ERROR: &str = "x-vorpal-error";
const EXCHANGE: &str = "x-vorpal-exchange";
const ROUTING_KEY: &str = "x-vorpal-routing-key";
const EXPIRATION: &str = "x-vorpal-expiration";
const USER_ID: &str = "x-vorpal-user-id";
/// Holds a waiting message's own death headers. The broker would overwrite them on the way back, or
/// see a cycle in them and drop the message.
const DEATH: &str = "x-vorpal-death";
/// These would make the broker fan the copy out.
const ROUTING_HEADERS: [(&str, &str); 2] = [("CC", "x-vorpal-cc"), ("BCC", "x-vorpal-bcc")];

const MAX_ERROR_BYTES: usize = 1000;

pub struct Original<'a> {
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub properties: Properties<'a>,
    pub failed_attempts: u32,
    /// What we and the broker have noted about its deliveries, apart from its own headers.
    pub notes: Table,
    pub body: &'a [u8],
}

impl<'a> Original<'a> {
    pub fn of(delivery: &'a Delivery) -> Self {
        let mut original = Self {
            exchange: delivery.exchange.clone(),
            routing_key: delivery.routing_key.clone(),
            properties: Properties::read(&delivery.content.properties).unwrap_or_default(),
            failed_attempts: 0,
            notes: Table::default(),
            body: &delivery.content.body,
        };
        delay::restore(&mut original.properties);
        if let Some(mut headers) = original.properties.headers.take() {
            original.notes = extract(&mut headers, |name| {
                name.starts_with(PREFIX)
                    || matches!(name, b"x-delivery-count" | b"x-acquired-count")
                    || name == STREAM_OFFSET.as_bytes()
            });
            let was_noted = !original.notes.0.is_empty();
            // Copies come through the default exchange. Through any other, a publisher wrote these.
            if delivery.exchange.is_empty() {
                original.restore(&mut headers);
            }
            original.properties.headers = Some(headers).filter(|headers| !(was_noted && headers.0.is_empty()));
        }
        original
    }

    fn restore(&mut self, headers: &mut Table) {
        if let Some(Value::Table(own)) = self.notes.remove(DEATH) {
            extract(headers, is_about_death);
            headers.0.extend(own.0);
        }
        for (name, moved) in ROUTING_HEADERS {
            self.notes.remove(moved).into_iter().for_each(|value| headers.set(name, value));
        }
        let mut take = |name| -> Text {
            self.notes.remove(name)?.as_text().filter(|text| text.len() <= 255).map(|text| text.to_vec().into())
        };
        self.properties.expiration = take(EXPIRATION).or(self.properties.expiration.take());
        self.properties.user_id = self.properties.user_id.take().or(take(USER_ID));
        let address = take(EXCHANGE).zip(take(ROUTING_KEY)).map(|(exchange, key)| (exchange.into(), key.into()));
        // A handler that passes on a delivery's headers passes on the count, but never the address.
        let attempts = address.as_ref().and(self.notes.get(ATTEMPTS)).and_then(Value::as_int);
        self.failed_attempts = attempts.map_or(0, |count| count.clamp(0, i32::MAX.into()) as u32);
        if let Some(address) = address.or_else(|| self.address_before_dead_queue(headers)) {
            (self.exchange, self.routing_key) = address;
        }
    }

    /// Where the broker itself moved it to a dead queue, only `x-death` has the first address.
    fn address_before_dead_queue(&self, headers: &Table) -> Option<(Vec<u8>, Vec<u8>)> {
        let Value::List(deaths) = headers.get("x-death")? else { return None };
        let Value::Table(latest) = deaths.first()? else { return None };
        let Value::List(keys) = latest.get("routing-keys")? else { return None };
        let address = (latest.get("exchange")?.as_text()?.to_vec(), keys.first()?.as_text()?.to_vec());
        (self.routing_key == super::queues::dead_name(latest.get("queue")?.as_text()?)).then_some(address)
    }

    /// The properties without what would make the broker refuse or fan out a new message.
    pub fn properties_to_pass_on(&self) -> Properties<'a> {
        let mut properties = Properties { user_id: None, cluster_id: None, ..self.properties.clone() };
        properties.delivery_mode.take_if(|mode| !matches!(mode, 1 | 2));
        for (name, _) in ROUTING_HEADERS {
            properties.headers.as_mut().and_then(|headers| headers.remove(name));
        }
        properties
    }

    /// For a message whose headers leave no room in the frame for ours.
    pub fn bare_copy_to(&self, queue: &[u8]) -> Result<Message> {
        let mut properties = Properties { expiration: None, ..self.properties_to_pass_on() };
        Message::new(b"", queue, true, &mut properties, self.body).map_err(|error| error.with_kind(Kind::Refused))
    }

    /// A copy for `queue`. With no `reason` it starts afresh.
    pub fn copy_to(mut self, queue: &[u8], reason: Option<&Reason>, will_wait: bool) -> Result<Message> {
        let mut headers = self.properties.headers.take().unwrap_or_default();
        for (name, moved) in ROUTING_HEADERS {
            headers.remove(name).into_iter().for_each(|value| headers.set(moved, value));
        }
        for (name, property) in [(EXPIRATION, &mut self.properties.expiration), (USER_ID, &mut self.properties.user_id)]
        {
            property.take().into_iter().for_each(|value| headers.set(name, Value::text(value)));
        }
        if will_wait {
            let own = extract(&mut headers, is_about_death);
            headers.set(DEATH, Value::Table(own));
        }
        headers.set(EXCHANGE, Value::Text(self.exchange));
        headers.set(ROUTING_KEY, Value::Text(self.routing_key));
        let mut encode = |headers| {
            self.properties.headers = Some(headers);
            Message::new(b"", queue, true, &mut self.properties, self.body)
        };
        let Some(reason) = reason else { return encode(headers) };
        headers.set(ATTEMPTS, Value::Int(i64::from(self.failed_attempts) + 1));
        let mut explained = headers.clone();
        explained.set(EXCEPTION, shortened(&reason.class));
        explained.set(ERROR, shortened(&reason.message));
        // Headers that nearly fill the frame matter more than the explanation.
        encode(explained).or_else(|_| encode(headers))
    }
}

fn extract(headers: &mut Table, chosen: impl Fn(&[u8]) -> bool) -> Table {
    Table(headers.0.extract_if(.., |(name, _)| chosen(name)).collect())
}

fn shortened(text: &[u8]) -> Value {
    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_ERROR_BYTES + 4)]);
    Value::text(&text[..text.floor_char_boundary(MAX_ERROR_BYTES)])
}
