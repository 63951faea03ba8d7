//! Headers and arguments.

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_proto::Quoted;
use vorpal_bunny_proto::message::{MAX_DEPTH, Table, Value, too_deep};
use vorpal_bunny_proto::wire::FRAME_MAX;

use crate::zend::{Abort, Outcome, builtin, engine, value};

pub fn from_php(what: &str, array: Option<&ZendHashTable>) -> Outcome<Table> {
    let mut reader = Reader { what, field: Zval::null(), room: FRAME_MAX };
    reader.table(array, 1)
}

pub fn to_php(table: &Table) -> Outcome {
    let mut array = ZendHashTable::new();
    for (name, field) in &table.0 {
        value::insert(&mut array, name, value_to_php(field)?);
    }
    Ok(value::of_array(array))
}

/// AMQP's timestamps have no sign, so clients write a date before 1970 in two's complement.
pub fn seconds_of(what: impl std::fmt::Display, date: &Zval) -> Outcome<u64> {
    let seconds = engine::call_builtin("date_timestamp_get", [date.shallow_clone()])?.long();
    seconds.map(i64::cast_unsigned).ok_or_else(|| Abort::invalid(format!("{what} is a date out of range")))
}

struct Reader<'a> {
    what: &'a str,
    /// The outermost key that is being read.
    field: Zval,
    /// A small array can expand to any size by repeating another, so this ends the walk early.
    room: usize,
}

impl Reader<'_> {
    fn table(&mut self, array: Option<&ZendHashTable>, depth: usize) -> Outcome<Table> {
        let mut fields = Vec::with_capacity(array.map_or(0, |array| array.len().min(64)));
        for (key, field) in value::entries(array) {
            self.spend(value::bytes(&key).map_or(1, <[u8]>::len))?;
            let name = value::key_name(&key);
            if depth == 1 {
                self.field = key;
            }
            fields.push((name, self.value(field, depth)?));
        }
        Ok(Table(fields))
    }

    fn value(&mut self, given: &Zval, depth: usize) -> Outcome<Value> {
        // Our own reference, as reading a date may run the collector, and a destructor anything.
        let given = given.dereference().shallow_clone();
        self.spend(1)?;
        Ok(if let Some(text) = value::bytes(&given) {
            self.spend(text.len())?;
            Value::text(text)
        } else if let Some(scalar) =
            given.long().map(Value::Int).or(given.double().map(Value::Float)).or(given.bool().map(Value::Bool))
        {
            scalar
        } else if given.is_null() {
            Value::Null
        } else if let Some(array) = given.array() {
            self.nested(array, depth)?
        } else if value::is_instance(&given, builtin::date_time_interface()) {
            Value::Timestamp(seconds_of(self.place(), &given)?)
        } else {
            return Err(Abort::wrong_type(
                self.place(),
                "null, bool, int, float, string, DateTimeInterface or array",
                &given,
            ));
        })
    }

    fn nested(&mut self, array: &ZendHashTable, depth: usize) -> Outcome<Value> {
        if depth >= MAX_DEPTH {
            return Err(too_deep().context(self.place()).into());
        }
        let is_list = (0..).zip(value::entries(Some(array))).all(|(position, (key, _))| key.long() == Some(position));
        match is_list {
            true => value::entries(Some(array))
                .map(|(_, item)| self.value(item, depth + 1))
                .collect::<Outcome<_>>()
                .map(Value::List),
            false => self.table(Some(array), depth + 1).map(Value::Table),
        }
    }

    fn spend(&mut self, bytes: usize) -> Outcome<()> {
        let too_large =
            || Abort::invalid(format!("the {} do not fit one frame; the limit is {FRAME_MAX} bytes", self.what));
        self.room = self.room.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }

    fn place(&self) -> String {
        format!("{}[{}]", self.what, Quoted(&value::key_name(&self.field)))
    }
}

fn value_to_php(field: &Value) -> Outcome {
    Ok(match field {
        Value::Null => Zval::null(),
        Value::Bool(flag) => value::bool(*flag),
        Value::Int(number) => value::int(*number),
        Value::Float(number) => value::float(*number),
        Value::Text(text) => value::string(text),
        Value::List(items) => value::try_list(items.iter().map(value_to_php))?,
        Value::Table(table) => to_php(table)?,
        Value::Foreign { tag, bytes } => value_to_php(&Value::from_foreign(*tag, bytes))?,
        Value::Timestamp(seconds) => {
            let seconds = seconds.cast_signed();
            let date = engine::call_builtin("date_create_immutable", [value::string(format!("@{seconds}"))])?;
            if date.is_object() { date } else { value::int(seconds) }
        }
    })
}
