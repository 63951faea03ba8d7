//! The server that PHP runs in, and its error log. All of this is also usable while a request ends.

use std::ffi::{CStr, CString};

use ext_php_rs::ffi::{ext_php_rs_executor_globals, ext_php_rs_process_globals, ext_php_rs_sapi_module};

use super::ffi;

pub fn is(name: &CStr) -> bool {
    // SAFETY: the SAPI's name is set before MINIT and never changes.
    unsafe { CStr::from_ptr((*ext_php_rs_sapi_module()).name) == name }
}

pub fn log(line: &str) {
    let line = CString::new(format!("VorpalBunny: {line}")).unwrap_or_default();
    // SAFETY: PHP's log is open from before RINIT until the SAPI has been deactivated.
    unsafe { ffi::php_log_err_with_severity(line.as_ptr(), libc::LOG_ERR) };
}

/// The setting `error_log`.
pub fn error_log() -> Option<CString> {
    peek_error_log(|path| path.map(CStr::to_owned))
}

/// The same without a copy. `look` runs no PHP code.
pub fn peek_error_log<T>(look: impl FnOnce(Option<&CStr>) -> T) -> T {
    // SAFETY: only this thread changes its settings.
    look(unsafe { (*ext_php_rs_process_globals()).error_log.as_ref().map(|path| CStr::from_ptr(path)) })
}

/// Runs `work`, which runs no PHP code, with `error_log` set to `path`.
pub fn with_error_log(path: &CStr, work: impl FnOnce()) {
    // SAFETY: only this thread reads its settings, and the original is back before `path` can be freed.
    unsafe {
        let setting = &raw mut (*ext_php_rs_process_globals()).error_log;
        let original = setting.replace(path.as_ptr().cast_mut());
        work();
        setting.write(original);
    }
}

/// Makes a command-line script that would have succeeded exit as after a fatal error.
pub fn fail_exit_status() {
    // SAFETY: the executor's globals outlast the request, and the CLI reads this after it.
    let status = unsafe { &mut (*ext_php_rs_executor_globals()).exit_status };
    if *status == 0 && is(c"cli") {
        *status = 255;
    }
}
