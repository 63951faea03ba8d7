//! The option `headers`, which every message of an object gets.

use std::borrow::Cow;
use std::sync::Arc;

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::config::Config;
use vorpal_bunny_proto::message::{Properties, Table};

use crate::convert::table;
use crate::request::{self, Callback};
use crate::zend::{Abort, Outcome, engine, object, value};

const OPTION: &str = "the option 'headers'";
const RESULT: &str = "the result of the option 'headers'";

pub enum Headers {
    None,
    Fixed(Table),
    /// Where the object holds the callable, so that the cycle collector sees it.
    Computed(usize),
}

impl Headers {
    pub fn is_option(name: &[u8]) -> bool {
        name.trim_ascii().eq_ignore_ascii_case(b"headers")
    }

    pub fn read(this: &Zval, options: Option<&ZendHashTable>) -> Outcome<Self> {
        let mut given = value::entries(options)
            .filter(|(key, _)| value::bytes(key).is_some_and(Self::is_option))
            .map(|(_, given)| given.dereference().shallow_clone())
            .filter(|given| !given.is_null() && !value::is_blank(given));
        let (Some(given), again) = (given.next(), given.next()) else { return Ok(Self::None) };
        if again.is_some() {
            return Err(Abort::invalid("headers is given twice"));
        }
        match given.array() {
            // Headers have names, so a list can only be meant as a callable, such as [$tracer, 'headers'].
            Some(array) if !is_list(array) => named(OPTION, array).map(Self::Fixed),
            _ if engine::guarded(|| given.is_callable())? => {
                Ok(Self::Computed(object::hold(this, engine::closure_of(&given)?)))
            }
            _ => Err(Abort::wrong_type(OPTION, "array with names as keys, or a valid callback", &given)),
        }
    }

    /// Adds those that the message does not have itself.
    pub fn add_to(&self, properties: &mut Properties, this: &Zval, config: &Arc<Config>) -> Outcome<()> {
        let defaults = match self {
            Self::None => return Ok(()),
            Self::Fixed(table) => Cow::Borrowed(table),
            Self::Computed(position) => Cow::Owned(compute(&object::held(this, *position), config)?),
        };
        for (name, field) in &defaults.0 {
            let own = &mut properties.headers.get_or_insert_default().0;
            if own.iter().all(|(own_name, _)| own_name != name) {
                own.push((name.clone(), field.clone()));
            }
        }
        Ok(())
    }
}

fn compute(callable: &Zval, config: &Arc<Config>) -> Outcome<Table> {
    // The callable may log, and the logger publish.
    if request::with(|request| request.callbacks.is_inside(config, |running| *running == Callback::Headers)) {
        return Ok(Table::default());
    }
    let result = request::run_callback(config, Callback::Headers, || engine::call(callable, []))?;
    match result.dereference().array() {
        Some(array) if is_list(array) => Err(Abort::invalid(format!("{RESULT} must have the headers' names as keys"))),
        Some(array) => named(RESULT, array),
        None => Err(Abort::wrong_type(RESULT, "array", &result)),
    }
}

fn is_list(array: &ZendHashTable) -> bool {
    !array.is_empty() && array.has_sequential_keys()
}

fn named(what: &str, array: &ZendHashTable) -> Outcome<Table> {
    let table = table::from_php(what, Some(array))?;
    table.check().map_err(|error| error.context(what))?;
    Ok(table)
}
