//! Field tables: a message's headers, and the arguments of queues, exchanges and bindings.

use crate::wire::{Reader, check_short, put_long_string, put_short_string, put_sized};
use crate::{Error, Quoted, Result};

/// How deep tables and lists may nest, the outermost table included.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
    Timestamp(u64),
    List(Vec<Value>),
    Table(Table),
    /// What only other clients write, kept as it came so that a copy has the same wire type.
    Foreign {
        tag: u8,
        bytes: Vec<u8>,
    },
}

impl Value {
    pub fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(text.as_ref().to_vec())
    }

    pub fn as_text(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(*number),
            Self::Foreign { tag, bytes } => Self::from_foreign(*tag, bytes).as_int(),
            _ => None,
        }
    }

    /// The nearest value of our own types. What is nested too deeply to read becomes null.
    pub fn from_foreign(tag: u8, bytes: &[u8]) -> Self {
        let mut reader = Reader(bytes);
        let value = match tag {
            b'b' => reader.u8().map(|number| Self::Int((number as i8).into())),
            b'B' => reader.u8().map(|number| Self::Int(number.into())),
            b's' => reader.u16().map(|number| Self::Int((number as i16).into())),
            b'u' => reader.u16().map(|number| Self::Int(number.into())),
            b'I' => reader.u32().map(|number| Self::Int((number as i32).into())),
            b'i' => reader.u32().map(|number| Self::Int(number.into())),
            b'L' => reader.u64().map(|number| Self::Int(number as i64)),
            b'f' => reader.u32().map(|bits| Self::Float(f32::from_bits(bits).into())),
            b'd' => reader.u64().map(|bits| Self::Float(f64::from_bits(bits))),
            b'D' => (reader.u8().zip(reader.u32()))
                .map(|(scale, digits)| Self::Float(f64::from(digits as i32) / 10f64.powi(scale.into()))),
            b'x' => reader.long_string().map(Self::text),
            _ => None,
        };
        value.unwrap_or(Self::Null)
    }

    fn read(reader: &mut Reader, depth: usize) -> Option<Self> {
        let tag = reader.u8()?;
        let start = reader.0;
        let mut foreign = |length| reader.take(length).map(|bytes| Self::Foreign { tag, bytes: bytes.to_vec() });
        match tag {
            b'b' | b'B' => foreign(1),
            b's' | b'u' => foreign(2),
            b'I' | b'i' | b'f' => foreign(4),
            b'D' => foreign(5),
            b'L' => foreign(8),
            b'd' if !f64::from_bits(Reader(start).u64()?).is_finite() => foreign(8),
            b'x' | b'A' | b'F' if tag == b'x' || depth >= MAX_DEPTH => foreign(4 + Reader(start).long_string()?.len()),
            b'V' => Some(Self::Null),
            b't' => reader.u8().map(|byte| Self::Bool(byte != 0)),
            b'l' => reader.u64().map(|number| Self::Int(number as i64)),
            b'd' => reader.u64().map(|bits| Self::Float(f64::from_bits(bits))),
            b'T' => reader.u64().map(Self::Timestamp),
            b'S' => reader.long_string().map(Self::text),
            b'F' => Table::read_at(reader, depth + 1).map(Self::Table),
            b'A' => {
                let (mut content, mut items) = (Reader(reader.long_string()?), Vec::new());
                while !content.0.is_empty() {
                    items.push(Self::read(&mut content, depth + 1)?);
                }
                Some(Self::List(items))
            }
            _ => None,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let mut tagged = |tag, bytes: &[u8]| {
            out.push(tag);
            out.extend_from_slice(bytes);
        };
        match self {
            Self::Null => tagged(b'V', &[]),
            Self::Bool(flag) => tagged(b't', &[u8::from(*flag)]),
            Self::Int(number) => tagged(b'l', &number.to_be_bytes()),
            Self::Float(number) => tagged(b'd', &number.to_be_bytes()),
            Self::Timestamp(seconds) => tagged(b'T', &seconds.to_be_bytes()),
            Self::Foreign { tag, bytes } => tagged(*tag, bytes),
            Self::Text(text) => {
                out.push(b'S');
                put_long_string(out, text);
            }
            Self::List(items) => {
                out.push(b'A');
                put_sized(out, |out| items.iter().for_each(|item| item.write(out)));
            }
            Self::Table(table) => {
                out.push(b'F');
                table.write(out);
            }
        }
    }

    fn check(&self, depth: usize) -> Result<()> {
        match self {
            // RabbitMQ closes the whole connection on one of these.
            Self::Float(number) if !number.is_finite() => Err(Error::invalid("a float must be finite, not NAN or INF")),
            Self::List(_) | Self::Table(_) if depth >= MAX_DEPTH => Err(too_deep()),
            Self::List(items) => items.iter().try_for_each(|item| item.check(depth + 1)),
            Self::Table(table) => table.0.iter().try_for_each(|(name, value)| check_field(name, value, depth + 1)),
            _ => Ok(()),
        }
    }

    fn has_foreign(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::has_foreign),
            Self::Table(table) => table.has_foreign(),
            other => matches!(other, Self::Foreign { .. }),
        }
    }
}

pub fn too_deep() -> Error {
    Error::invalid(format!("nested deeper than the limit of {MAX_DEPTH} levels, or recursive"))
}

fn check_field(name: &[u8], value: &Value, depth: usize) -> Result<()> {
    check_short("a name", name)?;
    value.check(depth)
}

/// Named values, in the order given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table(pub Vec<(Vec<u8>, Value)>);

impl Table {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value)
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.extract_if(.., |(key, _)| key == name.as_bytes()).last().map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.remove(name);
        self.0.push((name.into(), value));
    }

    /// Refuses what cannot be written, or what the broker cannot read.
    pub fn check(&self) -> Result<()> {
        (self.0.iter())
            .try_for_each(|(name, value)| check_field(name, value, 1).map_err(|error| error.context(Quoted(name))))
    }

    /// Whether it holds anything that [`Table::check`] cannot see into.
    pub fn has_foreign(&self) -> bool {
        self.0.iter().any(|(_, value)| value.has_foreign())
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        Self::read_at(reader, 1)
    }

    fn read_at(reader: &mut Reader, depth: usize) -> Option<Self> {
        let (mut content, mut fields) = (Reader(reader.long_string()?), Vec::new());
        while !content.0.is_empty() {
            fields.push((content.short_string()?.to_vec(), Value::read(&mut content, depth)?));
        }
        Some(Self(fields))
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_sized(out, |out| {
            for (name, value) in &self.0 {
                put_short_string(out, name);
                value.write(out);
            }
        });
    }
}

impl<const N: usize> From<[(&str, Value); N]> for Table {
    fn from(fields: [(&str, Value); N]) -> Self {
        Self(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
