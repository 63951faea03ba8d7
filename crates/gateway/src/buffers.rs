//! Memory for the bodies of large requests.
//!
//! The allocator keeps large blocks that were freed, so after one burst the gateway would stay at its peak for
//! good. These are mapped from the kernel instead. Such a page costs nothing until it is written, and goes back
//! when it is dropped. A few buffers are kept for the next request, which then takes no page faults.

use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant};

use bytes::Bytes;
use memmap2::{Advice, MmapMut};

const MAX_SPARE_BYTES: usize = 12 << 20;
const SPARE_TIME: Duration = Duration::from_secs(30);
/// A spare buffer serves a request that is this many times smaller at most.
const MAX_OVERSIZE: usize = 4;

thread_local! {
    /// Each with when it was last used.
    static SPARE: RefCell<Vec<(MmapMut, Instant)>> = const { RefCell::new(Vec::new()) };
}

pub struct MappedBuffer {
    /// None only while it is being dropped.
    pages: Option<MmapMut>,
    length: usize,
    reused_bytes: usize,
}

impl MappedBuffer {
    pub fn with_capacity(capacity: usize) -> io::Result<Self> {
        let fits = |(pages, _): &mut (MmapMut, Instant)| (capacity..=capacity * MAX_OVERSIZE).contains(&pages.len());
        if let Some((pages, _)) = SPARE.with_borrow_mut(|spare| spare.extract_if(.., fits).next()) {
            return Ok(Self { reused_bytes: pages.len(), pages: Some(pages), length: 0 });
        }
        // A little more than is needed lets the buffer serve a slightly larger request later.
        let pages = MmapMut::map_anon(capacity + capacity / 16)?;
        // With huge pages the first byte would take 2 MB. A kernel without them refuses the advice.
        pages.advise(Advice::NoHugePage).ok();
        Ok(Self { pages: Some(pages), length: 0, reused_bytes: 0 })
    }

    /// The memory that it takes before anything is written, because an earlier request has used it.
    pub fn reused_bytes(&self) -> usize {
        self.reused_bytes
    }

    /// Panics beyond the capacity.
    pub fn extend(&mut self, bytes: &[u8]) {
        let pages = self.pages.as_deref_mut().unwrap_or_default();
        pages[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for MappedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.pages.as_deref().unwrap_or_default()[..self.length]
    }
}

impl Drop for MappedBuffer {
    fn drop(&mut self) {
        let Some(pages) = self.pages.take().filter(|pages| pages.len() <= MAX_SPARE_BYTES) else { return };
        let keep = |spare: &RefCell<Vec<(MmapMut, Instant)>>| {
            let mut spare = spare.borrow_mut();
            spare.push((pages, Instant::now()));
            while spare.iter().map(|(pages, _)| pages.len()).sum::<usize>() > MAX_SPARE_BYTES {
                spare.remove(0);
            }
        };
        // The thread may be ending.
        SPARE.try_with(keep).ok();
    }
}

/// Gives back the spare buffers that no request has wanted lately.
pub fn sweep(now: Instant) {
    SPARE.with_borrow_mut(|spare| spare.retain(|(_, last_used)| now < *last_used + SPARE_TIME));
}
