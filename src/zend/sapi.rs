//! The server that PHP runs in, and its error log. All of this is also usable while a request ends.

use std::ffi::{CStr, CString, c_char};

use ext_php_rs::ffi::{ext_php_rs_executor_globals, ext_php_rs_process_globals, ext_php_rs_sapi_module};
use ext_php_rs::types::ZendStr;

use super::ffi;

/// How the engine keeps a setting: as a C string up to PHP 8.5, and as a string of its own from 8.6.
trait Setting {
    /// # Safety
    /// `setting` is not null, and outlives `'a`.
    unsafe fn text<'a>(setting: *mut Self) -> &'a CStr;

    fn lend(text: &CStr, work: impl FnOnce(*mut Self));
}

impl Setting for c_char {
    unsafe fn text<'a>(setting: *mut Self) -> &'a CStr {
        // SAFETY: as the caller promises.
        unsafe { CStr::from_ptr(setting) }
    }

    fn lend(text: &CStr, work: impl FnOnce(*mut Self)) {
        work(text.as_ptr().cast_mut());
    }
}

impl Setting for ZendStr {
    unsafe fn text<'a>(setting: *mut Self) -> &'a CStr {
        // SAFETY: as the caller promises, and the engine ends each of its strings with a NUL.
        unsafe { CStr::from_ptr((&raw const (*setting).val).cast()) }
    }

    fn lend(text: &CStr, work: impl FnOnce(*mut Self)) {
        // Persistent, as the request's memory may be gone.
        work(&raw mut *ZendStr::new(text.to_bytes(), true));
    }
}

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
    let setting = unsafe { (*ext_php_rs_process_globals()).error_log };
    // SAFETY: as above, and it stays as it is until PHP code runs.
    look((!setting.is_null()).then(|| unsafe { Setting::text(setting) }))
}

/// Runs `work`, which runs no PHP code, with `error_log` set to `path`.
pub fn with_error_log(path: &CStr, work: impl FnOnce()) {
    // SAFETY: only this thread reads its settings, and the original is back before `path` can be freed.
    Setting::lend(path, |path| unsafe {
        let setting = &raw mut (*ext_php_rs_process_globals()).error_log;
        let original = setting.replace(path);
        work();
        setting.write(original);
    });
}

/// Makes a command-line script that would have succeeded exit as after a fatal error.
pub fn fail_exit_status() {
    // SAFETY: the executor's globals outlast the request, and the CLI reads this after it.
    let status = unsafe { &mut (*ext_php_rs_executor_globals()).exit_status };
    if *status == 0 && is(c"cli") {
        *status = 255;
    }
}
