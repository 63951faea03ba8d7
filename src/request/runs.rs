//! The running `consume()` and `listen()` calls, and which of them `stop()` or a signal ends.

use super::signals::{StopSignals, stop_requests};
use crate::zend::engine::{self, FrameId};

pub struct RunState {
    frame: FrameId,
    /// The object whose `stop()` applies.
    owner: u64,
    stop_requests_before: usize,
    is_stopping: bool,
    pub is_handling_signals: bool,
}

#[derive(Default)]
pub struct Runs {
    running: Vec<RunState>,
    /// Caught from the start of the first run to the end of the last, in whatever order Fibers end them.
    signals: Option<StopSignals>,
}

impl Runs {
    pub fn start(&mut self, owner: u64, catchable: &[libc::c_int]) -> FrameId {
        let (frame, stop_requests_before) = (engine::current_frame(), stop_requests());
        // A forked child that starts a worker of its own has inherited its parent's.
        self.signals.take_if(|signals| !signals.are_own());
        self.signals.get_or_insert_with(|| StopSignals::catch(catchable));
        self.running.push(RunState {
            frame,
            owner,
            stop_requests_before,
            is_stopping: false,
            is_handling_signals: false,
        });
        frame
    }

    pub fn end(&mut self, frame: FrameId) {
        self.running.retain(|run| run.frame != frame);
        self.signals.take_if(|_| self.running.is_empty());
    }

    pub fn get(&mut self, frame: FrameId) -> &mut RunState {
        self.running.iter_mut().rfind(|run| run.frame == frame).expect("a run lasts as long as its handle")
    }

    /// A handler means its own run. A signal handler, or code outside any run, means all of the object's.
    pub fn stop(&mut self, owner: u64) {
        let run_at = |frame| self.running.iter().find(|run| run.frame == frame && run.owner == owner);
        let own = engine::call_stack().find_map(run_at).filter(|run| !run.is_handling_signals).map(|run| run.frame);
        for run in self.running.iter_mut().filter(|run| run.owner == owner) {
            run.is_stopping |= own.is_none_or(|frame| frame == run.frame);
        }
    }
}

impl RunState {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping || stop_requests() != self.stop_requests_before
    }
}
