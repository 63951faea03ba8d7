//! The exception classes, and which of them an error becomes.

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ClassEntry;
use vorpal_bunny_client::session::Failure;
use vorpal_bunny_proto::{Error, Kind};

use crate::convert::properties;
use crate::deferred;
use crate::zend::{Class, ClassSpec, Outcome, builtin, engine, value};

static BASE: Class = Class::new();
static UNAVAILABLE: Class = Class::new();
static AUTHENTICATION: Class = Class::new();
pub static REFUSED: Class = Class::new();
static NACK: Class = Class::new();
static UNROUTABLE: Class = Class::new();
static UNCONFIRMED: Class = Class::new();
static FLUSH: Class = Class::new();

pub fn register() -> ext_php_rs::error::Result<()> {
    let declare = |class: &Class, name, parent: fn() -> &'static ClassEntry, properties| {
        class.register(&ClassSpec { name, parent: Some(parent), properties, is_native: false, ..ClassSpec::NATIVE })
    };
    declare(&BASE, "VorpalBunny\\Exception", builtin::runtime_exception, &[])?;
    declare(&UNAVAILABLE, "VorpalBunny\\UnavailableException", || BASE.entry(), &[])?;
    declare(&AUTHENTICATION, "VorpalBunny\\AuthenticationException", || BASE.entry(), &[])?;
    declare(&REFUSED, "VorpalBunny\\RefusedException", || BASE.entry(), &[])?;
    declare(&NACK, "VorpalBunny\\NackException", || REFUSED.entry(), &[])?;
    declare(&UNROUTABLE, "VorpalBunny\\UnroutableException", || REFUSED.entry(), &[])?;
    declare(&UNCONFIRMED, "VorpalBunny\\UnconfirmedException", || BASE.entry(), &["?string $message_id"])?;
    declare(&FLUSH, "VorpalBunny\\FlushException", || BASE.entry(), &["array $failures"])
}

pub fn create(error: &Error) -> Zval {
    let class = match error.kind {
        Kind::Invalid => builtin::invalid_argument_exception(),
        Kind::Unreachable | Kind::TimedOut | Kind::Blocked => UNAVAILABLE.entry(),
        Kind::Authentication => AUTHENTICATION.entry(),
        Kind::Refused => REFUSED.entry(),
        Kind::Nack => NACK.entry(),
        Kind::Unroutable => UNROUTABLE.entry(),
        Kind::Unconfirmed => UNCONFIRMED.entry(),
    };
    let exception = engine::exception(class, &error.message, error.code);
    if error.kind == Kind::Unconfirmed {
        engine::set_property(&exception, "message_id", Zval::null());
    }
    exception
}

pub fn for_message(failure: &Failure) -> Zval {
    let exception = create(&failure.error);
    if failure.error.kind == Kind::Unconfirmed {
        engine::set_property(&exception, "message_id", value::nullable_string(failure.message.properties().message_id));
    }
    exception
}

/// `failures` is not empty. If they do not fit PHP's memory limit, the end of the request logs them.
pub fn for_flush(failures: Vec<Failure>) -> Outcome {
    engine::guarded(|| describe_all(&failures)).flatten().inspect_err(|_| deferred::report_later(failures))
}

fn describe_all(failures: &[Failure]) -> Outcome {
    let message = format!("{} of the deferred messages failed, the first with: {}", failures.len(), failures[0].error);
    let describe = |failure: &Failure| {
        let (message, exception) = (&failure.message, for_message(failure));
        // The outer exception has the same trace, and ten thousand copies would exhaust the memory.
        engine::clear_trace(&exception);
        Ok(value::map([
            ("index", value::int(failure.ticket.index)),
            ("exchange", value::string(message.exchange())),
            ("routing_key", value::string(message.routing_key())),
            ("message", value::string(message.body())),
            ("properties", properties::to_php(message.properties())?),
            ("exception", exception),
        ]))
    };
    let described = failures.iter().map(describe).collect::<Outcome<Vec<_>>>()?;
    let exception = engine::exception(FLUSH.entry(), &message, 0);
    engine::set_property(&exception, "failures", value::list(described));
    Ok(exception)
}
