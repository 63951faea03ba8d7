//! A constructor's arguments, and the names of the options among them.

/// What the caller gave, as given.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub host: &'a str,
    pub port: Option<i64>,
    pub user: &'a str,
    pub password: &'a str,
    pub vhost: &'a str,
    pub session_timeout: i64,
    pub call_timeout: f64,
    pub options: &'a [(String, String)],
}

impl Default for Arguments<'_> {
    fn default() -> Self {
        Self {
            host: "localhost",
            port: None,
            user: "guest",
            password: "guest",
            vhost: "/",
            session_timeout: 300,
            call_timeout: 3.0,
            options: &[],
        }
    }
}

pub const OPTION_NAMES: [&str; 10] = [
    "connection_name",
    "heartbeat",
    "cacertfile",
    "certfile",
    "keyfile",
    "server_name_indication",
    "auth_mechanism",
    "vhost",
    "session_timeout",
    "call_timeout",
];

pub fn is_option(name: &str) -> bool {
    OPTION_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name))
}
