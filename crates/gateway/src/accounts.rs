//! One [`Broker`] for each user, password and vhost in use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use vorpal_bunny_client::config::{Access, Config, Secret};
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Error, Kind, Result};

use crate::broker::Broker;
use crate::metrics::Metrics;
use crate::settings::Settings;

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

struct Account {
    broker: Rc<Broker>,
    last_used: Instant,
}

impl Account {
    /// By a session, or by a login in progress.
    fn is_used(&self) -> bool {
        Rc::strong_count(&self.broker) > 1
    }
}

pub struct Accounts {
    template: Config,
    by_access: RefCell<HashMap<Access, Account>>,
    limit: usize,
    linger: Duration,
    metrics: Rc<Metrics>,
}

impl Accounts {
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
    pub async fn log_in(&self, user: String, password: Secret, vhost: String, deadline: Instant) -> Result<Rc<Broker>> {
        check_short("the vhost", vhost.as_bytes())?;
        let access = Access { user, password, vhost, ..self.template.access.clone() }.checked()?;
        let broker = self.find_or_add(&access)?;
        let verified = broker.verify_login(deadline).await.map(|()| broker);
        let accounts = &mut *self.by_access.borrow_mut();
        let is_refused = verified.as_ref().is_err_and(|error| error.kind == Kind::Authentication);
        if is_refused && accounts.get(&access).is_some_and(|account| !account.is_used()) {
            accounts.remove(&access);
        }
        verified
    }

    /// Why one of the connections is down or blocked, if any is.
    pub fn trouble(&self) -> Option<Error> {
        self.by_access.borrow().values().find_map(|account| account.broker.trouble())
    }

    pub fn sweep(&self, now: Instant) {
        self.by_access.borrow_mut().retain(|_, account| {
            if account.is_used() {
                account.last_used = now;
            }
            now <= account.last_used + self.linger
        });
    }

    pub async fn close_all(&self) {
        let closing: Vec<_> = self
            .by_access
            .take()
            .into_values()
            .filter_map(|account| Rc::into_inner(account.broker))
            .map(Broker::close)
            .collect();
        let all_closed = async {
            for task in closing {
                task.await.ok();
            }
        };
        tokio::time::timeout(CLOSE_TIMEOUT, all_closed).await.ok();
    }

    fn find_or_add(&self, access: &Access) -> Result<Rc<Broker>> {
        let accounts = &mut *self.by_access.borrow_mut();
        if accounts.len() >= self.limit && !accounts.contains_key(access) {
            let unused = accounts.extract_if(|_, account| !account.is_used()).next();
            unused.ok_or_else(|| {
                Error::unreachable(format!("the gateway has reached its --max-broker-connections of {}", self.limit))
            })?;
        }
        let account = accounts.entry(access.clone()).or_insert_with(|| {
            let config = Config { access: access.clone(), ..self.template.clone() };
            Account { broker: Broker::start(config, self.metrics.clone()).into(), last_used: Instant::now() }
        });
        Ok(account.broker.clone())
    }
}
