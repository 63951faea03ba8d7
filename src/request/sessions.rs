//! The one thing here that outlives a request.

use once_cell::sync::Lazy;
use vorpal_bunny_client::registry::Registry;

pub static SESSIONS: Lazy<Registry> = Lazy::new(Registry::default);
