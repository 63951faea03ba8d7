//! The request's error log, for threads that must not call PHP.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use vorpal_bunny_client::net::reading_environment;

use crate::zend::sapi;

/// The setting `error_log`, as it was when a message was last deferred.
static DESTINATION: Mutex<Option<CString>> = Mutex::new(None);

/// On PHP's thread.
pub fn follow_error_log() {
    let mut destination = DESTINATION.lock().unwrap_or_else(PoisonError::into_inner);
    sapi::peek_error_log(|setting| {
        if destination.as_deref() != setting {
            *destination = setting.map(CStr::to_owned);
        }
    });
}

/// Writes where PHP would.
pub fn write(line: &str) {
    // The turn keeps a fork from copying the lock while we hold it, and syslog() reads the time zone.
    let _turn = reading_environment();
    let destination = DESTINATION.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let line = format!("VorpalBunny: {line}");
    match destination.as_deref().map(CStr::to_bytes) {
        Some(b"syslog") => to_syslog(&line),
        Some(path) if append(path, &line).is_ok() => {}
        _ => {
            to_standard_error(&line);
            // FPM discards its workers' standard error, unless it is told to catch it.
            if sapi::is(c"fpm-fcgi") {
                to_syslog(&line);
            }
        }
    }
}

fn append(path: &[u8], line: &str) -> std::io::Result<()> {
    // From "Mon, 04 Jan 2027 17:00:00 GMT" to PHP's "04-Jan-2027 17:00:00".
    let time = httpdate::fmt_http_date(SystemTime::now())[5..25].replacen(' ', "-", 2);
    let mut file = File::options().append(true).create(true).open(OsStr::from_bytes(path))?;
    file.write_all(format!("[{time} UTC] {line}\n").as_bytes())
}

/// Not through Rust's handle, whose lock a forked child could inherit.
fn to_standard_error(line: &str) {
    let line = format!("{line}\n");
    // SAFETY: the pointer and the length are those of one string.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

fn to_syslog(line: &str) {
    let line = CString::new(line).unwrap_or_default();
    // SAFETY: it may be called from any thread, and the format takes one C string.
    unsafe { libc::syslog(libc::LOG_ERR, c"%s".as_ptr(), line.as_ptr()) };
}
