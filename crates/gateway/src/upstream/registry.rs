//! One [`Upstream`] for each user, password and vhost in use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_client::config::{Access, Config, Secret};
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::handle::Upstream;
use crate::metrics::Metrics;
use crate::settings::Settings;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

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
    metrics: Rc<Metrics>,
}

impl Upstreams {
    pub fn new(template: Config, settings: &Settings, metrics: Rc<Metrics>) -> Self {
        Self {
            template,
            by_access: RefCell::default(),
            limit: settings.max_broker_connections,
            linger: settings.broker_linger,
            metrics,
        }
    }

    /// Succeeds only if the broker has lately accepted these very credentials.
    pub async fn log_in(
        &self,
        user: String,
        password: Secret,
        vhost: String,
        deadline: Instant,
    ) -> Result<Rc<Upstream>> {
        check_short("the vhost", vhost.as_bytes())?;
        let access = Access { user, password, vhost, ..self.template.access.clone() }.checked()?;
        let broker = self.find_or_add(&access)?;
        let verified = broker.verify_login(deadline).await.map(|()| broker);
        let upstreams = &mut *self.by_access.borrow_mut();
        let is_refused = verified.as_ref().is_err_and(|error| error.kind == Kind::Authentication);
        if is_refused && upstreams.get(&access).is_some_and(|entry| !entry.is_used()) {
            upstreams.remove(&access);
        }
        verified
    }

    /// Why one of the connections is down or blocked, if any is.
    pub fn trouble(&self) -> Option<Error> {
        self.by_access.borrow().values().find_map(|entry| entry.upstream.trouble())
    }

    pub fn sweep(&self, now: Instant) {
        self.by_access.borrow_mut().retain(|_, entry| {
            if entry.is_used() {
                entry.last_used = now;
            }
            now <= entry.last_used + self.linger
        });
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
