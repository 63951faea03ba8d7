//! The headers by which a copy remembers its original and its failures.

pub const PREFIX: &[u8] = b"x-vorpal-";

pub const ATTEMPTS: &str = "x-vorpal-attempts";
pub const EXCEPTION: &str = "x-vorpal-exception";
pub const ERROR: &str = "x-vorpal-error";
pub const LOCATION: &str = "x-vorpal-location";
pub const HOST: &str = "x-vorpal-host";
/// Milliseconds since 1970.
pub const FAILED_AT: &str = "x-vorpal-failed-at";
pub const ABOUT_FAILURE: [&str; 6] = [ATTEMPTS, EXCEPTION, ERROR, LOCATION, HOST, FAILED_AT];

pub const EXCHANGE: &str = "x-vorpal-exchange";
pub const ROUTING_KEY: &str = "x-vorpal-routing-key";
pub const EXPIRATION: &str = "x-vorpal-expiration";
pub const USER_ID: &str = "x-vorpal-user-id";
/// Holds a waiting message's priority. In its usual place, it would let the message hold up others that are due.
pub const PRIORITY: &str = "x-vorpal-priority";
/// Holds a waiting message's own death headers. The broker would overwrite them on the way back, or
/// see a cycle in them and drop the message.
pub const DEATH: &str = "x-vorpal-death";
/// Headers that would make the broker fan a copy out, and where they go instead.
pub const ROUTING: [(&str, &str); 2] = [("CC", "x-vorpal-cc"), ("BCC", "x-vorpal-bcc")];
