//! Where the engine enters a method of ours, and where the method's outcome goes back to it.

use std::panic::AssertUnwindSafe;

use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ExecuteData, run_handler};

use super::exceptions;
use crate::request::ScriptSignals;
use crate::zend::{Abort, Call, Outcome, engine, exception};

/// Declares a method from its name, its parameters, its return type and a `fn(&mut Call) -> Outcome`.
macro_rules! method {
    ($name:literal, $parameters:expr, $returns:literal, $method:expr) => {{
        extern "C" fn handler(frame: &mut ext_php_rs::zend::ExecuteData, result: &mut ext_php_rs::types::Zval) {
            $crate::classes::entry::run(frame, result, $parameters, $method);
        }
        $crate::zend::MethodSpec { name: $name, parameters: $parameters, returns: $returns, handler }
    }};
}
pub(super) use method;

pub fn run(
    frame: &mut ExecuteData,
    result: &mut Zval,
    parameters: &'static [&'static str],
    method: fn(&mut Call) -> Outcome,
) {
    run_handler(AssertUnwindSafe(|| {
        match Call::new(frame, parameters).and_then(|mut call| method(&mut call)) {
            Ok(returned) => *result = returned,
            // PHP discards the signals that it would handle while an exception is in flight.
            Err(abort @ (Abort::Client(_) | Abort::Throw(_))) => match ScriptSignals::find().dispatch_if_asynchronous()
            {
                Ok(()) => raise(abort),
                Err(Abort::Throw(from_handler)) => {
                    raise(abort);
                    raise(Abort::Throw(from_handler));
                }
                Err(ending) => {
                    drop(abort);
                    raise(ending);
                }
            },
            Err(ending) => raise(ending),
        }
    }));
}

fn raise(abort: Abort) {
    match abort {
        Abort::Pending => {}
        Abort::Bailout => engine::resume_bailout(),
        Abort::Client(error) => exception::throw(exceptions::create(&error)),
        Abort::Throw(thrown) => exception::throw(thrown),
    }
}
