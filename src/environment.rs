//! Makes `putenv()` take turns with our threads, which read the environment as they connect.

use std::cell::{Cell, RefCell};

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ExecuteData;
use vorpal_bunny_client::net::{Turn, changing_environment};

use crate::zend::interpose::Interposed;

static PUTENV: Interposed = Interposed::new("putenv");

thread_local! {
    static HAS_CALLED_PUTENV: Cell<bool> = const { Cell::new(false) };
    /// Kept here and not in a frame, as it has to last from one hook to the next, and a fatal error may come between.
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

/// In MINIT.
pub fn install() {
    PUTENV.install(putenv);
}

/// In RSHUTDOWN. PHP is about to undo the request's calls of `putenv()`, and has done so by [`end_turn`].
pub fn before_it_is_restored() {
    if HAS_CALLED_PUTENV.take() {
        begin_turn();
    }
}

pub fn begin_turn() {
    TURN.try_with(|turn| turn.replace(Some(changing_environment()))).ok();
}

pub fn end_turn() {
    TURN.try_with(RefCell::take).ok();
}

extern "C" fn putenv(frame: &mut ExecuteData, result: &mut Zval) {
    HAS_CALLED_PUTENV.set(true);
    begin_turn();
    PUTENV.call_original(frame, result);
    end_turn();
}
