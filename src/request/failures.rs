//! Deferred messages that failed, and how those that no PHP code will hear of are reported.

use vorpal_bunny_client::session::Failure;
use vorpal_bunny_proto::Quoted;

use crate::zend::sapi;

#[derive(Clone)]
pub struct DeferredFailure {
    /// Its position among its object's messages since that object's last `flush()`.
    pub index: u64,
    pub failure: Failure,
}

/// Logs them, and makes a command-line script exit with an error.
pub fn report_failures(failures: &[DeferredFailure]) {
    if !failures.is_empty() {
        log_failures(failures);
        sapi::fail_exit_status();
    }
}

pub fn log_failures(failures: &[DeferredFailure]) {
    for DeferredFailure { failure: Failure { message, error }, .. } in failures {
        sapi::log(&format!(
            "a deferred message failed (exchange {}, routing key {}, message id {}): {error}",
            Quoted(message.exchange()),
            Quoted(message.routing_key()),
            Quoted(&message.properties().message_id.unwrap_or_default()),
        ));
    }
}
