//! What all requests share.

use std::rc::Rc;

use crate::metrics::Metrics;
use crate::sessions::RpcSessions;
use crate::settings::Settings;
use crate::upstream::Upstreams;
use crate::work::Workload;

pub struct Gateway {
    pub settings: Settings,
    pub metrics: Rc<Metrics>,
    pub upstreams: Upstreams,
    pub sessions: RpcSessions,
    pub workload: Workload,
}
