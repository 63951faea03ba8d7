//! The PHP extension, in floors that import only downwards:
//!
//! ```text
//! lifecycle, info, environment   the module's hooks
//! classes/                       the methods that PHP code calls
//! request/                       what the running request has in hand
//! convert/                       PHP's values to ours, and back
//! zend/                          the engine
//! ```
//!
//! A fatal error in PHP code jumps over Rust's destructors. So each method converts its arguments,
//! then does its Rust work, and only then touches PHP: no lock or session is held while PHP runs.

mod classes;
mod convert;
mod environment;
mod forks;
mod info;
mod lifecycle;
mod request;
mod zend;

use ext_php_rs::prelude::*;

#[php_module]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    module
        .startup_function(lifecycle::module_startup)
        .request_shutdown_function(lifecycle::request_shutdown)
        .post_deactivate_function(lifecycle::post_deactivate)
        .shutdown_function(lifecycle::module_shutdown)
        .info_function(info::print)
}
