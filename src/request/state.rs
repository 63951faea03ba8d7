//! The one value that holds a request's state.

use std::cell::RefCell;
use std::ffi::CString;
use std::sync::Arc;

use vorpal_bunny_client::config::Config;

use super::callbacks::{Callback, Callbacks};
use super::deferred::Deferred;
use super::failures::DeferredFailure;
use super::memory::MemoryUse;
use super::runs::Runs;
use super::subscriptions::Subscriptions;

thread_local! {
    static CURRENT: RefCell<Request> = RefCell::default();
}

#[derive(Default)]
pub struct Request {
    last_number: u64,
    deferred: Deferred,
    /// The process that `deferred` belongs to, or 0 while it is unused.
    deferring_process: u32,
    pub(super) subscriptions: Subscriptions,
    pub runs: Runs,
    pub callbacks: Callbacks,
    memory: MemoryUse,
    /// The request's `error_log` setting, which PHP resets before we are done.
    pub error_log: Option<CString>,
}

/// `work` must not run PHP code, nor make or drop a PHP value: a destructor could come back here, and a fatal
/// error would leave the request borrowed.
pub fn with<T>(work: impl FnOnce(&mut Request) -> T) -> T {
    CURRENT.with_borrow_mut(work)
}

/// `call` runs the callback's PHP code, and catches however that ends.
pub fn run_callback<T>(config: &Arc<Config>, callback: Callback, call: impl FnOnce() -> T) -> T {
    with(|request| request.callbacks.enter(config, callback));
    let outcome = call();
    with(|request| request.callbacks.leave());
    outcome
}

/// For the end of a request. The next one starts with nothing.
pub fn take() -> Request {
    CURRENT.take()
}

impl Request {
    /// A forked child finds this empty, so that it neither sends nor reports its parent's messages.
    pub fn deferred(&mut self) -> &mut Deferred {
        let process = vorpal_bunny_client::process::id();
        if std::mem::replace(&mut self.deferring_process, process) != process {
            self.deferred = Deferred::default();
        }
        &mut self.deferred
    }

    pub fn count_published(&mut self, body_size: usize) {
        self.memory.count_message(body_size);
    }

    /// Closes what is open, waits for the deferred messages, and gives `report` those that failed unreported.
    pub fn finish(mut self, report: impl FnOnce(&[DeferredFailure])) {
        std::mem::take(&mut self.subscriptions).finish();
        if self.deferring_process != 0 {
            std::mem::take(self.deferred()).finish(report);
        }
        self.memory.release();
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}
