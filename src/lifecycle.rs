//! What happens as the module starts and ends, and as each request ends.

use std::ffi::{CStr, c_int};
use std::panic::catch_unwind;

use ext_php_rs::ffi::ext_php_rs_sapi_module;
use parking_lot::Mutex;
use vorpal_bunny_client::net::tls;

use crate::request::{self, SESSIONS};
use crate::zend::{sapi, waits};
use crate::{classes, environment, forks};

const SUCCESS: c_int = 0;
const FAILURE: c_int = -1;

type Deactivate = unsafe extern "C" fn() -> c_int;

/// FPM's own hook, which ends the response, while ours stands in its place.
static FPM_DEACTIVATE: Mutex<Option<Deactivate>> = Mutex::new(None);

pub extern "C" fn module_startup(_: c_int, _: c_int) -> c_int {
    if let Err(error) = classes::register() {
        sapi::log(&error.to_string());
        return FAILURE;
    }
    tls::set_available(true);
    forks::guard();
    environment::install();
    if sapi::is(c"cli") {
        waits::wrap_waiting_functions();
    }
    // SAFETY: in MINIT no request is running.
    let deactivate = unsafe { &mut (*ext_php_rs_sapi_module()).deactivate };
    if sapi::is(c"fpm-fcgi") && deactivate.is_some() {
        *FPM_DEACTIVATE.lock() = deactivate.replace(after_response);
    }
    SUCCESS
}

pub extern "C" fn module_shutdown(_: c_int, _: c_int) -> c_int {
    if let Some(original) = FPM_DEACTIVATE.lock().take() {
        // SAFETY: in MSHUTDOWN no request is running.
        unsafe { (*ext_php_rs_sapi_module()).deactivate = Some(original) };
    }
    let closed = catch_unwind(|| (request::close_idle_getters(), SESSIONS.close_all()));
    tls::set_available(false);
    closed.map_or(FAILURE, |_| SUCCESS)
}

pub extern "C" fn request_shutdown(_: c_int, _: c_int) -> c_int {
    environment::before_it_is_restored();
    // Saved even if nothing is deferred yet, since a session's write handler may still run.
    catch_unwind(|| request::with(|request| request.error_log = sapi::error_log())).map_or(FAILURE, |()| SUCCESS)
}

/// Runs once no PHP code can run any more.
pub extern "C" fn post_deactivate() -> c_int {
    environment::end_turn();
    // SAFETY: a read on the request's thread. Opcache clears the hook while it preloads.
    let is_hooked = FPM_DEACTIVATE.lock().is_some() && unsafe { (*ext_php_rs_sapi_module()).deactivate.is_some() };
    if is_hooked { SUCCESS } else { catch_unwind(|| finish_request(None)).map_or(FAILURE, |()| SUCCESS) }
}

extern "C" fn after_response() -> c_int {
    let original = *FPM_DEACTIVATE.lock();
    // SAFETY: it is called where PHP would have called it.
    let status = original.map_or(SUCCESS, |original| unsafe { original() });
    // With no `error_log`, PHP logs to the web server, over the connection that has just been closed.
    catch_unwind(|| finish_request(Some(c"syslog"))).map_or(FAILURE, |()| status)
}

fn finish_request(fallback_log: Option<&CStr>) {
    let mut ended = request::take();
    let request_log = ended.error_log.take();
    ended.finish(|failures| match (request_log, fallback_log) {
        _ if failures.is_empty() => {}
        (Some(path), _) => sapi::with_error_log(&path, || request::report_failures(failures)),
        (None, Some(fallback)) if sapi::error_log().is_none() => {
            let lines = request::log_failures(failures);
            sapi::with_error_log(fallback, || lines.iter().for_each(|line| sapi::log(line)));
        }
        (None, _) => request::report_failures(failures),
    });
}
