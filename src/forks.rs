//! Makes `fork()` wait until no thread of ours is in OpenSSL or starting a name lookup, whose locks the child would
//! inherit, and tells the child that it is another process.

use std::cell::Cell;
use std::sync::Once;

use vorpal_bunny_client::net::tls;
use vorpal_bunny_client::process;

use crate::environment;

thread_local! {
    static PAUSE: Cell<Option<tls::Pause>> = const { Cell::new(None) };
}

/// Apache starts the module again on each reload, and a second set of handlers would wait for the first.
pub fn guard() {
    static REGISTERED: Once = Once::new();
    // SAFETY: the module is never unmapped, so the handlers stay valid.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(in_child)) });
    process::remember_id();
}

extern "C" fn before() {
    environment::begin_turn();
    PAUSE.try_with(|pause| pause.set(Some(tls::pause()))).ok();
}

extern "C" fn after() {
    PAUSE.try_with(Cell::take).ok();
    environment::end_turn();
}

extern "C" fn in_child() {
    process::remember_id();
    after();
}
