//! Opens the link that an address means, and finds out what a host alone means.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vorpal_bunny_proto::Result;

use super::amqp::AmqpLink;
use super::gateway::GatewayLink;
use super::interface::Link;
use super::plugin::PluginLink;
use crate::config::{AMQP_PORT, Config, GATEWAY_PORT, Host, RPC_PREFIX, Route};
use crate::http::Service;
use crate::net::{Rotation, time_left};

const PLUGIN_PORT: u16 = 55672;
/// For each of the two ports, so that filtered ones cost under 100 ms together.
const PROBE_CONNECT: Duration = Duration::from_millis(45);
const PROBE_ANSWER: Duration = Duration::from_millis(500);

/// The port that has worked for each list of bare hosts. It outlives their sessions.
static DISCOVERED: Mutex<BTreeMap<Vec<Host>, u16>> = Mutex::new(BTreeMap::new());

/// `config` with the route that a host alone has turned out to mean, once that is known.
pub fn resolved(config: &Config) -> Cow<'_, Config> {
    let port = (config.access.route == Route::Discover).then(|| DISCOVERED.lock().get(&config.access.hosts).copied());
    port.flatten().map_or(Cow::Borrowed(config), |port| Cow::Owned(on_port(config, port)))
}

pub fn open(config: &Config, rotation: &mut Rotation, deadline: Instant) -> Result<Box<dyn Link>> {
    let config = &*resolved(config);
    match &config.access.route {
        Route::Amqp => Ok(Box::new(AmqpLink::open(config, rotation, deadline)?)),
        Route::JsonRpc { prefix } => rotation.dial(&config.access, deadline, |endpoint, deadline| {
            let stream = endpoint.connect(deadline)?;
            open_session(Service::new(endpoint, stream, prefix)?, config, deadline)
        }),
        Route::Discover => {
            let found = [PLUGIN_PORT, GATEWAY_PORT]
                .into_iter()
                .find_map(|port| Some((port, probe(config, port, rotation, deadline)?)));
            let (port, link) = match found {
                Some((port, service)) => (port, open_session(service, config, deadline)?),
                None => (AMQP_PORT, open(&on_port(config, AMQP_PORT), rotation, deadline)?),
            };
            DISCOVERED.lock().insert(config.access.hosts.clone(), port);
            Ok(link)
        }
    }
}

fn on_port(config: &Config, port: u16) -> Config {
    let route = if port == AMQP_PORT { Route::Amqp } else { Route::JsonRpc { prefix: RPC_PREFIX.into() } };
    config.on_route(route, Some(port))
}

fn probe(config: &Config, port: u16, rotation: &mut Rotation, deadline: Instant) -> Option<Service> {
    let within = |limit: Duration| Instant::now() + limit.min(time_left(deadline) / 4);
    // The clock starts once a name has been looked up, since the other routes need that too.
    let mut connect_by = None;
    let found = rotation.dial(&on_port(config, port).access, within(Duration::MAX), |endpoint, _| {
        let stream = endpoint.connect(*connect_by.get_or_insert_with(|| within(PROBE_CONNECT)))?;
        let mut service = Service::new(endpoint, stream, RPC_PREFIX)?;
        Ok(service.identifies_itself(within(PROBE_ANSWER)).then_some(service))
    });
    found.ok().flatten()
}

fn open_session(mut service: Service, config: &Config, deadline: Instant) -> Result<Box<dyn Link>> {
    Ok(match service.open(config, deadline)? {
        Some(announcement) => Box::new(GatewayLink::new(service, &announcement)),
        None => Box::new(PluginLink::new(service, config, deadline)?),
    })
}
