//! JSON bodies, through PHP's own functions so that `JsonSerializable` and the like work as usual.

use ext_php_rs::types::Zval;
use vorpal_bunny_proto::Quoted;

use crate::zend::{Abort, Outcome, builtin, engine, value};

const THROW_ON_ERROR: i64 = 1 << 22;
const BIGINT_AS_STRING: i64 = 2;
const UNESCAPED_SLASHES: i64 = 64;
const UNESCAPED_UNICODE: i64 = 256;
const PRESERVE_ZERO_FRACTION: i64 = 1024;
const DEPTH: i64 = 512;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const GZIP_START: &[u8] = &[0x1F, 0x8B];

pub fn encode(payload: &Zval) -> Outcome {
    let flags = THROW_ON_ERROR | UNESCAPED_SLASHES | UNESCAPED_UNICODE | PRESERVE_ZERO_FRACTION;
    explained(
        "$payload cannot be written as JSON",
        engine::call_builtin("json_encode", [payload.shallow_clone(), value::int(flags)]),
    )
}

/// `properties` are the message's, as an array.
pub fn decode(body: Zval, properties: &Zval) -> Outcome {
    let bytes = value::bytes(&body).unwrap_or_default();
    let declared = properties.array().and_then(|properties| properties.get("content_encoding")).and_then(value::bytes);
    let is_plain = |name: &[u8]| matches!(&name.to_ascii_lowercase()[..], b"" | b"identity" | b"utf-8" | b"utf8");
    let complaint = match declared.filter(|name| !is_plain(name)).or(bytes.starts_with(GZIP_START).then_some(b"gzip")) {
        Some(encoding) => &format!("the body is encoded as {}, so decode it first; it is not JSON", Quoted(encoding)),
        None => "the body is not JSON",
    };
    let text = match bytes.strip_prefix(BYTE_ORDER_MARK) {
        Some(text) => engine::guarded(|| value::string(text))?,
        None => body.shallow_clone(),
    };
    let arguments = [text, value::bool(true), value::int(DEPTH + 1), value::int(THROW_ON_ERROR | BIGINT_AS_STRING)];
    explained(complaint, engine::call_builtin("json_decode", arguments))
}

fn explained(complaint: &str, outcome: Outcome) -> Outcome {
    match outcome {
        Err(Abort::Throw(thrown)) if value::is_instance(&thrown, builtin::json_exception()) => {
            Err(Abort::invalid(format!("{complaint}: {}", String::from_utf8_lossy(&engine::message_of(&thrown)?))))
        }
        other => other,
    }
}
