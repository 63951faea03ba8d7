//! A thin, safe layer over the engine, for what ext-php-rs's macros do not give: native argument
//! handling, typed properties, and classes that PHP code can extend and mock.
//!
//! Unless a function says otherwise, it may be called only from a method of ours, during a request.

mod call;
mod class;
pub mod engine;
mod ffi;
pub mod object;
pub mod value;

pub(crate) use call::handler;
pub use call::{Call, run};
pub use class::{Class, ClassSpec, MethodSpec};
use ext_php_rs::types::Zval;
pub use ffi::builtin;

/// Why a method ends early.
pub enum Abort {
    /// To be thrown as the exception that its kind maps to.
    Client(vorpal_bunny_proto::Error),
    Throw(Zval),
    /// The engine is already unwinding: an argument error, `exit()`, or a Fiber being destroyed.
    Pending,
    /// A fatal error, to be resumed once our destructors have run.
    Bailout,
}

pub type Outcome<T = Zval> = Result<T, Abort>;

impl From<vorpal_bunny_proto::Error> for Abort {
    fn from(error: vorpal_bunny_proto::Error) -> Self {
        Self::Client(error)
    }
}

impl Abort {
    pub fn invalid(message: impl Into<String>) -> Self {
        vorpal_bunny_proto::Error::invalid(message).into()
    }

    pub fn wrong_type(what: impl std::fmt::Display, expected: &str, given: &Zval) -> Self {
        let message = format!("{what} must be of type {expected}, {} given", value::type_name(given));
        Self::Throw(engine::exception(ext_php_rs::zend::ce::type_error(), &message, 0))
    }

    pub fn misuse(message: &str) -> Self {
        Self::Throw(engine::exception(ext_php_rs::zend::ce::error(), message, 0))
    }
}
