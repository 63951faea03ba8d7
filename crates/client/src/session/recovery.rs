//! Keeps a session's link, and decides when to replace it and when to stop trying.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Kind, Result};

use super::backoff::Backoff;
use crate::config::Config;
use crate::link::{self, Link};
use crate::net::{Rotation, time_left};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Recovery {
    pub link: Option<Box<dyn Link>>,
    pub opened: u64,
    rotation: Rotation,
    /// A session that was working keeps trying until the deadline.
    was_working: bool,
    backoff: Backoff,
}

impl Recovery {
    /// Runs `work` on a link, and again on a new one for as long as that can help.
    pub fn run<T>(
        &mut self,
        config: &Config,
        deadline: Instant,
        mut work: impl FnMut(&mut dyn Link) -> Result<T>,
    ) -> Result<T> {
        self.backoff.check(Instant::now())?;
        let (mut pause, mut earlier) = (Duration::ZERO, None);
        let mut pauses = vorpal_bunny_proto::backoff::Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        let error = loop {
            let is_hurried = time_left(deadline) < config.call_timeout / 4;
            let (error, was_connected) = match self.take_or_open(config, deadline) {
                // With the last scrap of time, a timeout says less than the failures before it.
                Err(error) => earlier.filter(|_| is_hurried && error.kind == Kind::TimedOut).unwrap_or((error, false)),
                Ok(mut link) => match work(&mut *link) {
                    Err(error) if error.kind == Kind::Unreachable => (error, true),
                    Err(error) if error.kind.ends_link() => break error,
                    answer => {
                        (self.link, self.backoff) = (Some(link), Backoff::default());
                        return answer;
                    }
                },
            };
            let left = time_left(deadline);
            if !self.was_working || !matches!(error.kind, Kind::Unreachable | Kind::TimedOut) {
                break error;
            }
            if left <= pause / 4 {
                // A peer that lets us in and then fails would cost every call its whole deadline.
                break if was_connected { error.with_kind(Kind::TimedOut) } else { error };
            }
            std::thread::sleep(pause.min(left / 2));
            (pause, earlier) = (pauses.next_pause(), Some((error, was_connected)));
        };
        self.give_up(&error);
        Err(error)
    }

    /// Runs `work` once, and drops the link if it fails. Returns whether there was a link to run it on.
    pub fn try_once(&mut self, config: &Config, work: impl FnOnce(&mut dyn Link) -> Result<()>) -> bool {
        let now = Instant::now();
        match self.backoff.check(now).and_then(|()| self.take_or_open(config, now + config.call_timeout)) {
            Ok(mut link) => {
                self.link = work(&mut *link).ok().map(|()| link);
                true
            }
            Err(error) => {
                if error.kind == Kind::TimedOut {
                    self.give_up(&error);
                }
                false
            }
        }
    }

    fn take_or_open(&mut self, config: &Config, deadline: Instant) -> Result<Box<dyn Link>> {
        if let Some(link) = self.link.take() {
            return Ok(link);
        }
        let link = link::open(config, &mut self.rotation, deadline)?;
        self.opened += 1;
        self.was_working = true;
        Ok(link)
    }

    fn give_up(&mut self, error: &Error) {
        self.was_working = false;
        if matches!(error.kind, Kind::TimedOut | Kind::Unconfirmed) {
            self.backoff.record_timeout(Instant::now());
        }
    }
}
