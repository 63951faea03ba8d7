//! Lets PHP's functions that wait finish their wait when a signal that we catch comes.
//!
//! The kernel ends `sleep()` and `select()` early for any signal that has a handler, whatever `SA_RESTART` says.
//! Blocking the signal for the whole of a job would prevent that, but a process that the job starts inherits the
//! mask, and could then never be stopped. So it is blocked only inside these functions, none of which starts one.

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ExecuteData;

use super::interpose::Interposed;

/// A bit for each signal to hold back, which is none outside `consume()`.
static HELD_BACK: AtomicU64 = AtomicU64::new(0);

macro_rules! shield {
    ($($name:literal),*) => {$({
        static FUNCTION: Interposed = Interposed::new($name);
        extern "C" fn handler(frame: &mut ExecuteData, result: &mut Zval) {
            with_signals_held_back(|| FUNCTION.call_original(frame, result));
        }
        FUNCTION.install(handler);
    })*};
}

/// For MINIT, since compiled code may keep a function's address.
pub fn wrap_waiting_functions() {
    shield!(
        "sleep",
        "usleep",
        "time_nanosleep",
        "stream_select",
        "stream_socket_accept",
        "socket_select",
        "socket_read",
        "socket_recv",
        "msg_receive",
        "mysqli_poll",
        "curl_multi_select"
    );
}

pub fn hold_back_while_waiting(signals: &[c_int]) {
    HELD_BACK.store(signals.iter().fold(0, |bits, signal| bits | 1 << signal), Ordering::Relaxed);
}

fn with_signals_held_back(wait: impl FnOnce()) {
    let bits = HELD_BACK.load(Ordering::Relaxed);
    if bits == 0 {
        return wait();
    }
    // SAFETY: these may be called at any time, and a zeroed set is an empty one.
    unsafe {
        let (mut held, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        (1..64).filter(|signal| bits & 1 << signal != 0).for_each(|signal| _ = libc::sigaddset(&mut held, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut before);
        wait();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
    }
}
