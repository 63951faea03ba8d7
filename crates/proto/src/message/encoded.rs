//! A message that has been checked and encoded, ready for any route.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use bytes::Bytes;

use super::buffer_pool;
use super::delay::Delay;
use super::properties::{Properties, Text};
use super::table::Table;
use crate::wire::{CONTENT_HEADER_OVERHEAD, FRAME_MAX, Reader, check_short, put_short_string};
use crate::{Error, Result};

pub const MAX_BODY: usize = 128 << 20;
/// As a `reply_to`, the broker replaces this with the address of the channel's consumer of the same name.
pub const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";
/// RabbitMQ 3 delivers a reply to such an address, and if it is mandatory returns it as well.
pub const DIRECT_REPLY_PREFIX: &[u8] = b"amq.rabbitmq.reply-to.";

/// One buffer, which is also the form in which the gateway takes a message: the exchange and the
/// routing key as short strings, the mandatory octet, then properties and body as long strings.
#[derive(Clone, Debug)]
pub struct Message {
    record: Bytes,
    properties_at: u32,
    body_at: u32,
    has_user_id: bool,
    solitary: bool,
    delayed: Option<Arc<Delayed>>,
}

/// What the publisher knows of a message that is addressed to the delay ladder. None of it is sent.
#[derive(Debug)]
pub struct Delayed {
    /// The address and the properties that the caller gave, with no body.
    pub published: Message,
    pub delay: Delay,
    pub(crate) wait: Duration,
    /// What the names of its ladder begin with.
    pub(crate) ladder: String,
    /// How often the broker has sent it back for want of a part of the ladder.
    pub(crate) returns: AtomicU8,
}

impl Message {
    pub fn new(
        exchange: &[u8],
        routing_key: &[u8],
        mandatory: bool,
        properties: &mut Properties,
        body: &[u8],
    ) -> Result<Self> {
        check_short("the exchange name", exchange)?;
        check_short("the routing key", routing_key)?;
        check_body(body.len())?;
        let mandatory = mandatory && !(exchange.is_empty() && routing_key.starts_with(DIRECT_REPLY_PREFIX));
        let mut record = buffer_pool::buffer(exchange.len() + routing_key.len() + 96 + body.len());
        put_short_string(&mut record, exchange);
        put_short_string(&mut record, routing_key);
        record.extend_from_slice(&[mandatory.into(), 0, 0, 0, 0]);
        let properties_at = record.len();
        properties.write(&mut record)?;
        let length = record.len() - properties_at;
        check_properties_fit(length, FRAME_MAX)?;
        record[properties_at - 4..properties_at].copy_from_slice(&(length as u32).to_be_bytes());
        record.reserve_exact(4 + body.len());
        record.extend_from_slice(&(body.len() as u32).to_be_bytes());
        record.extend_from_slice(body);
        Self::checked(buffer_pool::freeze(record), properties_at, length, properties)
    }

    /// Takes one record off the front of `records`, trusting nothing in it.
    pub fn split_from(records: &mut Bytes) -> Result<Self> {
        let malformed = || Error::invalid("a message record is malformed");
        let whole = records.clone();
        let mut reader = Reader(&whole);
        let mut fields = || {
            let names = reader.short_string()?.len() + reader.short_string()?.len();
            reader.u8().filter(|mandatory| *mandatory <= 1)?;
            Some((names + 7, reader.long_string()?, reader.long_string()?))
        };
        let (properties_at, encoded, body) = fields().ok_or_else(malformed)?;
        check_body(body.len())?;
        check_properties_fit(encoded.len(), FRAME_MAX)?;
        let properties = Properties::read(encoded)
            .filter(|properties| !properties.headers.as_ref().is_some_and(Table::has_foreign))
            .ok_or_else(malformed)?;
        let record = records.split_to(whole.len() - reader.0.len());
        Self::checked(record, properties_at, encoded.len(), &properties)
    }

    fn checked(record: Bytes, properties_at: usize, length: usize, properties: &Properties) -> Result<Self> {
        properties.check()?;
        Ok(Self {
            record,
            properties_at: properties_at as u32,
            body_at: (properties_at + length + 4) as u32,
            delayed: None,
            has_user_id: properties.user_id.is_some(),
            solitary: properties.header("BCC").is_some() || properties.reply_to.as_deref() == Some(DIRECT_REPLY_TO),
        })
    }

    pub(crate) fn with_delayed(self, delayed: Delayed) -> Self {
        Self { delayed: Some(delayed.into()), ..self }
    }

    pub fn delayed(&self) -> Option<&Delayed> {
        self.delayed.as_deref()
    }

    /// Has the address and the properties to report to the caller.
    pub fn as_published(&self) -> &Self {
        self.delayed().map_or(self, |delayed| &delayed.published)
    }

    /// Gives none where it has no `user_id`.
    pub fn without_user_id(&self) -> Option<Self> {
        self.user_id()?;
        let mut properties = Properties { user_id: None, ..self.properties() };
        let anonymous =
            Self::new(self.exchange(), self.routing_key(), self.is_mandatory(), &mut properties, self.body());
        Some(Self { delayed: self.delayed.clone(), ..anonymous.ok()? })
    }

    pub fn record(&self) -> &[u8] {
        &self.record
    }

    /// The arguments of `basic.publish` after its reserved first one.
    pub fn publish_arguments(&self) -> &[u8] {
        &self.record[..self.properties_at as usize - 4]
    }

    pub fn exchange(&self) -> &[u8] {
        &self.record[1..][..self.record[0].into()]
    }

    pub fn routing_key(&self) -> &[u8] {
        &self.record[self.exchange().len() + 2..self.properties_at as usize - 5]
    }

    pub fn is_mandatory(&self) -> bool {
        self.record[self.properties_at as usize - 5] == 1
    }

    pub fn encoded_properties(&self) -> &[u8] {
        &self.record[self.properties_at as usize..self.body_at as usize - 4]
    }

    pub fn properties(&self) -> Properties<'_> {
        Properties::read(self.encoded_properties()).expect("the properties were checked")
    }

    pub fn user_id(&self) -> Text<'_> {
        self.has_user_id.then(|| self.properties().user_id).flatten()
    }

    pub fn body(&self) -> &[u8] {
        &self.record[self.body_at as usize..]
    }

    /// A part of [`Message::body`], without a copy.
    pub fn share(&self, part: &[u8]) -> Bytes {
        self.record.slice_ref(part)
    }

    /// Whether it must never share the channel. A return lacks the `BCC` that tells two messages
    /// apart, and direct reply-to closes a channel that does not consume.
    pub fn is_solitary(&self) -> bool {
        self.solitary
    }
}

fn check_body(length: usize) -> Result<()> {
    match length {
        ..=MAX_BODY => Ok(()),
        _ => Err(Error::invalid(format!("the message body is {length} bytes; the limit is 128 MiB"))),
    }
}

pub fn check_properties_fit(length: usize, frame_max: usize) -> Result<()> {
    let limit = frame_max - CONTENT_HEADER_OVERHEAD;
    if length > limit {
        return Err(Error::invalid(format!(
            "the properties and headers do not fit one frame; the limit is {limit} bytes"
        )));
    }
    Ok(())
}
