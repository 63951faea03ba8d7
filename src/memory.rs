//! Keeps one heavy request from leaving a worker larger for the rest of its life.

use std::cell::Cell;

use vorpal_bunny_proto::message::empty_buffer_pool;

const WORTH_RELEASING: usize = 1 << 20;
/// Roughly what a message takes beside its body.
const OVERHEAD: usize = 256;

thread_local! {
    static PUBLISHED_BYTES: Cell<usize> = const { Cell::new(0) };
}

pub fn count_message(body_size: usize) {
    PUBLISHED_BYTES.set(PUBLISHED_BYTES.get().saturating_add(body_size + OVERHEAD));
}

/// For the end of a request. glibc would keep what the messages took.
pub fn release() {
    empty_buffer_pool();
    if PUBLISHED_BYTES.take() > WORTH_RELEASING {
        // SAFETY: it may be called at any time.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
