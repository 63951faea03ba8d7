//! What happens as the module starts and ends, and as each request ends.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int};
use std::panic::catch_unwind;

use ext_php_rs::ffi::{ext_php_rs_executor_globals, ext_php_rs_process_globals, ext_php_rs_sapi_module};
use parking_lot::Mutex;

use crate::zend::engine;
use crate::{SESSIONS, classes, deferred, memory};

const SUCCESS: c_int = 0;
const FAILURE: c_int = -1;

type Deactivate = unsafe extern "C" fn() -> c_int;

/// FPM's own hook, which ends the response, while ours stands in its place.
static FPM_DEACTIVATE: Mutex<Option<Deactivate>> = Mutex::new(None);

thread_local! {
    /// The request's `error_log` setting, which PHP resets before we are done.
    static ERROR_LOG: Cell<Option<CString>> = const { Cell::new(None) };
}

pub fn is_sapi(name: &CStr) -> bool {
    // SAFETY: the SAPI's name is set before MINIT and never changes.
    unsafe { CStr::from_ptr((*ext_php_rs_sapi_module()).name) == name }
}

pub extern "C" fn module_startup(_: c_int, _: c_int) -> c_int {
    if let Err(error) = classes::register() {
        engine::log(&error.to_string());
        return FAILURE;
    }
    // SAFETY: in MINIT no request is running.
    let deactivate = unsafe { &mut (*ext_php_rs_sapi_module()).deactivate };
    if is_sapi(c"fpm-fcgi") && deactivate.is_some() {
        *FPM_DEACTIVATE.lock() = deactivate.replace(after_response);
    }
    SUCCESS
}

pub extern "C" fn module_shutdown(_: c_int, _: c_int) -> c_int {
    if let Some(original) = FPM_DEACTIVATE.lock().take() {
        // SAFETY: in MSHUTDOWN no request is running.
        unsafe { (*ext_php_rs_sapi_module()).deactivate = Some(original) };
    }
    catch_unwind(|| SESSIONS.close_all()).map_or(FAILURE, |()| SUCCESS)
}

pub extern "C" fn request_shutdown(_: c_int, _: c_int) -> c_int {
    // Saved even if nothing is deferred yet, since a session's write handler may still run.
    // SAFETY: in RSHUTDOWN the request's settings still stand.
    ERROR_LOG
        .set(unsafe { (*ext_php_rs_process_globals()).error_log.as_ref().map(|path| CStr::from_ptr(path).into()) });
    SUCCESS
}

/// Runs once no PHP code can run any more.
pub extern "C" fn post_deactivate() -> c_int {
    // SAFETY: a read on the request's thread. Opcache clears the hook while it preloads.
    let is_hooked = FPM_DEACTIVATE.lock().is_some() && unsafe { (*ext_php_rs_sapi_module()).deactivate.is_some() };
    let finished = catch_unwind(|| {
        classes::subscription::close_leftovers();
        if !is_hooked {
            finish_request(c"");
        }
    });
    finished.map_or(FAILURE, |()| SUCCESS)
}

extern "C" fn after_response() -> c_int {
    let original = *FPM_DEACTIVATE.lock();
    // SAFETY: it is called where PHP would have called it.
    let status = original.map_or(SUCCESS, |original| unsafe { original() });
    // With no `error_log`, PHP logs to the web server, over the connection that has just been closed.
    catch_unwind(|| finish_request(c"syslog")).map_or(FAILURE, |()| status)
}

fn finish_request(fallback_log: &CStr) {
    settle_deferred(fallback_log);
    memory::release();
}

fn settle_deferred(fallback_log: &CStr) {
    let (failures, request_log) = (deferred::finish_request(), ERROR_LOG.take());
    if failures.is_empty() {
        return;
    }
    // SAFETY: only this thread reads its settings, and the original is back before ours is freed.
    unsafe {
        let setting = &raw mut (*ext_php_rs_process_globals()).error_log;
        let original = setting.read();
        match &request_log {
            Some(path) => setting.write(path.as_ptr().cast_mut()),
            None if original.is_null() && !fallback_log.is_empty() => {
                deferred::log(&failures);
                setting.write(fallback_log.as_ptr().cast_mut());
            }
            None => {}
        }
        deferred::report(&failures);
        setting.write(original);
    }
}

/// Makes a command-line script that would have succeeded exit as after a fatal error.
pub fn fail_exit_status() {
    // SAFETY: the executor's globals outlast the request, and the CLI reads this after it.
    let status = unsafe { &mut (*ext_php_rs_executor_globals()).exit_status };
    if *status == 0 && is_sapi(c"cli") {
        *status = 255;
    }
}
