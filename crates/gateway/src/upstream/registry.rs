//! One [`Upstream`] for each user, password and vhost in use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_client::config::{Access, Config, Secret};
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::greeting::GreetingCheck;
use super::handle::Upstream;
use super::state::ConnectionStatus;
use crate::metrics::Metrics;
use crate::relay::TimeLimit;
use crate::settings::Settings;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(2);

struct Registered {
    upstream: Rc<Upstream>,
    last_used: Instant,
}

impl Registered {
    /// By a session, or by a login in progress.
    fn is_used(&self) -> bool {
        Rc::strong_count(&self.upstream) > 1
    }
}

pub struct Upstreams {
    template: Config,
    by_access: RefCell<HashMap<Access, Registered>>,
    limit: usize,
    linger: Duration,
    greeting: GreetingCheck,
    metrics: Rc<Metrics>,
}

impl Upstreams {
    pub fn new(template: Config, settings: &Settings, metrics: Rc<Metrics>) -> Self {
        Self {
            template,
            by_access: RefCell::default(),
            limit: settings.max_broker_connections,
            linger: settings.broker_linger,
            greeting: GreetingCheck::default(),
            metrics,
        }
    }

    /// Succeeds only if the broker has lately accepted these very credentials.
    pub async fn log_in(
        &self,
        user: String,
        password: Secret,
        vhost: String,
        limit: TimeLimit,
    ) -> Result<Rc<Upstream>> {
        check_short("the vhost", vhost.as_bytes())?;
        let access = Access { user, password, vhost, ..self.template.access.clone() }.checked()?;
        let upstream = self.find_or_add(&access)?;
        let verified = upstream.verify_login(limit).await.map(|()| upstream);
        let upstreams = &mut *self.by_access.borrow_mut();
        let is_refused = verified.as_ref().is_err_and(|error| error.kind == Kind::Authentication);
        if is_refused && upstreams.get(&access).is_some_and(|entry| !entry.is_used()) {
            upstreams.remove(&access);
        }
        verified
    }

    /// Succeeds if no connection is down or blocked, and the broker answers now.
    pub async fn check_health(&self) -> Result<()> {
        let (limit, mut open) = (TimeLimit { since: Instant::now(), length: HEALTH_TIMEOUT }, None);
        for entry in self.by_access.borrow().values() {
            match entry.upstream.status() {
                ConnectionStatus::Troubled(error) => return Err(error),
                ConnectionStatus::Open if open.is_none() => open = Some(entry.upstream.check(limit)),
                _ => {}
            }
        }
        match open {
            Some(check) => check.await,
            None => self.greeting.run(&self.template.access, limit.deadline()).await,
        }
    }

    pub fn sweep(&self, now: Instant) {
        self.by_access.borrow_mut().retain(|_, entry| {
            if entry.is_used() {
                entry.last_used = now;
            }
            entry.is_used() || (now <= entry.last_used + self.linger && !entry.upstream.has_ended())
        });
    }

    pub fn end_requests(&self, reason: &Error) {
        self.by_access.borrow().values().for_each(|entry| entry.upstream.end_requests(reason.clone()));
    }

    pub async fn close_all(&self) {
        let closing: Vec<_> = self
            .by_access
            .take()
            .into_values()
            .filter_map(|entry| Rc::into_inner(entry.upstream))
            .map(Upstream::close)
            .collect();
        let all_closed = async {
            for task in closing {
                task.await.ok();
            }
        };
        tokio::time::timeout(CLOSE_TIMEOUT, all_closed).await.ok();
    }

    fn find_or_add(&self, access: &Access) -> Result<Rc<Upstream>> {
        let upstreams = &mut *self.by_access.borrow_mut();
        if upstreams.len() >= self.limit && !upstreams.contains_key(access) {
            let unused = upstreams.extract_if(|_, entry| !entry.is_used()).next();
            unused.ok_or_else(|| {
                Error::unreachable(format!("the gateway has reached its --max-broker-connections of {}", self.limit))
            })?;
        }
        let entry = upstreams.entry(access.clone()).or_insert_with(|| {
            let config = Config { access: access.clone(), ..self.template.clone() };
            Registered { upstream: Upstream::start(config, self.metrics.clone()).into(), last_used: Instant::now() }
        });
        Ok(entry.upstream.clone())
    }
}
