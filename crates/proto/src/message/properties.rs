//! The fourteen properties of a message.

use std::borrow::Cow;

use super::table::{Table, Value};
use crate::wire::{Reader, check_short, put_short_string};
use crate::{Error, Quoted, Result};

/// Ten years, which is RabbitMQ's own limit.
pub const MAX_EXPIRATION_MS: u64 = 315_360_000_000;

pub type Text<'a> = Option<Cow<'a, [u8]>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties<'a> {
    pub content_type: Text<'a>,
    pub content_encoding: Text<'a>,
    pub headers: Option<Table>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Text<'a>,
    pub reply_to: Text<'a>,
    pub expiration: Text<'a>,
    pub message_id: Text<'a>,
    pub timestamp: Option<u64>,
    pub kind: Text<'a>,
    pub user_id: Text<'a>,
    pub app_id: Text<'a>,
    pub cluster_id: Text<'a>,
}

/// One property, for code that treats all of them alike.
pub enum Slot<'s, 'a> {
    Text(&'s mut Text<'a>),
    Octet(&'s mut Option<u8>),
    Timestamp(&'s mut Option<u64>),
    Headers(&'s mut Option<Table>),
}

impl<'a> Properties<'a> {
    /// Each property with its name, in wire order.
    pub fn slots(&mut self) -> [(&'static str, Slot<'_, 'a>); 14] {
        [
            ("content_type", Slot::Text(&mut self.content_type)),
            ("content_encoding", Slot::Text(&mut self.content_encoding)),
            ("headers", Slot::Headers(&mut self.headers)),
            ("delivery_mode", Slot::Octet(&mut self.delivery_mode)),
            ("priority", Slot::Octet(&mut self.priority)),
            ("correlation_id", Slot::Text(&mut self.correlation_id)),
            ("reply_to", Slot::Text(&mut self.reply_to)),
            ("expiration", Slot::Text(&mut self.expiration)),
            ("message_id", Slot::Text(&mut self.message_id)),
            ("timestamp", Slot::Timestamp(&mut self.timestamp)),
            ("type", Slot::Text(&mut self.kind)),
            ("user_id", Slot::Text(&mut self.user_id)),
            ("app_id", Slot::Text(&mut self.app_id)),
            ("cluster_id", Slot::Text(&mut self.cluster_id)),
        ]
    }

    pub fn header(&self, name: &str) -> Option<&Value> {
        self.headers.as_ref()?.get(name)
    }

    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (mut reader, mut properties) = (Reader(bytes), Self::default());
        let flags = reader.u16()?;
        for (position, (_, slot)) in properties.slots().into_iter().enumerate() {
            match slot {
                _ if flags & (0x8000 >> position) == 0 => {}
                Slot::Text(text) => *text = Some(reader.short_string()?.into()),
                Slot::Octet(octet) => *octet = Some(reader.u8()?),
                Slot::Timestamp(seconds) => *seconds = Some(reader.u64()?),
                Slot::Headers(headers) => *headers = Some(Table::read(&mut reader)?),
            }
        }
        (flags & 0b11 == 0 && reader.0.is_empty()).then_some(properties)
    }

    /// Fails on a value that does not fit its field.
    pub(super) fn write(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let (start, mut flags) = (out.len(), 0u16);
        out.extend_from_slice(&[0; 2]);
        for (position, (name, slot)) in self.slots().into_iter().enumerate() {
            match slot {
                Slot::Text(Some(text)) => {
                    check_short(name, text)?;
                    put_short_string(out, text);
                }
                Slot::Octet(Some(octet)) => out.push(*octet),
                Slot::Timestamp(Some(seconds)) => out.extend_from_slice(&seconds.to_be_bytes()),
                Slot::Headers(Some(headers)) => {
                    headers.check().map_err(|error| error.context(name))?;
                    headers.write(out);
                }
                _ => continue,
            }
            flags |= 0x8000 >> position;
        }
        out[start..start + 2].copy_from_slice(&flags.to_be_bytes());
        Ok(())
    }

    /// Refuses what the broker would answer by closing the channel.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(expiration) = &self.expiration {
            let milliseconds = str::from_utf8(expiration).ok().and_then(|text| text.parse::<u64>().ok());
            if milliseconds.is_none_or(|milliseconds| milliseconds > MAX_EXPIRATION_MS) {
                return Err(Error::invalid(format!(
                    "expiration must be whole milliseconds from 0 to {MAX_EXPIRATION_MS}, not {}",
                    Quoted(expiration)
                )));
            }
        }
        for (name, value) in self.headers.iter().flat_map(|headers| &headers.0) {
            let is_keys = || matches!(value, Value::List(keys) if keys.iter().all(|key| key.as_text().is_some()));
            if matches!(&name[..], b"CC" | b"BCC") && !is_keys() {
                return Err(Error::invalid(format!("the header {} must be a list of routing keys", Quoted(name))));
            }
        }
        Ok(())
    }
}
