//! Deferred messages that failed, and how those that no PHP code will hear of are reported.

use std::sync::Arc;

use vorpal_bunny_client::session::Failure;

use crate::zend::sapi;

#[derive(Clone)]
pub struct DeferredFailure {
    /// Its position among its object's messages since that object's last `flush()`.
    pub index: u64,
    pub failure: Arc<Failure>,
}

/// Logs them, and makes a command-line script exit with an error.
pub fn report_failures(failures: &[DeferredFailure]) {
    if !failures.is_empty() {
        log_failures(failures);
        sapi::fail_exit_status();
    }
}

/// Leaves out those that the background sender has logged. Returns the lines.
pub fn log_failures(failures: &[DeferredFailure]) -> Vec<String> {
    let unlogged = failures.iter().filter(|deferred| deferred.failure.mark_logged());
    unlogged.map(|deferred| deferred.failure.to_string()).inspect(|line| sapi::log(line)).collect()
}
