//! A thin, safe layer over the engine, for what ext-php-rs's macros do not give: native argument
//! handling, typed properties, and classes that PHP code can extend and mock.
//!
//! Unless a function says otherwise, it may be called only from a method of ours, during a request.

pub mod builtin;
mod call;
mod class;
pub mod coercion;
pub mod engine;
pub mod exception;
mod ffi;
pub mod interpose;
pub mod object;
mod outcome;
pub mod sapi;
pub mod value;
pub mod waits;

pub use call::Call;
pub use class::{Class, ClassSpec, MethodSpec};
pub use outcome::{Abort, Outcome};
