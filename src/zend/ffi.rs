//! What ext-php-rs does not bind, as build.rs has read it from PHP's headers.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::wildcard_imports)]

use ext_php_rs::ffi::*;

/// Only ever seen behind a pointer that we ignore.
type zend_attribute = std::ffi::c_void;

include!(concat!(env!("OUT_DIR"), "/engine.rs"));
