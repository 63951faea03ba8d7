//! Keeps our threads out of the way of `putenv()` and `fork()` on PHP's.
//!
//! A name lookup and the loading of certificates read the environment, which `putenv()` may move and free meanwhile.
//! They also take locks inside their libraries, which a forked child would find taken for ever. Each side therefore
//! waits for the other. Both do their reading and locking at the start, and what takes longer is waiting for the
//! network, so neither waits for more than [`LONGEST_WAIT`] after the other began.
//!
//! These are counters and not a lock, which a forked child could not release either.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, SystemTime};

const LONGEST_WAIT: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

static READERS: Side = Side::new();
static WRITERS: Side = Side::new();

struct Side {
    inside: AtomicUsize,
    /// Milliseconds on the wall clock.
    last_entry: AtomicU64,
}

/// Lasts until it is dropped.
pub struct Turn(&'static Side);

/// For code that reads the environment or takes a lock of the whole process, and may be on a thread of ours.
pub fn reading_environment() -> Turn {
    loop {
        let turn = READERS.enter();
        if !WRITERS.is_busy() {
            return turn;
        }
        drop(turn);
        WRITERS.wait_until_quiet();
    }
}

/// For PHP's thread, while it changes the environment or forks.
pub fn changing_environment() -> Turn {
    let turn = WRITERS.enter();
    READERS.wait_until_quiet();
    WRITERS.last_entry.store(now(), SeqCst);
    turn
}

impl Side {
    const fn new() -> Self {
        Self { inside: AtomicUsize::new(0), last_entry: AtomicU64::new(0) }
    }

    fn enter(&'static self) -> Turn {
        self.last_entry.store(now(), SeqCst);
        self.inside.fetch_add(1, SeqCst);
        Turn(self)
    }

    fn is_busy(&self) -> bool {
        self.inside.load(SeqCst) > 0 && now().abs_diff(self.last_entry.load(SeqCst)) < LONGEST_WAIT.as_millis() as u64
    }

    fn wait_until_quiet(&self) {
        while self.is_busy() {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.inside.fetch_sub(1, SeqCst);
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
