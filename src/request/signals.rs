//! Signals while we wait: the script's own handlers, and a polite stop where it has none.

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::Once;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use crate::zend::engine::Builtin;
use crate::zend::{Outcome, sapi, value, waits};

static STOP_REQUESTS: AtomicUsize = AtomicUsize::new(0);
static CONSUMING_PROCESS: AtomicU32 = AtomicU32::new(0);
static FORK_HOOK: Once = Once::new();

pub struct ScriptSignals(Option<Builtin>);

impl ScriptSignals {
    pub fn find() -> Self {
        Self(Builtin::find("pcntl_signal_dispatch"))
    }

    /// Runs the script's handlers for the signals that have come.
    pub fn dispatch(&self) -> Outcome<()> {
        self.0.map_or(Ok(()), |dispatch| dispatch.call([]).map(drop))
    }

    pub fn dispatch_if_asynchronous(&self) -> Outcome<()> {
        let Some(async_signals) = Builtin::find("pcntl_async_signals") else { return Ok(()) };
        if async_signals.call([])?.is_true() { self.dispatch() } else { Ok(()) }
    }
}

/// The stop signals that are ours to catch: not those that the script handles or ignores, and none under a web server.
/// SIGQUIT is the stop signal of PHP's FPM images, which workers are often run from.
pub fn catchable_stop_signals() -> Outcome<Vec<c_int>> {
    let mut catchable = Vec::new();
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT] {
        if sapi::is(c"cli") && !is_taken_by_script(signal)? {
            catchable.push(signal);
        }
    }
    Ok(catchable)
}

/// How many stop signals have been caught so far.
pub fn stop_requests() -> usize {
    STOP_REQUESTS.load(Ordering::Relaxed)
}

/// Catches signals until it is dropped.
pub struct StopSignals {
    replaced: Vec<(c_int, libc::sigaction)>,
}

impl StopSignals {
    pub fn catch(catchable: &[c_int]) -> Self {
        let mut signals = Self { replaced: Vec::new() };
        CONSUMING_PROCESS.store(std::process::id(), Ordering::Relaxed);
        // SAFETY: the hook only stores to an atomic, and the module is never unloaded.
        FORK_HOOK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(stop_holding_back)) });
        waits::hold_back_while_waiting(catchable);
        for &signal in catchable {
            // SAFETY: a zeroed sigaction is valid, and the handler is async-signal-safe.
            unsafe {
                let ours = libc::sigaction {
                    sa_sigaction: handler_address(),
                    sa_flags: libc::SA_RESTART,
                    ..std::mem::zeroed()
                };
                let mut previous = std::mem::zeroed();
                libc::sigaction(signal, &ours, &mut previous);
                signals.replaced.push((signal, previous));
            }
        }
        signals
    }

    pub fn are_own(&self) -> bool {
        CONSUMING_PROCESS.load(Ordering::Relaxed) == std::process::id()
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        stop_holding_back();
        for (signal, previous) in &self.replaced {
            // SAFETY: puts back what `catch` read, unless the script has since set its own.
            unsafe {
                let mut current: libc::sigaction = std::mem::zeroed();
                libc::sigaction(*signal, null(), &mut current);
                if current.sa_sigaction == handler_address() {
                    libc::sigaction(*signal, previous, null_mut());
                }
            }
        }
    }
}

/// A child that a handler has forked runs no worker, so a signal is to end it at once.
extern "C" fn stop_holding_back() {
    waits::hold_back_while_waiting(&[]);
}

fn handler_address() -> usize {
    extern "C" fn request_stop(signal: c_int) {
        if std::process::id() == CONSUMING_PROCESS.load(Ordering::Relaxed) {
            STOP_REQUESTS.fetch_add(1, Ordering::Relaxed);
            return;
        }
        // SAFETY: both may be called in a signal handler. A child that a handler forked ends as it would have.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    request_stop as *const () as usize
}

/// The kernel cannot tell, since PHP routes these signals through one handler of its own.
fn is_taken_by_script(signal: c_int) -> Outcome<bool> {
    let Some(get_handler) = Builtin::find("pcntl_signal_get_handler") else { return Ok(false) };
    Ok(get_handler.call([value::int(signal)])?.long() != Some(libc::SIG_DFL as i64))
}
