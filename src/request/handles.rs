//! What Rust frames and PHP objects hold of the request. Each handle gives up its part when it is dropped, and
//! none owns any memory, so one that a fatal error jumps over leaks nothing.

use super::failures::DeferredFailure;
use super::signals::catchable_stop_signals;
use super::state::{Source, with};
use crate::zend::Outcome;
use crate::zend::engine::FrameId;

/// Stands for one `VorpalBunny` object, among those that defer messages or run workers.
pub struct Owner(u64);

impl Owner {
    pub fn new() -> Self {
        Self(with(|request| request.next_number()))
    }

    pub fn id(&self) -> u64 {
        self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        with(|request| request.deferred_unchecked().forget_owner(self.0));
    }
}

/// One run of a handler or a hook, which answers for what is deferred meanwhile.
pub struct Scope(u64);

impl Scope {
    pub fn enter() -> Self {
        Self(with(|request| request.deferred().open_scope()))
    }

    /// Waits for its messages, and returns those that failed.
    pub fn flush(self) -> Vec<DeferredFailure> {
        with(|request| request.deferred().flush_scope(self.0))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        with(|request| request.deferred_unchecked().close_scope(self.0));
    }
}

/// One call of `consume()` or `listen()`.
pub struct Run(FrameId);

impl Run {
    pub fn start(owner: &Owner) -> Outcome<Self> {
        let catchable = catchable_stop_signals()?;
        Ok(Self(with(|request| request.runs.start(owner.0, &catchable))))
    }

    pub fn is_stopping(&self) -> bool {
        with(|request| request.runs.get(self.0).is_stopping())
    }

    pub fn handling_signals<T>(&self, dispatch: impl FnOnce() -> T) -> T {
        let mark = |is_handling| with(|request| request.runs.get(self.0).is_handling_signals = is_handling);
        mark(true);
        let result = dispatch();
        mark(false);
        result
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        with(|request| request.runs.end(self.0));
    }
}

/// Keeps a subscription open.
pub struct SubscriptionHandle(SubscriptionId);

/// Names a subscription without keeping it open.
#[derive(Clone, Copy)]
pub struct SubscriptionId(u64);

impl SubscriptionHandle {
    pub fn new(source: Source) -> Self {
        with(|request| {
            let number = request.next_number();
            request.subscriptions.insert(number, source);
            Self(SubscriptionId(number))
        })
    }

    pub fn id(&self) -> SubscriptionId {
        self.0
    }

    pub fn with<T>(&self, work: impl FnOnce(&Source) -> T) -> T {
        self.0.with(work).expect("a subscription lasts as long as its handle")
    }
}

impl Drop for SubscriptionHandle {
    fn drop(&mut self) {
        with(|request| request.subscriptions.remove(&self.0.0));
    }
}

impl SubscriptionId {
    /// None once the subscription has been destroyed.
    pub fn with<T>(self, work: impl FnOnce(&Source) -> T) -> Option<T> {
        with(|request| request.subscriptions.get(&self.0).map(work))
    }
}
