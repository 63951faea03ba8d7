//! A session is a token and a timer.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_client::random::random_token;
use vorpal_bunny_proto::{Error, Result};

use crate::upstream::{Publishing, Upstream};
use crate::work::Work;

/// So that abandoned sessions cannot hold the cap for long. A client just opens another.
const MAX_IDLE: Duration = Duration::from_secs(3600);

pub struct RpcSession<B = Rc<Upstream>> {
    pub upstream: B,
    /// A `cast` has failed since the last `tx.commit`.
    pub has_failed_cast: Cell<bool>,
    pub pending: Cell<Option<(Publishing, Work)>>,
    idle: Duration,
    last_used: Cell<Instant>,
}

impl<B> RpcSession<B> {
    pub fn renew(&self, now: Instant) {
        self.last_used.set(now);
    }

    /// One that a request holds is not idle, however long that takes.
    fn is_alive(self: &Rc<Self>, now: Instant) -> bool {
        Rc::strong_count(self) > 1 || now < self.last_used.get() + self.idle
    }
}

pub struct RpcSessions<B = Rc<Upstream>> {
    by_token: RefCell<HashMap<String, Rc<RpcSession<B>>>>,
    limit: usize,
}

impl<B> RpcSessions<B> {
    pub fn new(limit: usize) -> Self {
        Self { by_token: RefCell::default(), limit }
    }

    /// Returns the token.
    pub fn open(&self, upstream: B, idle: Duration, now: Instant) -> Result<String> {
        if self.count() >= self.limit {
            return Err(Error::unreachable(format!("the gateway has reached its --max-sessions of {}", self.limit)));
        }
        let session = RpcSession {
            upstream,
            has_failed_cast: false.into(),
            pending: None.into(),
            idle: idle.min(MAX_IDLE),
            last_used: now.into(),
        };
        let token = random_token().to_ascii_uppercase();
        self.by_token.borrow_mut().insert(token.clone(), session.into());
        Ok(token)
    }

    pub fn find(&self, token: &str, now: Instant) -> Option<Rc<RpcSession<B>>> {
        self.by_token.borrow().get(token).filter(|session| session.is_alive(now)).cloned()
    }

    pub fn close(&self, token: &str) {
        self.by_token.borrow_mut().remove(token);
    }

    pub fn count(&self) -> usize {
        self.by_token.borrow().len()
    }

    /// Ends the idle sessions, and those whose login `has_ended`.
    pub fn sweep(&self, now: Instant, has_ended: impl Fn(&B) -> bool) {
        self.by_token.borrow_mut().retain(|_, session| session.is_alive(now) && !has_ended(&session.upstream));
    }

    pub fn clear(&self) {
        self.by_token.take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn use_renews_a_session_and_idleness_frees_its_place() {
        let (sessions, start) = (RpcSessions::new(1), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        let token = sessions.open((), Duration::from_secs(10), start).unwrap();
        let in_use = sessions.find(&token, after(9)).unwrap();
        sessions.sweep(after(18), |()| false);
        in_use.renew(after(18));
        drop(in_use);
        assert!(sessions.find(&token, after(27)).is_some());
        assert!(sessions.open((), Duration::MAX, after(18)).is_err());
        assert!(sessions.find(&token, after(28)).is_none());

        sessions.sweep(after(28), |()| false);
        let token = sessions.open((), Duration::MAX, after(28)).unwrap();
        assert!(sessions.find(&token, after(28) + MAX_IDLE).is_none());
    }
}
