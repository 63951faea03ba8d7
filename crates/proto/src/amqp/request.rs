//! What makes a message a request, and what comes back.

use std::time::Duration;

use super::connection::Content;
use crate::message::{DIRECT_REPLY_TO, Message, Properties};
use crate::{Error, Result};

const TRANSIENT: u8 = 1;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
/// A request that has waited longer than this to be sent gets a new expiration.
const EXPIRATION_SLACK_MS: u64 = 50;

#[derive(Debug, Default, PartialEq)]
pub struct ReplyMessage {
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub content: Content,
}

pub fn request_timeout(seconds: f64) -> Result<Duration> {
    match seconds {
        0.001..=MAX_TIMEOUT_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => {
            Err(Error::invalid(format!("$timeout must be from 0.001 to {MAX_TIMEOUT_SECONDS} seconds, not {seconds}")))
        }
    }
}

/// Asks for a direct reply, and makes the request expire when its caller stops waiting, if not before.
pub fn prepare_request(properties: &mut Properties, timeout: Duration) -> Result<()> {
    if properties.reply_to.as_deref().is_some_and(|given| given != DIRECT_REPLY_TO) {
        return Err(Error::invalid(
            "request() sets the property reply_to itself: to have the reply sent elsewhere, use publish()",
        ));
    }
    properties.reply_to = Some(DIRECT_REPLY_TO.into());
    // The reply's address does not outlive the broker, so there is no point in writing the request to disk.
    properties.delivery_mode.get_or_insert(TRANSIENT);
    expire_within(properties, timeout, 0);
    Ok(())
}

/// A copy of `request` that expires in `time_left`, if it would otherwise outlast that.
pub(super) fn hastened(request: &Message, time_left: Duration) -> Option<Message> {
    let mut properties = request.properties();
    expire_within(&mut properties, time_left, EXPIRATION_SLACK_MS).then_some(())?;
    Message::new(request.exchange(), request.routing_key(), request.is_mandatory(), &mut properties, request.body())
        .ok()
}

/// Returns whether it changed anything. An expiration that is no number is left for the message's own check.
fn expire_within(properties: &mut Properties, time: Duration, slack_ms: u64) -> bool {
    let milliseconds = time.as_micros().div_ceil(1000) as u64;
    let is_later = |given: &[u8]| {
        str::from_utf8(given)
            .ok()
            .and_then(|text| text.parse::<u64>().ok())
            .is_some_and(|given| given > milliseconds + slack_ms)
    };
    let must_change = properties.expiration.as_deref().is_none_or(is_later);
    if must_change {
        properties.expiration = Some(milliseconds.to_string().into_bytes().into());
    }
    must_change
}
