//! AMQP's methods, properties and tables as JSON.
//!
//! Writing is for the plugin, and refuses whatever it would change. Reading is for the gateway, and loses nothing.

use serde_json::Value as Json;

use crate::amqp::{FieldReader, FieldWriter, Method};
use crate::message::{Properties, Slot, Table, Value};
use crate::{Error, Quoted, Result};

pub fn beyond_the_plugin(what: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "RabbitMQ's JSON-RPC plugin cannot carry {what}; use AMQP (amqp://) or vorpal-bunny-gateway"
    ))
}

pub fn utf8<'a>(what: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| beyond_the_plugin(format_args!("{what} that is not UTF-8")))
}

pub fn write_arguments(method: &Method) -> Result<Vec<Json>> {
    let mut writer = Writer(Vec::new());
    method.write_fields(&mut writer);
    writer.0.into_iter().collect()
}

pub fn read_method(label: &str, arguments: &[Json]) -> Option<Method> {
    let mut reader = Arguments(arguments.iter());
    Method::read_fields(Method::id_of(label)?, &mut reader).filter(|_| reader.0.len() == 0)
}

pub fn write_properties(mut properties: Properties) -> Result<Vec<Json>> {
    let write = |(name, slot): (&str, Slot)| match slot {
        Slot::Text(Some(text)) => utf8(&format!("a {name}"), text).map(Json::from),
        Slot::Octet(Some(octet)) => Ok((*octet).into()),
        Slot::Timestamp(Some(seconds)) => Ok((*seconds).into()),
        Slot::Headers(Some(headers)) => write_table(headers),
        _ => Ok(Json::Null),
    };
    properties.slots().into_iter().map(write).collect()
}

pub fn read_properties(values: &[Json]) -> Result<Properties<'_>> {
    let mut properties = Properties::default();
    let slots = properties.slots();
    if values.len() != slots.len() {
        return Err(Error::invalid(format!("the properties must be a list of exactly 14, not {}", values.len())));
    }
    for ((name, slot), value) in slots.into_iter().zip(values).filter(|(_, value)| !value.is_null()) {
        let read = match (slot, value) {
            (Slot::Text(text), Json::Number(_)) => {
                value.as_i64().map(|value| *text = Some(value.to_string().into_bytes().into()))
            }
            (Slot::Text(text), _) => value.as_str().map(|value| *text = Some(value.as_bytes().into())),
            (Slot::Octet(octet), _) => number(value).map(|value| *octet = Some(value)),
            (Slot::Timestamp(seconds), _) => number(value).map(|value| *seconds = Some(value)),
            (Slot::Headers(headers), _) => read_table(value).map(|value| *headers = Some(value)),
        };
        read.ok_or_else(|| Error::invalid(format!("the property {name} has the wrong type or is out of range")))?;
    }
    Ok(properties)
}

fn write_table(table: &Table) -> Result<Json> {
    let write = |(name, value): &(Vec<u8>, Value)| {
        let refuse = |what| Err(beyond_the_plugin(format_args!("{what} in a header or argument ({})", Quoted(name))));
        let value = match value {
            _ if !name.is_ascii() => refuse("a non-ASCII name"),
            Value::Bool(flag) => Ok((*flag).into()),
            Value::Int(number) => {
                i32::try_from(*number).map_or_else(|_| refuse("an integer beyond 32 bits"), |number| Ok(number.into()))
            }
            Value::Float(number) => Ok((*number).into()),
            Value::Text(text) => {
                str::from_utf8(text).map_or_else(|_| refuse("a string that is not UTF-8"), |text| Ok(text.into()))
            }
            Value::Table(table) => write_table(table),
            Value::Null => refuse("null"),
            Value::List(_) => refuse("a list"),
            Value::Timestamp(_) => refuse("a timestamp"),
            Value::Foreign { .. } => refuse("this type"),
        };
        Ok((String::from_utf8_lossy(name).into_owned(), value?))
    };
    table.0.iter().map(write).collect::<Result<_>>().map(Json::Object)
}

fn read_table(value: &Json) -> Option<Table> {
    match read_value(value)? {
        Value::Table(table) => Some(table),
        // PHP encodes an empty map so.
        Value::List(items) if items.is_empty() => Some(Table::default()),
        _ => None,
    }
}

fn read_value(value: &Json) -> Option<Value> {
    Some(match value {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) if number.is_f64() => Value::Float(number.as_f64()?),
        Json::Number(number) => Value::Int(number.as_i64()?),
        Json::String(text) => Value::text(text),
        Json::Array(items) => Value::List(items.iter().map(read_value).collect::<Option<_>>()?),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| Some((name.as_bytes().to_vec(), read_value(value)?)));
            Value::Table(Table(fields.collect::<Option<_>>()?))
        }
    })
}

fn number<T: TryFrom<u64>>(value: &Json) -> Option<T> {
    value.as_u64()?.try_into().ok()
}

struct Writer(Vec<Result<Json>>);

impl FieldWriter for Writer {
    fn integer<const BYTES: usize>(&mut self, value: u64) {
        self.0.push(Ok(value.into()));
    }

    fn bit(&mut self, value: &bool) {
        self.0.push(Ok((*value).into()));
    }

    fn name(&mut self, value: &[u8]) {
        self.0.push(utf8("a name", value).map(Json::from));
    }

    fn text(&mut self, value: &[u8]) {
        self.name(value);
    }

    fn table(&mut self, value: &Table) {
        self.0.push(write_table(value));
    }
}

struct Arguments<'a>(std::slice::Iter<'a, Json>);

impl FieldReader for Arguments<'_> {
    fn integer<const BYTES: usize>(&mut self) -> Option<u64> {
        self.0.next()?.as_u64()
    }

    fn bit(&mut self) -> Option<bool> {
        self.0.next()?.as_bool()
    }

    fn name(&mut self) -> Option<Vec<u8>> {
        self.text().filter(|name| name.len() <= 255)
    }

    fn text(&mut self) -> Option<Vec<u8>> {
        self.0.next()?.as_str().map(Vec::from)
    }

    fn table(&mut self) -> Option<Table> {
        read_table(self.0.next()?)
    }
}
