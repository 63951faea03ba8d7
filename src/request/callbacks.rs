//! The callables of `setup()` and of the `headers` option that are running, so that none is called from inside itself.

use std::sync::Arc;

use vorpal_bunny_client::config::Config;

use crate::zend::engine::{self, FrameId};

#[derive(Clone, PartialEq)]
pub enum Callback {
    Headers,
    /// With its name.
    Setup(Vec<u8>),
}

#[derive(Default)]
pub struct Callbacks(Vec<(FrameId, Arc<Config>, Callback)>);

impl Callbacks {
    /// Called by the method that is about to run it.
    pub fn enter(&mut self, config: &Arc<Config>, callback: Callback) {
        self.0.push((engine::current_frame(), config.clone(), callback));
    }

    /// Called by the same method.
    pub fn leave(&mut self) {
        let current = engine::current_frame();
        self.0.retain(|(frame, ..)| *frame != current);
    }

    /// Whether one that `chosen` picks is among our callers, for any object on this session. One that is merely
    /// suspended in another Fiber is not.
    pub fn is_inside(&self, config: &Config, chosen: impl Fn(&Callback) -> bool) -> bool {
        self.0.iter().any(|(frame, own, callback)| {
            chosen(callback) && own.access == config.access && engine::call_stack().any(|caller| caller == *frame)
        })
    }
}
