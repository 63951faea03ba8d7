//! Puts a configuration together from an address and the arguments beside it.

use std::time::Duration;

use vorpal_bunny_proto::amqp::Login;
use vorpal_bunny_proto::delay::Prefix;
use vorpal_bunny_proto::wire::check_short;
use vorpal_bunny_proto::{Error, Result};

use super::access::{Access, Route, Secret};
use super::address::{self, Address};
use super::arguments::Arguments;
use super::options::Options;

#[derive(Clone, Debug)]
pub struct Config {
    pub access: Access,
    pub session_timeout: u32,
    pub call_timeout: Duration,
    pub heartbeat: u16,
    pub connection_name: Option<String>,
    pub delay_prefix: Prefix,
}

impl Config {
    pub fn new(arguments: Arguments) -> Result<Self> {
        let port = arguments.port.map(address::check_port).transpose()?;
        let address = Address::parse(arguments.host, port)?;
        let options = Options::gather(&arguments, &address)?;
        let tls = options.tls(&address)?;
        check_short("the vhost", options.vhost.as_bytes())?;
        let password = match options.password_file {
            Some(_) => String::new(),
            None => address.password.unwrap_or_else(|| arguments.password.into()),
        };
        let access = Access {
            is_port_guessed: address.route == Route::Discover,
            route: address.route,
            hosts: address.hosts,
            vhost: options.vhost,
            user: address.user.unwrap_or_else(|| arguments.user.into()),
            password: Secret(password),
            password_file: options.password_file,
            tls,
            connection_timeout: options.connection_timeout,
        };
        Ok(Self {
            access: access.checked()?,
            session_timeout: options.session_timeout,
            call_timeout: options.call_timeout,
            heartbeat: options.heartbeat,
            connection_name: options.connection_name,
            delay_prefix: options.delay_prefix,
        })
    }

    pub fn login(&self, password: &Secret) -> Login {
        let access = &self.access;
        let mut login = match access.tls.as_ref().is_some_and(|tls| tls.external) {
            true => Login::external(&access.vhost),
            false => Login::plain(&access.user, &password.0, &access.vhost),
        };
        login.connection_name = self.connection_name.clone();
        login
    }

    /// This configuration as a subscription needs it.
    pub fn for_amqp(&self) -> Result<Self> {
        if matches!(self.access.route, Route::JsonRpc { .. }) {
            return Err(Error::invalid(format!(
                "consuming needs AMQP, and {} is a JSON-RPC address: give the broker's amqp:// URL",
                self.access.url()
            )));
        }
        Ok(self.on_route(Route::Amqp, None))
    }

    pub fn on_route(&self, route: Route, port: Option<u16>) -> Self {
        let mut config = self.clone();
        config.access.route = route;
        config.access.hosts.iter_mut().for_each(|host| host.port = port.unwrap_or(host.port));
        config
    }
}
