//! The exception classes, and which of them an error becomes.

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ClassEntry;
use vorpal_bunny_client::session::Failure;
use vorpal_bunny_proto::{Error, Kind};

use crate::convert::properties;
use crate::request::{self, DeferredFailure};
use crate::zend::{Class, ClassSpec, Outcome, builtin, engine, exception, value};

static BASE: Class = Class::new();
static UNAVAILABLE: Class = Class::new();
static AUTHENTICATION: Class = Class::new();
pub static REFUSED: Class = Class::new();
static NACK: Class = Class::new();
static UNROUTABLE: Class = Class::new();
static UNCONFIRMED: Class = Class::new();
static NO_REPLY: Class = Class::new();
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
    declare(&NO_REPLY, "VorpalBunny\\NoReplyException", || BASE.entry(), &[])?;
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
        Kind::NoReply => NO_REPLY.entry(),
    };
    let exception = exception::create(class, &error.message, error.code);
    if error.kind == Kind::Unconfirmed {
        exception::set_property(&exception, "message_id", Zval::null());
    }
    exception
}

/// As [`create`], for where the class has to be one of ours.
pub fn create_own(error: &Error) -> Zval {
    if error.kind == Kind::Invalid { create(&error.clone().with_kind(Kind::Unreachable)) } else { create(error) }
}

/// Whether it says only that the broker could not be reached, or did not answer.
pub fn is_outage(thrown: &Zval) -> bool {
    value::is_instance(thrown, UNAVAILABLE.entry()) || value::is_instance(thrown, UNCONFIRMED.entry())
}

/// For a failure that none of the subclasses describes.
pub fn plain(message: &str) -> Zval {
    exception::create(BASE.entry(), message, 0)
}

pub fn for_message(failure: &Failure) -> Zval {
    let exception = create(&failure.error);
    if failure.error.kind == Kind::Unconfirmed {
        exception::set_property(
            &exception,
            "message_id",
            value::nullable_string(failure.message.properties().message_id),
        );
    }
    exception
}

/// `failures` is not empty. If they do not fit PHP's memory limit, the end of the request logs them.
pub fn for_flush(failures: Vec<DeferredFailure>) -> Outcome {
    engine::guarded(|| describe_all(&failures))
        .flatten()
        .inspect_err(|_| request::with(|request| request.deferred().report_at_end(failures)))
}

fn describe_all(failures: &[DeferredFailure]) -> Outcome {
    let message =
        format!("{} of the deferred messages failed, the first with: {}", failures.len(), failures[0].failure.error);
    let describe = |DeferredFailure { index, failure, .. }: &DeferredFailure| -> Outcome {
        let (message, exception) = (&failure.message, for_message(failure));
        // The outer exception has the same trace, and ten thousand copies would exhaust the memory.
        exception::clear_trace(&exception);
        Ok(value::map([
            ("index", value::int(*index)),
            ("exchange", value::string(message.as_published().exchange())),
            ("routing_key", value::string(message.routing_key())),
            ("message", value::string(message.body())),
            ("properties", properties::as_published(message)?),
            ("exception", exception),
        ]))
    };
    let described = value::try_list(failures.iter().map(describe))?;
    let exception = exception::create(FLUSH.entry(), &message, 0);
    exception::set_property(&exception, "failures", described);
    Ok(exception)
}
