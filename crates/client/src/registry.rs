//! A process's sessions. The lock is held only to take one out and to put it back.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use vorpal_bunny_proto::Error;

use crate::config::{Config, Token};
use crate::net::CLOSE_TIMEOUT;
use crate::session::{Drain, Session, Status};

pub const MAX_SESSIONS: usize = 64;

struct Entry {
    session: Session,
    number: u64,
    /// Its password, where that is an OAuth token.
    token: Option<Token>,
    /// The thread whose request has deferred messages on it. No other may use or evict it.
    holder: Option<ThreadId>,
}

#[derive(Default)]
struct Shelf {
    process: u32,
    created: u64,
    /// The least recently used first. Boxed, as each call moves one out and back.
    #[expect(clippy::vec_box)]
    entries: Vec<Box<Entry>>,
    /// One for each session, also while it is taken out.
    drains: Vec<Drain>,
}

#[derive(Default)]
pub struct Registry(Mutex<Shelf>);

impl Registry {
    /// Runs `work` on the session for `config`, which is created if need be.
    pub fn with<T>(&self, config: &Arc<Config>, work: impl FnOnce(&mut Session) -> T) -> T {
        let mut entry = self.take(config);
        if !Arc::ptr_eq(&entry.session.config, config) {
            entry.session.config = config.clone();
        }
        let outcome = work(&mut entry.session);
        self.put_back(entry);
        outcome
    }

    /// In the order in which the sessions were created.
    pub fn statuses(&self) -> Vec<Status> {
        let mut checks: Vec<_> =
            self.shelf().entries.iter().map(|entry| (entry.number, entry.session.status())).collect();
        checks.sort_by_key(|(number, _)| *number);
        checks.into_iter().map(|(_, check)| check()).collect()
    }

    /// For a process that is about to end, from any thread. See [`Drain::all`].
    pub fn drain(&self, deadline: Instant, cause: &Error) {
        let drains = self.shelf().drains.clone();
        Drain::all(&drains, deadline, cause);
    }

    pub fn close_all(&self) {
        let entries = std::mem::take(&mut self.shelf().entries);
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        entries.into_iter().for_each(|mut entry| entry.session.close(deadline));
    }

    /// A forked child finds it empty. Dropping its parent's sessions writes nothing.
    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        let process = crate::process::id();
        let mut shelf = self.0.lock();
        if shelf.process != process {
            *shelf = Shelf { process, ..Shelf::default() };
        }
        shelf
    }

    fn take(&self, config: &Arc<Config>) -> Box<Entry> {
        let me = Some(thread::current().id());
        let mut shelf = self.shelf();
        let held_by = |holder| {
            shelf.entries.iter().rposition(|entry| {
                let own = &entry.session.config;
                entry.holder == holder && (Arc::ptr_eq(own, config) || own.access == config.access)
            })
        };
        if let Some(position) = held_by(me).or_else(|| held_by(None)) {
            return shelf.entries.remove(position);
        }
        shelf.created += 1;
        let (number, session) = (shelf.created, Session::new(config.clone()));
        shelf.drains.retain(Drain::is_live);
        shelf.drains.push(session.drain());
        drop(shelf);
        let token = Token::of(&config.access);
        token.iter().for_each(|token| self.disconnect_predecessors(token));
        Box::new(Entry { session, number, token, holder: None })
    }

    /// Their sessions stay, so that code that still uses an older token beside `token` only reconnects once.
    fn disconnect_predecessors(&self, token: &Token) {
        let is_replaced =
            |entry: &Entry| entry.holder.is_none() && entry.token.as_ref().is_some_and(|old| token.replaces(old));
        let mut replaced: Vec<_> =
            self.shelf().entries.extract_if(.., |entry| is_replaced(entry) && entry.session.has_link()).collect();
        replaced.iter_mut().for_each(|entry| entry.session.close(Instant::now() + CLOSE_TIMEOUT));
        self.shelf().entries.extend(replaced);
    }

    fn put_back(&self, mut entry: Box<Entry>) {
        entry.holder = entry.session.is_in_use().then(|| thread::current().id());
        let mut shelf = self.0.lock();
        shelf.entries.push(entry);
        let excess = shelf.entries.len().saturating_sub(MAX_SESSIONS);
        let mut evicted: Vec<_> = shelf.entries.extract_if(.., |entry| entry.holder.is_none()).take(excess).collect();
        evicted.extend(
            shelf
                .entries
                .extract_if(.., |entry| entry.token.as_ref().is_some_and(Token::has_expired) && entry.holder.is_none()),
        );
        drop(shelf);
        evicted.into_iter().for_each(|mut entry| entry.session.close(Instant::now() + CLOSE_TIMEOUT));
    }
}
