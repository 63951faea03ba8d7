//! What an OAuth token that was given as the password says about itself.
//!
//! Its signature is the broker's business. The claims only decide when an idle connection is no longer worth keeping.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;

use super::access::{Access, Secret};

/// The claims that say whose a token is and what it allows. Its successor has the same.
const GRANT_CLAIMS: [&str; 7] = ["iss", "sub", "aud", "azp", "client_id", "scope", "scp"];

pub struct Token {
    expires: SystemTime,
    grant: [Value; 7],
    /// The rest of the login.
    access: Access,
}

impl Token {
    /// None where the password is no JWT, or one that never expires.
    pub fn of(access: &Access) -> Option<Self> {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(access.password.0.split('.').nth(1)?).ok()?;
        let claims: Value = serde_json::from_slice(&payload).ok()?;
        Some(Self {
            expires: SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?)?,
            grant: GRANT_CLAIMS.map(|name| claims[name].clone()),
            access: Access { password: Secret(String::new()), ..access.clone() },
        })
    }

    pub fn has_expired(&self) -> bool {
        self.expires <= SystemTime::now()
    }

    pub fn replaces(&self, other: &Self) -> bool {
        self.expires >= other.expires && self.grant == other.grant && self.access == other.access
    }
}
