//! Keeps one heavy request from leaving a worker larger for the rest of its life.

use vorpal_bunny_proto::message::empty_buffer_pool;

const WORTH_RELEASING: usize = 1 << 20;
/// Roughly what a message takes beside its body.
const OVERHEAD: usize = 256;

/// How much a request's messages have taken. glibc keeps such memory unless it is told to release it.
#[derive(Default)]
pub struct MemoryUse(usize);

impl MemoryUse {
    pub fn count_message(&mut self, body_size: usize) {
        self.0 = self.0.saturating_add(body_size + OVERHEAD);
    }

    pub fn release(self) {
        empty_buffer_pool();
        if self.0 > WORTH_RELEASING {
            // SAFETY: it may be called at any time.
            #[cfg(target_env = "gnu")]
            unsafe {
                libc::malloc_trim(0)
            };
        }
    }
}
