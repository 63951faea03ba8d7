//! The class `VorpalBunny`: its state, its constructor and `sessions()`.

use std::sync::Arc;

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::config::{Arguments, Config};
use vorpal_bunny_proto::Quoted;

use super::entry::method;
use crate::request::{Owner, SESSIONS};
use crate::zend::{Abort, Call, Class, MethodSpec, Outcome, object, value};

pub static CLASS: Class = Class::new();

pub struct Bunny {
    pub config: Arc<Config>,
    pub owner: Owner,
}

pub const METHODS: &[MethodSpec] = &[
    method!(
        "__construct",
        &[
            "#[SensitiveParameter] string $host = 'localhost'",
            "?int $port = null",
            "string $user = 'guest'",
            "#[SensitiveParameter] string $pass = 'guest'",
            "string $vhost = '/'",
            "int $session_timeout = 300",
            "float $call_timeout = 3.0",
            "#[SensitiveParameter] array $options = []",
        ],
        "",
        construct
    ),
    method!("static sessions", &[], "array", sessions),
];

fn construct(call: &mut Call) -> Outcome {
    let config = Config::new(Arguments {
        host: call.text()?,
        port: call.nullable_int()?,
        user: call.text()?,
        password: call.text()?,
        vhost: call.text()?,
        session_timeout: call.int()?,
        call_timeout: call.float()?,
        options: &options(call.array()?)?,
    })?;
    object::initialize(call.this(), Bunny { config: config.into(), owner: Owner::new() })?;
    Ok(Zval::null())
}

/// As text, the form in which a URL's query gives them too.
fn options(array: Option<&ZendHashTable>) -> Outcome<Vec<(String, String)>> {
    let given = value::entries(array).map(|(key, given)| (value::key_name(&key), given.dereference()));
    let as_text = |(name, given): (Vec<u8>, &Zval)| {
        let what = format!("the option {}", Quoted(&name));
        let text = match (given.long(), value::bytes(given)) {
            (Some(number), _) => number.to_string(),
            (_, Some(text)) => {
                String::from_utf8(text.into()).map_err(|_| Abort::invalid(format!("{what} is not UTF-8")))?
            }
            _ => return Err(Abort::wrong_type(what, "string or int", given)),
        };
        Ok((String::from_utf8_lossy(&name).into(), text))
    };
    given.filter(|(_, given)| !given.is_null()).map(as_text).collect()
}

fn sessions(_: &mut Call) -> Outcome {
    Ok(value::list(SESSIONS.statuses().into_iter().map(|status| {
        value::map([
            ("url", value::string(status.url)),
            ("transport", value::string(status.transport)),
            ("connected", value::bool(status.connected)),
            ("opened", value::int(status.opened)),
            ("published", value::int(status.published)),
            ("failed", value::int(status.failed)),
        ])
    })))
}
