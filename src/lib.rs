//! The PHP extension: classes, value conversion and lifecycle hooks around `vorpal-bunny-client`.
//!
//! A fatal error in PHP code jumps over Rust's destructors. So each method converts its arguments,
//! then does its Rust work, and only then touches PHP: no lock or session is held while PHP runs.

mod classes;
mod convert;
mod deferred;
mod info;
mod lifecycle;
mod memory;
mod runs;
mod signals;
mod worker;
mod zend;

use ext_php_rs::prelude::*;
use once_cell::sync::Lazy;
use vorpal_bunny_client::registry::Registry;

/// Outlives every request of the process.
static SESSIONS: Lazy<Registry> = Lazy::new(Registry::default);

#[php_module]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    module
        .startup_function(lifecycle::module_startup)
        .request_shutdown_function(lifecycle::request_shutdown)
        .post_deactivate_function(lifecycle::post_deactivate)
        .shutdown_function(lifecycle::module_shutdown)
        .info_function(info::print)
}
