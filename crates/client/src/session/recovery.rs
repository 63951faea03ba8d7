//! Keeps a session's link, and decides when to replace it and when to stop trying.

use std::time::Instant;

use vorpal_bunny_proto::{Error, Kind, Result};

use super::cool_off::CoolOff;
use super::retrying::{Attempt, Attempts};
use crate::config::Config;
use crate::link::{self, Link};
use crate::net::Rotation;

#[derive(Default)]
pub struct Recovery {
    pub link: Option<Box<dyn Link>>,
    pub opened: u64,
    rotation: Rotation,
    /// A session that was working keeps trying until the deadline.
    was_working: bool,
    cool_off: CoolOff,
}

impl Recovery {
    /// Runs `work` on a link, and again on a new one for as long as that can help.
    pub fn run<T>(
        &mut self,
        config: &Config,
        deadline: Instant,
        mut work: impl FnMut(&mut dyn Link) -> Result<T>,
    ) -> Result<T> {
        let mut started = Instant::now();
        self.cool_off.check(started)?;
        let mut attempts = Attempts::new(deadline, config.call_timeout);
        let error = loop {
            let (error, was_connected) = match self.take_or_open(config, deadline) {
                Err(error) => (error, false),
                Ok(mut link) => match work(&mut *link) {
                    Err(error) if error.kind == Kind::Unreachable => (error, true),
                    Err(error) if error.kind.ends_link() => break error,
                    answer => {
                        (self.link, self.cool_off) = (Some(link), CoolOff::default());
                        return answer;
                    }
                },
            };
            match attempts.after(Attempt { started, error, was_connected }, self.was_working, Instant::now()) {
                Ok(pause) => std::thread::sleep(pause),
                Err(error) => break error,
            }
            started = Instant::now();
        };
        self.give_up(&error);
        Err(error)
    }

    /// Runs `work` once, and drops the link if it fails. Returns whether there was a link to run it on.
    pub fn try_once(&mut self, config: &Config, work: impl FnOnce(&mut dyn Link) -> Result<()>) -> bool {
        let now = Instant::now();
        match self.cool_off.check(now).and_then(|()| self.take_or_open(config, now + config.call_timeout)) {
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
            self.cool_off.record_timeout(Instant::now());
        }
    }
}
