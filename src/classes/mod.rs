//! The classes that PHP code sees. `stubs/` documents them, and a test keeps the two in step.

mod bunny;
mod consuming;
mod delivery;
mod dispatcher;
mod entry;
mod exceptions;
mod headers;
mod publishing;
mod registration;
mod requesting;
mod setups;
mod subscription;
mod topology;
mod worker;

pub use registration::register;
