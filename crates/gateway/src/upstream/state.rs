//! What a connection's task and its handle both see.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use vorpal_bunny_client::config::Config;
use vorpal_bunny_proto::Error;

use crate::metrics::Metrics;

pub const CANNOT_REACH: &str = "the gateway cannot reach the broker";

pub struct UpstreamState {
    pub config: Arc<Config>,
    pub metrics: Rc<Metrics>,
    pub accepted_at: Cell<Option<Instant>>,
    pub trouble: RefCell<Option<Error>>,
}
