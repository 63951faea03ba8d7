//! Opens the link that an address means, and finds out what a host alone means.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vorpal_bunny_proto::{Error, Kind, Result};

use super::amqp::AmqpLink;
use super::gateway::GatewayLink;
use super::interface::Link;
use super::plugin::PluginLink;
use crate::config::{AMQP_PORT, Config, GATEWAY_PORT, Host, RPC_PREFIX, Route};
use crate::http::{SPEAKS_AMQP, Service};
use crate::net::{Endpoint, Rotation, reading_environment, time_left};

const PLUGIN_PORT: u16 = 55672;
/// For each of the two ports, so that filtered ones cost under 100 ms together.
const PROBE_CONNECT: Duration = Duration::from_millis(45);
const PROBE_ANSWER: Duration = Duration::from_millis(500);

/// What an address that leaves the route open has turned out to mean: a route, and for a host alone its port.
type Choice = (Route, Option<u16>);

/// The choice that has worked for each such address. It outlives its sessions.
static CHOSEN: Mutex<BTreeMap<(Vec<Host>, bool), Choice>> = Mutex::new(BTreeMap::new());

/// `config` with the route that it has turned out to mean, or else with the one that will be tried.
pub fn resolved(config: &Config) -> Cow<'_, Config> {
    match chosen(config) {
        Some((route, port)) => Cow::Owned(config.on_route(route, port)),
        None if config.access.route == Route::Either => Cow::Owned(config.on_route(json_rpc(), None)),
        None => Cow::Borrowed(config),
    }
}

pub fn open(config: &Config, rotation: &mut Rotation, deadline: Instant) -> Result<Box<dyn Link>> {
    let config =
        &*chosen(config).map_or(Cow::Borrowed(config), |(route, port)| Cow::Owned(config.on_route(route, port)));
    rotation.dial(&config.access, deadline, |endpoint, deadline| {
        let (link, choice) = match &config.access.route {
            Route::Amqp => return open_amqp(&endpoint, config, deadline),
            Route::JsonRpc { prefix } => {
                return open_session(Service::connect(endpoint, prefix, deadline)?, config, deadline);
            }
            Route::Either => open_either(endpoint, config, deadline)?,
            Route::Discover => discover(&endpoint, config, deadline)?,
        };
        with_chosen(|chosen| chosen.insert(address_of(config), choice));
        Ok(link)
    })
}

fn chosen(config: &Config) -> Option<Choice> {
    let is_open = matches!(config.access.route, Route::Discover | Route::Either);
    is_open.then(|| with_chosen(|chosen| chosen.get(&address_of(config)).cloned())).flatten()
}

/// A background sender opens links too, and a child that was forked while it held the lock could never take it.
fn with_chosen<T>(work: impl FnOnce(&mut BTreeMap<(Vec<Host>, bool), Choice>) -> T) -> T {
    let _turn = reading_environment();
    work(&mut CHOSEN.lock())
}

fn address_of(config: &Config) -> (Vec<Host>, bool) {
    (config.access.hosts.clone(), config.access.is_port_guessed)
}

fn json_rpc() -> Route {
    Route::JsonRpc { prefix: RPC_PREFIX.into() }
}

fn open_either(endpoint: Endpoint, config: &Config, deadline: Instant) -> Result<(Box<dyn Link>, Choice)> {
    match open_session(Service::connect(endpoint.clone(), RPC_PREFIX, deadline)?, config, deadline) {
        Err(error) if error.message.starts_with(SPEAKS_AMQP) => {
            Ok((open_amqp(&endpoint, config, deadline)?, (Route::Amqp, None)))
        }
        opened => Ok((opened?, (json_rpc(), None))),
    }
}

/// On this machine a gateway is there to be used. On another, AMQP comes first: we cannot see who owns its ports, and
/// a broker that is running holds its own.
fn discover(endpoint: &Endpoint, config: &Config, deadline: Instant) -> Result<(Box<dyn Link>, Choice)> {
    let amqp = |deadline| open_amqp(endpoint, config, deadline).map(|link| (link, (Route::Amqp, Some(AMQP_PORT))));
    let first_failure = match endpoint.is_on_this_machine() {
        true => None,
        false => match amqp(Instant::now() + time_left(deadline) / 2) {
            Err(error) if matches!(error.kind, Kind::Unreachable | Kind::TimedOut) => Some(error),
            answer => return answer,
        },
    };
    let probed = [PLUGIN_PORT, GATEWAY_PORT].map(|port| endpoint.on_port(port));
    for candidate in &probed {
        if let Some(service) = probe(candidate, deadline) {
            return Ok((open_session(service, config, deadline)?, (json_rpc(), Some(candidate.host.port))));
        }
    }
    match first_failure {
        Some(error) if error.kind == Kind::Unreachable => Err(error),
        _ => amqp(deadline).map_err(|error| with_objections(error, &probed)),
    }
}

fn with_objections(mut error: Error, probed: &[Endpoint]) -> Error {
    for objection in probed.iter().filter_map(Endpoint::objection) {
        error.message = format!("{error}; {objection}");
    }
    error
}

fn probe(endpoint: &Endpoint, deadline: Instant) -> Option<Service> {
    if endpoint.objection().is_some() {
        return None;
    }
    let within = |limit: Duration| Instant::now() + limit.min(time_left(deadline) / 4);
    let mut service = Service::connect(endpoint.clone(), RPC_PREFIX, within(PROBE_CONNECT)).ok()?;
    service.identifies_itself(within(PROBE_ANSWER)).then_some(service)
}

fn open_amqp(endpoint: &Endpoint, config: &Config, deadline: Instant) -> Result<Box<dyn Link>> {
    Ok(Box::new(AmqpLink::open(endpoint, config, deadline)?))
}

fn open_session(mut service: Service, config: &Config, deadline: Instant) -> Result<Box<dyn Link>> {
    Ok(match service.open(config, deadline)? {
        Some(announcement) => Box::new(GatewayLink::new(service, &announcement)),
        None => Box::new(PluginLink::new(service, config, deadline)?),
    })
}
