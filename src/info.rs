//! The section in `phpinfo()`.

use std::ffi::CString;

use ext_php_rs::ffi::{php_info_print_table_end, php_info_print_table_row, php_info_print_table_start};
use ext_php_rs::zend::ModuleEntry;
use vorpal_bunny_proto::VERSION;

use crate::request::SESSIONS;

pub extern "C" fn print(_: *mut ModuleEntry) {
    let statuses = SESSIONS.statuses();
    let summary = [
        ("VorpalBunny support", "enabled".into()),
        ("Version", VERSION.into()),
        ("Sessions in this process", statuses.len().to_string()),
    ];
    let sessions = statuses.iter().map(|status| {
        let state = if status.connected { "connected" } else { "not connected" };
        (
            &*status.url,
            format!(
                "{}, {state}, opened {}, published {}, failed {}",
                status.transport, status.opened, status.published, status.failed
            ),
        )
    });
    // SAFETY: PHP calls this from `phpinfo()`. A row takes C strings, and escapes them for HTML.
    unsafe {
        php_info_print_table_start();
        for (name, value) in summary.into_iter().chain(sessions) {
            let (name, value) = (CString::new(name).unwrap_or_default(), CString::new(value).unwrap_or_default());
            php_info_print_table_row(2, name.as_ptr(), value.as_ptr());
        }
        php_info_print_table_end();
    }
}
