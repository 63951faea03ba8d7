//! What Rust frames and PHP objects hold of the request. Each handle gives up its part when it is dropped, and
//! none owns any memory, so one that a fatal error jumps over leaks nothing.

use std::time::Duration;

use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::consume::Subscription;
use vorpal_bunny_proto::Result;

use super::failures::DeferredFailure;
use super::signals::catchable_stop_signals;
use super::state::with;
use super::subscriptions;
use crate::zend::engine::FrameId;
use crate::zend::{Outcome, sapi};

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
        with(|request| request.deferred().forget_owner(self.0));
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
        with(|request| request.deferred().close_scope(self.0));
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
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SubscriptionId(u64);

impl SubscriptionHandle {
    pub fn new(subscription: Subscription) -> Self {
        Self(SubscriptionId(with(|request| request.subscriptions.add(subscription))))
    }

    pub fn id(&self) -> SubscriptionId {
        self.0
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Subscription) -> T) -> T {
        self.0.with(work).expect("a subscription lasts as long as its handle")
    }
}

impl Drop for SubscriptionHandle {
    fn drop(&mut self) {
        with(|request| request.subscriptions.remove(self.0.0)).into_iter().for_each(subscriptions::close);
    }
}

impl SubscriptionId {
    /// That of `get()`, which lasts until the end of the request.
    pub fn of_getter(config: &Config) -> Result<Self> {
        with(|request| request.subscriptions.getter(config)).map(Self)
    }

    /// Also logs what the subscription has to report. Gives none once it has been destroyed.
    pub fn with<T>(self, work: impl FnOnce(&mut Subscription) -> T) -> Option<T> {
        let run = |subscription: &mut Subscription| (work(subscription), subscription.take_notices());
        let (result, notices) = with(|request| request.subscriptions.get(self.0).map(run))?;
        notices.iter().for_each(|line| sapi::log(line));
        Some(result)
    }

    /// See [`Subscription::wait_for_any`].
    pub fn wait_for_any(is_chosen: impl Fn(Self) -> bool, timeout: Duration) -> Result<()> {
        with(|request| {
            Subscription::wait_for_any(&request.subscriptions.chosen(|number| is_chosen(Self(number))), timeout)
        })
    }
}
