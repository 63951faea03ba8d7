//! The classes that PHP code sees. `stubs/` documents them, and a test keeps the two in step.

mod bunny;
mod consuming;
mod dead_letter;
mod delivery;
mod dispatcher;
mod entry;
mod exceptions;
mod handling;
mod headers;
mod listing;
mod publishing;
mod receipt;
mod registration;
mod requesting;
mod setups;
mod subscription;
mod topology;
mod worker;
mod worker_settings;

pub use registration::register;
