//! The command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use vorpal_bunny_client::config::{Arguments, Config, Route};
use vorpal_bunny_client::net::check_tls_files;

/// Serves RabbitMQ's JSON-RPC channel protocol over one AMQP connection for each login.
#[derive(clap::Parser)]
#[command(name = "vorpal-bunny-gateway", version)]
pub struct Settings {
    /// The address to serve HTTP on, unless systemd passes a socket
    #[arg(long, env = "VORPAL_BUNNY_LISTEN", default_value = "127.0.0.1:15670", value_name = "IP:PORT", value_parser = trimmed::<SocketAddr>)]
    pub listen: SocketAddr,

    /// A further address that serves only /healthz, /livez and /metrics
    #[arg(long, env = "VORPAL_BUNNY_METRICS_LISTEN", value_name = "IP:PORT", value_parser = trimmed::<SocketAddr>)]
    pub metrics_listen: Option<SocketAddr>,

    /// The broker: amqp:// or amqps://, hosts with commas, TLS options in the query, no credentials
    #[arg(
        long,
        env = "VORPAL_BUNNY_BROKER",
        default_value = "amqp://127.0.0.1:5672",
        value_name = "URL",
        hide_env_values = true
    )]
    broker: String,

    /// The most sessions at a time
    #[arg(long, env = "VORPAL_BUNNY_MAX_SESSIONS", default_value = "50000", value_name = "COUNT", value_parser = limit)]
    pub max_sessions: usize,

    /// The most HTTP connections at a time
    #[arg(long, env = "VORPAL_BUNNY_MAX_CLIENTS", default_value = "10000", value_name = "COUNT", value_parser = limit)]
    pub max_clients: usize,

    /// The most logins at a time: each user, password and vhost has one broker connection
    #[arg(long, env = "VORPAL_BUNNY_MAX_BROKER_CONNECTIONS", default_value = "128", value_name = "COUNT", value_parser = limit)]
    pub max_broker_connections: usize,

    /// The largest request
    #[arg(long, env = "VORPAL_BUNNY_MAX_REQUEST_BYTES", default_value = "135266304", value_name = "BYTES", value_parser = limit)]
    max_request_bytes: usize,

    /// The most bytes of large requests held at a time
    #[arg(long, env = "VORPAL_BUNNY_MAX_BYTES_IN_FLIGHT", default_value = "268435456", value_name = "BYTES", value_parser = limit)]
    pub max_bytes_in_flight: usize,

    /// How long a client may take to send a request
    #[arg(long, env = "VORPAL_BUNNY_REQUEST_TIMEOUT", default_value = "10", value_name = "SECONDS", value_parser = seconds)]
    pub request_timeout: Duration,

    /// How long a broker connection stays once no session uses it
    #[arg(long, env = "VORPAL_BUNNY_BROKER_LINGER", default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    pub broker_linger: Duration,
}

impl Settings {
    /// Exits on a mistake. An empty variable counts as unset.
    pub fn read() -> Self {
        let is_blank = |name| std::env::var(name).is_ok_and(|value| value.trim().is_empty());
        let mut command = Self::command().mut_args(|flag| {
            if flag.get_env().map(OsString::from).is_some_and(is_blank) { flag.env(None) } else { flag }
        });
        let matches = command.try_get_matches_from_mut(std::env::args_os());
        matches.and_then(|matches| Self::from_arg_matches(&matches)).unwrap_or_else(|error| {
            // clap quotes what it cannot place, which may hold a password.
            if error.use_stderr() && error.to_string().contains('@') {
                command.error(error.kind(), "a URL is out of place: give --broker and its URL as two arguments").exit()
            }
            error.exit()
        })
    }

    /// Parsed here, since clap's errors would quote a password.
    pub fn broker(&self) -> Result<Config, String> {
        let arguments = Arguments { host: &self.broker, user: "", password: "", ..Arguments::default() };
        let mut config = Config::new(arguments).map_err(|error| format!("--broker: {error}"))?;
        let access = &config.access;
        if matches!(access.route, Route::JsonRpc { .. }) {
            return Err("--broker must start with amqp:// or amqps://".into());
        }
        // With EXTERNAL the broker would never see a client's password, and so accept any.
        if !access.user.is_empty()
            || !access.password.0.is_empty()
            || access.password_file.is_some()
            || access.vhost != "/"
            || access.tls.as_ref().is_some_and(|tls| tls.external)
        {
            return Err(
                "--broker takes no user, password, vhost or auth_mechanism: each client logs in as itself".into()
            );
        }
        check_tls_files(access).map_err(|error| format!("--broker: {error}"))?;
        // A service with PrivateUsers cannot see who owns the broker's port, and its operator has chosen the broker.
        config.access.is_port_guessed = false;
        config.connection_name.get_or_insert("vorpal-bunny-gateway".into());
        Ok(config.on_route(Route::Amqp, None))
    }

    pub fn max_request_bytes(&self) -> usize {
        self.max_request_bytes.min(self.max_bytes_in_flight)
    }
}

/// Values from an environment file may end in spaces or a carriage return.
fn trimmed<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error: T::Err| error.to_string())
}

fn limit(text: &str) -> Result<usize, String> {
    Some(trimmed(text)?).filter(|limit| *limit > 0).ok_or_else(|| "it must be 1 or more".into())
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = Some(trimmed::<f64>(text)?).filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| "it must be from 0 to 86400".into())
}
