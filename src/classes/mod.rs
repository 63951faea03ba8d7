//! The classes that PHP code sees. `stubs/` documents them, and a test keeps the two in step.

mod bunny;
mod consuming;
pub mod delivery;
mod dispatcher;
pub mod exceptions;
mod publishing;
pub mod subscription;
mod topology;

pub fn register() -> ext_php_rs::error::Result<()> {
    exceptions::register()?;
    publishing::register()?;
    delivery::register()?;
    subscription::register()?;
    bunny::register()?;
    dispatcher::register()
}
