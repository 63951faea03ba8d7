//! An object's running `consume()` and `listen()` calls, and which of them `stop()` ends.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use crate::zend::engine;

#[derive(Default)]
pub struct Runs(RefCell<Vec<Weak<Run>>>);

#[derive(Default)]
pub struct Run {
    fiber: usize,
    is_stopping: Cell<bool>,
    is_handling_signals: Cell<bool>,
}

impl Runs {
    pub fn start(&self) -> Rc<Run> {
        let run = Rc::new(Run { fiber: engine::current_fiber(), ..Run::default() });
        let mut runs = self.0.borrow_mut();
        runs.retain(|other| other.strong_count() > 0);
        runs.push(Rc::downgrade(&run));
        run
    }

    /// A handler means its own run. A signal handler, or code outside any run, means them all.
    pub fn stop(&self) {
        let (runs, fiber) = (self.0.borrow(), engine::current_fiber());
        let running = runs.iter().filter_map(Weak::upgrade);
        match running.clone().rfind(|run| run.fiber == fiber).filter(|run| !run.is_handling_signals.get()) {
            Some(own) => own.is_stopping.set(true),
            None => running.for_each(|run| run.is_stopping.set(true)),
        }
    }
}

impl Run {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.get()
    }

    pub fn handling_signals<T>(&self, dispatch: impl FnOnce() -> T) -> T {
        self.is_handling_signals.set(true);
        let result = dispatch();
        self.is_handling_signals.set(false);
        result
    }
}
