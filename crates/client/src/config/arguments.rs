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

pub const OPTION_NAMES: [&str; 15] = [
    "vhost",
    "call_timeout",
    "session_timeout",
    "connection_timeout",
    "connection_name",
    "heartbeat",
    "password_file",
    "delay_prefix",
    "cacertfile",
    "certfile",
    "keyfile",
    "key_passphrase",
    "server_name_indication",
    "verify",
    "auth_mechanism",
];

/// What Symfony's and ext-amqp's addresses call three of them.
const ALIASES: [(&str, &str); 3] = [("cacert", "cacertfile"), ("cert", "certfile"), ("key", "keyfile")];

/// The option that `given` means.
pub fn option_name(given: &str) -> Option<&'static str> {
    let mut names = OPTION_NAMES.into_iter().map(|name| (name, name)).chain(ALIASES);
    names.find(|(spelling, _)| spelling.eq_ignore_ascii_case(given.trim())).map(|(_, name)| name)
}
