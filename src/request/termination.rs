//! Holds back the signal with which a web server ends its worker, until the request's deferred messages have left.
//!
//! To reload or stop, FPM sends SIGQUIT, then SIGTERM after `process_control_timeout`, which is 0 unless set, and then
//! SIGKILL one second later. `request_terminate_timeout` sends SIGTERM. Apache's stop sends SIGTERM and its restart
//! SIGHUP. Any of these may come after the visitor has been told that all is well.
//!
//! A signal handler can do next to nothing, and PHP's thread may be blocked anywhere. So the handler wakes a thread,
//! which waits for the messages and then sends the signal again, to the handler that was there before.

use std::ffi::c_int;
use std::io::{Read, pipe};
use std::os::fd::IntoRawFd;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use vorpal_bunny_client::net::spawn_without_signals;
use vorpal_bunny_proto::Error;

use super::sessions::SESSIONS;
use crate::zend::sapi;

const SIGNALS: [c_int; 2] = [libc::SIGTERM, libc::SIGHUP];
/// Leaves time to log what is left before FPM's SIGKILL.
const GRACE: Duration = Duration::from_millis(850);

/// The signal that is being held back, or 0.
static HELD: AtomicI32 = AtomicI32::new(0);
/// The process that has the thread, and the pipe that wakes it.
static PROCESS: AtomicU32 = AtomicU32::new(0);
static WAKE: AtomicI32 = AtomicI32::new(-1);
/// The actions that ours stands in for.
static REPLACED: Mutex<Option<[libc::sigaction; 2]>> = Mutex::new(None);

/// From a request's first deferred message until it has settled them all.
pub struct Reprieve(());

impl Reprieve {
    /// None where the signals are not ours to catch: a script has its own, and a threaded server shares them.
    pub fn begin() -> Option<Self> {
        if ext_php_rs::PHP_ZTS || !(sapi::is(c"fpm-fcgi") || sapi::is(c"apache2handler")) {
            return None;
        }
        let process = std::process::id();
        if PROCESS.load(SeqCst) != process {
            start_thread()?;
            PROCESS.store(process, SeqCst);
        }
        let replace = |signal| {
            // SAFETY: a zeroed sigaction is valid, and the handler is async-signal-safe.
            unsafe {
                let handler = hold_back as *const () as usize;
                let ours = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..std::mem::zeroed() };
                let mut previous = std::mem::zeroed();
                libc::sigaction(signal, &ours, &mut previous);
                previous
            }
        };
        REPLACED.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| SIGNALS.map(replace));
        Some(Self(()))
    }
}

impl Drop for Reprieve {
    fn drop(&mut self) {
        restore_actions();
        give_way();
    }
}

/// If a signal is being held back, waits for the deferred messages and lets it through.
///
/// PHP's thread calls this after it defers a message, since the other thread may have just found that there is none.
pub fn give_way() {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    if HELD.load(SeqCst) == 0 {
        return;
    }
    let _turn = ONE_AT_A_TIME.lock();
    let signal @ 1.. = HELD.load(SeqCst) else { return };
    let cause = Error::unreachable(format!("the web server ended its worker with signal {signal}"));
    SESSIONS.drain(Instant::now() + GRACE, &cause);
    restore_actions();
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(libc::getpid(), signal) };
    HELD.store(0, SeqCst);
}

fn start_thread() -> Option<()> {
    let (mut reader, writer) = pipe().ok()?;
    let watch = move || {
        while reader.read_exact(&mut [0]).is_ok() {
            give_way();
        }
    };
    spawn_without_signals("vorpal-reprieve", watch).ok()?;
    WAKE.store(writer.into_raw_fd(), SeqCst);
    Some(())
}

fn restore_actions() {
    let mut replaced = REPLACED.lock().unwrap_or_else(PoisonError::into_inner);
    for (signal, previous) in SIGNALS.into_iter().zip(replaced.take().iter().flatten()) {
        // SAFETY: puts back what `begin` read.
        unsafe { libc::sigaction(signal, previous, null_mut()) };
    }
}

extern "C" fn hold_back(signal: c_int) {
    // SAFETY: all of these may be called in a signal handler. A child that the page forked ends as it would have.
    unsafe {
        if std::process::id() != PROCESS.load(SeqCst) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if HELD.swap(signal, SeqCst) == 0 {
            libc::write(WAKE.load(SeqCst), [0_u8].as_ptr().cast(), 1);
        }
    }
}
