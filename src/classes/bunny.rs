//! The class `VorpalBunny`: its state, its constructor and `sessions()`.

use std::sync::Arc;

use ext_php_rs::types::{ZendHashTable, Zval};
use vorpal_bunny_client::config::{Arguments, Config, option_name};
use vorpal_bunny_proto::Quoted;

use super::entry::method;
use super::headers::Headers;
use super::setups::Setups;
use crate::request::{Owner, SESSIONS};
use crate::zend::{Abort, Call, Class, MethodSpec, Outcome, object, value};

pub static CLASS: Class = Class::new();

pub struct Bunny {
    pub config: Arc<Config>,
    pub owner: Owner,
    pub headers: Headers,
    pub setups: Setups,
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
    let mut given = None;
    let config = Config::new(Arguments {
        host: call.text()?,
        port: call.unless_blank(Call::nullable_int)?,
        user: call.text()?,
        password: call.text()?,
        vhost: call.unless_blank(Call::text)?,
        session_timeout: call.unless_blank(Call::int)?,
        call_timeout: call.unless_blank(Call::float)?,
        options: &options(*given.insert(call.array()?))?,
    })?;
    let headers = Headers::read(call.this(), given.flatten())?;
    let bunny = Bunny { config: config.into(), owner: Owner::new(), headers, setups: Setups::default() };
    object::initialize(call.this(), bunny)?;
    Ok(Zval::null())
}

/// As text, the form in which a URL's query gives them too.
fn options(array: Option<&ZendHashTable>) -> Outcome<Vec<(String, String)>> {
    let given = value::entries(array).map(|(key, given)| (value::key_name(&key), given.dereference()));
    let as_text = |(name, given): (Vec<u8>, &Zval)| {
        let what = format!("the option {}", Quoted(&name));
        let number = given.long().map(|number| number.to_string()).or(given.double().map(|number| number.to_string()));
        let text = match (number, value::bytes(given)) {
            (Some(number), _) => number,
            _ if given.is_true() && option_name(&String::from_utf8_lossy(&name)) == Some("verify") => "true".into(),
            _ if given.is_false() => String::new(),
            (_, Some(text)) => {
                String::from_utf8(text.into()).map_err(|_| Abort::invalid(format!("{what} is not UTF-8")))?
            }
            _ => return Err(Abort::wrong_type(what, "string, int or float", given)),
        };
        Ok((String::from_utf8_lossy(&name).into(), text))
    };
    given.filter(|(name, given)| !given.is_null() && !Headers::is_option(name)).map(as_text).collect()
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
