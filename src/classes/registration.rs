//! Registers the classes, each after those that it names.

use super::{
    bunny, consuming, dead_letter, delivery, dispatcher, exceptions, listing, publishing, requesting, subscription,
    topology,
};
use crate::zend::ClassSpec;

pub fn register() -> ext_php_rs::error::Result<()> {
    exceptions::register()?;
    publishing::register()?;
    delivery::register()?;
    dead_letter::register()?;
    listing::register()?;
    subscription::register()?;
    bunny::CLASS.register(&ClassSpec {
        name: "VorpalBunny",
        interface: Some(|| publishing::INTERFACE.entry()),
        methods: &[bunny::METHODS, publishing::METHODS, requesting::METHODS, topology::METHODS, consuming::METHODS],
        ..ClassSpec::NATIVE
    })?;
    dispatcher::register()
}
