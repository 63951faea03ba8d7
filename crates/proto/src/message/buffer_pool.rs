//! Reuses the buffers of large messages during a batch. Freed, each would go back to the kernel,
//! and the next would fault in page by page.

use std::cell::RefCell;

use bytes::Bytes;

pub const LARGE_BODY: usize = 128 << 10;
const MAX_POOLED_BYTES: usize = 16 << 20;

thread_local! {
    static POOL: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// An empty buffer with room for `size` bytes, and not much more, as the window counts only those.
pub fn buffer(size: usize) -> Vec<u8> {
    let pooled = (size >= LARGE_BODY).then(|| POOL.with_borrow_mut(Vec::pop)).flatten();
    pooled
        .filter(|pooled| (size..size + size / 2).contains(&pooled.capacity()))
        .unwrap_or_else(|| Vec::with_capacity(size))
}

pub fn freeze(buffer: Vec<u8>) -> Bytes {
    if buffer.len() >= LARGE_BODY { Bytes::from_owner(Reusable(buffer)) } else { buffer.into() }
}

pub fn empty_buffer_pool() {
    POOL.take();
}

struct Reusable(Vec<u8>);

impl AsRef<[u8]> for Reusable {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Reusable {
    fn drop(&mut self) {
        let mut buffer = std::mem::take(&mut self.0);
        buffer.clear();
        let keep = |pool: &RefCell<Vec<Vec<u8>>>| {
            let mut pool = pool.borrow_mut();
            if pool.iter().chain([&buffer]).map(Vec::capacity).sum::<usize>() <= MAX_POOLED_BYTES {
                pool.push(buffer);
            }
        };
        // The thread may be ending.
        POOL.try_with(keep).ok();
    }
}
