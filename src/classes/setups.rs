//! The callables that an object has been given in `setup()`.
//!
//! The session remembers which names are done, and outlives the request. The object remembers how to do them again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use ext_php_rs::types::Zval;
use vorpal_bunny_client::config::Config;
use vorpal_bunny_client::session::{Generation, Session};

use crate::request::{self, Callback, SESSIONS};
use crate::zend::{Outcome, engine, object};

/// Each name, and where the object holds its callable, or null until one has succeeded. Positions rise in the order of the calls.
#[derive(Default)]
pub struct Setups(RefCell<BTreeMap<Vec<u8>, usize>>);

impl Setups {
    /// Runs `declare` unless the session has done so. One that throws is not kept.
    pub fn add(&self, this: &Zval, config: &Arc<Config>, name: &[u8], declare: Zval) -> Outcome<()> {
        let is_this_one = |running: &Callback| matches!(running, Callback::Setup(own) if own == name);
        if request::with(|request| request.callbacks.is_inside(config, is_this_one)) {
            return Ok(());
        }
        // Its place is taken first, so that it comes before any that it calls.
        let position = *self.0.borrow_mut().entry(name.to_vec()).or_insert_with(|| object::hold(this, Zval::null()));
        if !is_done(config, name) {
            run(this, config, name, &declare)?;
        }
        object::replace_held(this, position, declare)
    }

    /// Whether there are any to keep up. What a setup publishes itself goes as it is.
    pub fn apply(&self, config: &Config) -> bool {
        let is_setup = |running: &Callback| matches!(running, Callback::Setup(_));
        !self.0.borrow().is_empty() && !request::with(|request| request.callbacks.is_inside(config, is_setup))
    }

    /// Runs those that the session can no longer rely on, in their first order.
    pub fn refresh(&self, this: &Zval, config: &Arc<Config>) -> Outcome<()> {
        for (position, name) in SESSIONS.with(config, |session| self.due(session)) {
            let declare = object::held(this, position);
            // An earlier one may have called setup() for this name.
            if !declare.is_null() && !is_done(config, &name) {
                run(this, config, &name, &declare)?;
            }
        }
        Ok(())
    }

    fn due(&self, session: &mut Session) -> BTreeMap<usize, Vec<u8>> {
        let (is_open, all) = (session.is_open(), self.0.borrow());
        let due = all.iter().filter(|(name, _)| !is_open || !session.is_set_up(name));
        due.map(|(name, position)| (*position, name.clone())).collect()
    }

    /// For when a message has missed its way though they have only just run, so that running them again cannot help.
    pub fn keep(&self, session: &mut Session, since: Generation) {
        let (all, now) = (self.0.borrow(), session.generation());
        let done: Vec<_> = all.keys().filter(|name| session.setups.is_done(name, since)).collect();
        done.into_iter().for_each(|name| session.setups.record(name, now));
    }
}

fn is_done(config: &Arc<Config>, name: &[u8]) -> bool {
    SESSIONS.with(config, |session| session.is_open() && session.is_set_up(name))
}

fn run(this: &Zval, config: &Arc<Config>, name: &[u8], declare: &Zval) -> Outcome<()> {
    // Opening the link changes the generation, and would otherwise make the declarations look stale at once.
    let began = SESSIONS.with(config, |session| session.open().map(|()| session.generation()))?;
    request::run_callback(config, Callback::Setup(name.to_vec()), || engine::call_to_completion(declare, this))?;
    SESSIONS.with(config, |session| session.setups.record(name, began));
    Ok(())
}
