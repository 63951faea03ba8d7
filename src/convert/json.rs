//! JSON bodies, through PHP's own functions so that `JsonSerializable` and the like work as usual.

use ext_php_rs::types::Zval;

use crate::zend::{Abort, Outcome, builtin, engine, value};

const THROW_ON_ERROR: i64 = 1 << 22;
const UNESCAPED_SLASHES: i64 = 64;
const UNESCAPED_UNICODE: i64 = 256;
const PRESERVE_ZERO_FRACTION: i64 = 1024;
const DEPTH: i64 = 512;

pub fn encode(payload: &Zval) -> Outcome {
    let flags = THROW_ON_ERROR | UNESCAPED_SLASHES | UNESCAPED_UNICODE | PRESERVE_ZERO_FRACTION;
    explained(
        "$payload cannot be written as JSON",
        engine::call_builtin("json_encode", [payload.shallow_clone(), value::int(flags)]),
    )
}

pub fn decode(body: Zval) -> Outcome {
    let arguments = [body, value::bool(true), value::int(DEPTH + 1), value::int(THROW_ON_ERROR)];
    explained("the body is not JSON", engine::call_builtin("json_decode", arguments))
}

fn explained(complaint: &str, outcome: Outcome) -> Outcome {
    match outcome {
        Err(Abort::Throw(thrown)) if value::is_instance(&thrown, builtin::json_exception()) => {
            Err(Abort::invalid(format!("{complaint}: {}", String::from_utf8_lossy(&engine::message_of(&thrown)?))))
        }
        other => other,
    }
}
