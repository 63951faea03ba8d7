//! Keeps our threads out of OpenSSL at the two moments when being in it would do harm.
//!
//! A child that is forked while another thread holds one of OpenSSL's locks would wait for that lock for ever. And as
//! the process exits, OpenSSL frees its tables, though a thread of ours may be in the middle of a handshake.

use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use vorpal_bunny_proto::{Error, Result};

/// Read-locked during each use of OpenSSL. Unlike parking_lot's, this lock can be released in a forked child.
static IS_AVAILABLE: RwLock<bool> = RwLock::new(true);

/// No thread of ours is in OpenSSL while this exists.
pub struct Pause(RwLockWriteGuard<'static, bool>);

pub fn pause() -> Pause {
    Pause(IS_AVAILABLE.write().unwrap_or_else(PoisonError::into_inner))
}

/// While OpenSSL is not available, every TLS connection fails.
pub fn set_available(is_available: bool) {
    *pause().0 = is_available;
}

/// Runs `work`, which must not enter again, nor drop a [`Gated`].
pub fn enter<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let is_available = IS_AVAILABLE.read().unwrap_or_else(PoisonError::into_inner);
    if !*is_available {
        return Err(Error::unreachable("TLS: the process is ending"));
    }
    // Each thread has one queue of errors, which PHP's streams and curl use too. OpenSSL would take what they have
    // left there for a failure of our connection.
    openssl::error::ErrorStack::get();
    work()
}

/// An object of OpenSSL's that is also freed inside the gate.
#[derive(Debug)]
pub struct Gated<T>(Option<T>);

impl<T> Gated<T> {
    pub fn new(object: T) -> Self {
        Self(Some(object))
    }

    pub fn get(&self) -> &T {
        self.0.as_ref().expect("it is there until dropped")
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is there until dropped")
    }
}

impl<T> Drop for Gated<T> {
    fn drop(&mut self) {
        let free = || {
            self.0 = None;
            Ok(())
        };
        if enter(free).is_err() {
            std::mem::forget(self.0.take());
        }
    }
}
