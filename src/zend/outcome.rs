//! How a method ends.

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ce;
use vorpal_bunny_proto::Error;

use super::{exception, value};

/// Why a method ends early.
pub enum Abort {
    /// To be thrown as the exception that its kind maps to.
    Client(Error),
    Throw(Zval),
    /// The engine is already unwinding: an argument error, `exit()`, or a Fiber being destroyed.
    Pending,
    /// A fatal error, to be resumed once our destructors have run.
    Bailout,
}

pub type Outcome<T = Zval> = Result<T, Abort>;

impl From<Error> for Abort {
    fn from(error: Error) -> Self {
        Self::Client(error)
    }
}

impl Abort {
    pub fn invalid(message: impl Into<String>) -> Self {
        Error::invalid(message).into()
    }

    pub fn wrong_type(what: impl std::fmt::Display, expected: &str, given: &Zval) -> Self {
        let message = format!("{what} must be of type {expected}, {} given", value::type_name(given));
        Self::Throw(exception::create(ce::type_error(), &message, 0))
    }

    pub fn misuse(message: &str) -> Self {
        Self::Throw(exception::create(ce::error(), message, 0))
    }
}
