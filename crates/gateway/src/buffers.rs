//! Memory for the bodies of large requests.
//!
//! The allocator keeps large blocks that were freed, so after one burst the gateway would stay at its peak for
//! good. These are mapped from the kernel instead. Such a page costs nothing until it is written, and goes back
//! when it is dropped. A few buffers are kept for the next request, which then takes no page faults.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use memmap2::{Advice, MmapMut};

const MAX_SPARE_BYTES: usize = 16 << 20;

thread_local! {
    /// Each has been written nearly to its end, and comes with whether it has sat out a sweep.
    static SPARE: RefCell<Vec<(MmapMut, bool)>> = const { RefCell::new(Vec::new()) };
}

pub struct MappedBuffer {
    /// None only while it is being dropped.
    pages: Option<MmapMut>,
    length: usize,
    is_reused: bool,
}

impl MappedBuffer {
    pub fn with_capacity(capacity: usize) -> io::Result<Self> {
        let fits = |(pages, _): &mut (MmapMut, bool)| (capacity..capacity + capacity / 4).contains(&pages.len());
        if let Some((pages, _)) = SPARE.with_borrow_mut(|spare| spare.extract_if(.., fits).next()) {
            return Ok(Self { pages: Some(pages), length: 0, is_reused: true });
        }
        // A little more than is needed lets the buffer serve a slightly larger request later.
        let pages = MmapMut::map_anon(capacity + capacity / 16)?;
        // With huge pages the first byte would take 2 MB. A kernel without them refuses the advice.
        pages.advise(Advice::NoHugePage).ok();
        Ok(Self { pages: Some(pages), length: 0, is_reused: false })
    }

    /// Whether its memory is in use already, however little has been written.
    pub fn is_reused(&self) -> bool {
        self.is_reused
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
        let Some(pages) = self.pages.take().filter(|pages| self.length > pages.len() / 2) else { return };
        let keep = |spare: &RefCell<Vec<(MmapMut, bool)>>| {
            let mut spare = spare.borrow_mut();
            if spare.iter().map(|(pages, _)| pages.len()).sum::<usize>() + pages.len() <= MAX_SPARE_BYTES {
                spare.push((pages, false));
            }
        };
        // The thread may be ending.
        SPARE.try_with(keep).ok();
    }
}

/// Gives back the spare buffers that no request has wanted since the last sweep.
pub fn sweep() {
    SPARE.with_borrow_mut(|spare| spare.retain_mut(|(_, was_swept)| !std::mem::replace(was_swept, true)));
}
