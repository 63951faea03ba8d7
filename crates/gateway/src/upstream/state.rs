//! What a connection's task and its handle both see.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use vorpal_bunny_client::config::{Config, Token};
use vorpal_bunny_proto::Error;

use crate::metrics::Metrics;

pub const CANNOT_REACH: &str = "the gateway cannot reach the broker";

pub struct UpstreamState {
    pub config: Arc<Config>,
    pub metrics: Rc<Metrics>,
    /// When the broker last accepted the password.
    pub accepted_at: Cell<Option<Instant>>,
    /// The password, if it is a token that says when it runs out.
    pub token: RefCell<Option<Token>>,
    pub status: RefCell<ConnectionStatus>,
    /// The features that a broker may lack, and that the current connection's broker has been seen to have.
    pub known_features: RefCell<HashSet<OptionalFeature>>,
}

#[derive(Clone, Default, PartialEq)]
pub enum ConnectionStatus {
    #[default]
    Connecting,
    Open,
    /// The broker is down or blocked.
    Troubled(Error),
    /// The broker has turned the login away.
    Refused,
}

/// Something that a broker may refuse by closing the whole connection.
#[derive(PartialEq, Eq, Hash)]
pub enum OptionalFeature {
    TransientQueues,
    ExchangeType(Vec<u8>),
}

impl UpstreamState {
    pub fn new(config: Config, metrics: Rc<Metrics>) -> Self {
        Self {
            token: Token::of(&config.access).into(),
            config: config.into(),
            metrics,
            accepted_at: None.into(),
            status: RefCell::default(),
            known_features: RefCell::default(),
        }
    }

    pub fn has_expired(&self) -> bool {
        self.token.borrow().as_ref().is_some_and(Token::has_expired)
    }
}
