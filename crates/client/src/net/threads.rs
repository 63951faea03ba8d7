//! Threads that leave signals to PHP.

use std::thread;

use nix::sys::signal::{SigSet, SigmaskHow};
use vorpal_bunny_proto::Result;

/// PHP's signal handlers may only run on PHP's thread.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> Result<thread::Thread> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(std::io::Error::from)?;
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    mask.thread_set_mask().map_err(std::io::Error::from)?;
    Ok(spawned?.thread().clone())
}
