//! What `/metrics` shows. No label holds anything that a client chose.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

pub struct Metrics {
    registry: Registry,
    pub sessions: Gauge,
    pub clients: Gauge,
    pub bytes_in_flight: Gauge,
    pub broker_connections: Gauge,
    pub broker_blocked: Gauge,
    pub broker_connects: Counter,
    pub confirmed: Counter,
    pub failed: Counter,
    pub errors: Family<[(&'static str, u16); 1], Counter>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("vorpal_bunny_gateway");
        Self {
            sessions: add(&mut registry, "sessions", "Open sessions"),
            clients: add(&mut registry, "clients", "Open HTTP connections"),
            bytes_in_flight: add(&mut registry, "bytes_in_flight", "Bytes of requests that are being read or relayed"),
            broker_connections: add(&mut registry, "broker_connections", "Open broker connections"),
            broker_blocked: add(&mut registry, "broker_blocked", "Upstream connections that an alarm blocks"),
            broker_connects: add(&mut registry, "broker_connects", "Upstream connections made"),
            confirmed: add(&mut registry, "messages_confirmed", "Messages that the broker confirmed"),
            failed: add(&mut registry, "messages_failed", "Messages that were refused, not sent or not confirmed"),
            errors: add(&mut registry, "errors", "JSON-RPC error replies, by code"),
            registry,
        }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

/// A part of a gauge's value, which is taken off again when this is dropped.
pub struct GaugeShare {
    gauge: Gauge,
    amount: i64,
}

impl GaugeShare {
    pub fn new(gauge: &Gauge, amount: usize) -> Self {
        let mut share = Self { gauge: gauge.clone(), amount: 0 };
        share.grow(amount);
        share
    }

    pub fn grow(&mut self, amount: usize) {
        self.gauge.inc_by(amount as i64);
        self.amount += amount as i64;
    }

    pub fn amount(&self) -> usize {
        self.amount as usize
    }

    /// The gauge's whole value.
    pub fn total(&self) -> usize {
        self.gauge.get() as usize
    }
}

impl Drop for GaugeShare {
    fn drop(&mut self) {
        self.gauge.dec_by(self.amount);
    }
}
