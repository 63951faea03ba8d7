//! What we tell the broker when logging in, and what its refusals mean.

use super::method::Method;
use crate::message::{Table, Value};
use crate::{Error, Kind, Printable, Quoted, Result};

/// Who logs in, and to which vhost. It is not `Debug`, since it holds the password.
pub struct Login {
    mechanism: &'static str,
    response: Vec<u8>,
    user: String,
    vhost: String,
    /// What the broker shows for the connection.
    pub connection_name: Option<String>,
}

impl Login {
    pub fn plain(user: &str, password: &str, vhost: &str) -> Self {
        let response = format!("\0{user}\0{password}").into();
        Self { mechanism: "PLAIN", response, user: user.into(), vhost: vhost.into(), connection_name: None }
    }

    /// Logs in as the subject of the client certificate.
    pub fn external(vhost: &str) -> Self {
        Self { mechanism: "EXTERNAL", response: Vec::new(), ..Self::plain("", "", vhost) }
    }

    fn client_properties(&self) -> Table {
        let wanted = [
            "publisher_confirms",
            "basic.nack",
            "consumer_cancel_notify",
            "connection.blocked",
            "authentication_failure_close",
        ];
        let mut client = Table::from([
            ("product", Value::text("VorpalBunny")),
            ("version", Value::text(crate::VERSION)),
            ("capabilities", Value::Table(wanted.map(|name| (name, Value::Bool(true))).into())),
        ]);
        if let Some(name) = &self.connection_name {
            client.set("connection_name", Value::text(name));
        }
        client
    }

    pub(super) fn start_ok(&self, offered: &[u8]) -> Result<Method> {
        if !offered.split(|byte| *byte == b' ').any(|name| name == self.mechanism.as_bytes()) {
            let message =
                format!("the broker does not offer auth_mechanism {}, only {}", self.mechanism, Quoted(offered));
            return Err(Error::new(Kind::Authentication, message));
        }
        Ok(Method::ConnectionStartOk {
            client: self.client_properties(),
            mechanism: self.mechanism.into(),
            response: self.response.clone(),
            locale: "en_US".into(),
        })
    }

    pub(super) fn open(&self) -> Method {
        Method::ConnectionOpen { vhost: self.vhost.clone().into(), capabilities: Vec::new(), insist: false }
    }

    pub(super) fn refusal(&self, code: u16, reason: &[u8]) -> Error {
        let error = Error::from_broker(Kind::Authentication, code, reason);
        let (user, vhost) = (Quoted(self.user.as_bytes()), Quoted(self.vhost.as_bytes()));
        match code {
            403 if self.mechanism == "EXTERNAL" => error.context("the broker has no user for this client certificate"),
            403 if self.response.last().is_some_and(u8::is_ascii_whitespace) => error.context(format_args!(
                "the broker refused user {user}, whose password ends in a newline or a space: trim() it, or use password_file"
            )),
            403 if self.user == "guest" => error.context(
                "the broker refused user 'guest': check the password, and from another machine use a user of your own, \
                 since guest may log in from localhost only",
            ),
            403 => error.context(format_args!("the broker refused user {user}: check the name and the password")),
            // A connection limit has the same code, and passes.
            530 if !error.message.contains("limit (") => error
                .context(format_args!("check that vhost {vhost} exists and that user {user} has permissions on it")),
            _ => Error::unreachable(Printable(reason).to_string()),
        }
    }
}

/// Recognises the first bytes of a server that speaks something else.
pub fn wrong_protocol(first_bytes: &[u8]) -> Option<Error> {
    let advice = match first_bytes {
        [b'H', b'T', b'T', b'P', ..] => {
            "this port speaks HTTP: if it is the management port, AMQP is usually on 5672, and a gateway takes an http:// URL"
        }
        [0x15, 0x03, ..] => "this port speaks TLS: use amqps://",
        [b'A', b'M', b'Q', b'P', ..] => "the server does not speak AMQP 0-9-1",
        _ => return None,
    };
    Some(Error::unreachable(advice))
}
