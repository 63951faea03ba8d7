//! Keeps a session's link, and decides when to replace it and when to stop trying.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::{Error, Kind, Result};

use super::retrying::{Attempt, Attempts};
use crate::config::Config;
use crate::link::{self, Link};
use crate::net::Rotation;

#[derive(Default)]
pub struct Recovery {
    pub link: Option<Box<dyn Link>>,
    pub opened: u64,
    rotation: Rotation,
    /// The longest timeout with which a call has given up since a link was last opened. A caller with more time than
    /// that keeps trying until its deadline, and any other fails at once. None until the session has worked.
    tried_for: Option<Duration>,
}

impl Recovery {
    /// Runs `work` on a link, and again on a new one for as long as that can help.
    pub fn run<T>(
        &mut self,
        config: &Config,
        deadline: Instant,
        mut work: impl FnMut(&mut dyn Link) -> Result<T>,
    ) -> Result<T> {
        let mut attempts = Attempts::new(deadline, config.call_timeout);
        let error = loop {
            let started = Instant::now();
            let (error, was_connected) = match self.connect(config, deadline) {
                Err(error) => (error, false),
                Ok(()) => match self.try_once(&mut work) {
                    Err(error) if error.kind == Kind::Unreachable => (error, true),
                    Err(error) if error.kind.ends_link() => break error,
                    answer => return answer,
                },
            };
            let was_working = self.tried_for.is_some_and(|tried_for| tried_for < config.call_timeout);
            match attempts.after(Attempt { started, error, was_connected }, was_working, Instant::now()) {
                Ok(pause) => std::thread::sleep(pause),
                Err(error) => break error,
            }
        };
        self.tried_for = self.tried_for.map(|tried_for| tried_for.max(config.call_timeout));
        Err(error)
    }

    /// Runs `work` on the link that is open, and drops the link if that shows it to be of no more use.
    pub fn try_once<T>(&mut self, work: impl FnOnce(&mut dyn Link) -> Result<T>) -> Result<T> {
        let link = self.link.as_deref_mut().ok_or_else(|| Error::unreachable("there is no connection"))?;
        let answer = work(link);
        self.link.take_if(|_| answer.as_ref().is_err_and(|error| error.kind.ends_link()));
        answer
    }

    pub fn connect(&mut self, config: &Config, deadline: Instant) -> Result<()> {
        if self.link.is_none() {
            self.link = Some(link::open(config, &mut self.rotation, deadline)?);
            self.opened += 1;
            self.tried_for = Some(Duration::ZERO);
        }
        Ok(())
    }
}
