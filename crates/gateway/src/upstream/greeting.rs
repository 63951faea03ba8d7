//! Finds out whether a broker is there, for a gateway that has no login to try.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use vorpal_bunny_client::config::Access;
use vorpal_bunny_client::net::{Endpoint, Rotation};
use vorpal_bunny_proto::amqp::{Connection, Login};
use vorpal_bunny_proto::{Kind, Result};

use super::dial::on_a_thread;
use super::state::CANNOT_REACH;

/// However often the gateway is probed, the broker is asked only once in this time.
const VALIDITY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct GreetingCheck {
    latest: Mutex<Option<(Instant, Result<()>)>>,
}

impl GreetingCheck {
    pub async fn run(&self, access: &Access, deadline: Instant) -> Result<()> {
        let mut latest = self.latest.lock().await;
        if let Some((_, outcome)) = latest.as_ref().filter(|(at, _)| at.elapsed() < VALIDITY) {
            return outcome.clone();
        }
        let access = access.clone();
        let outcome = on_a_thread(move || Rotation::default().dial(&access, deadline, hear_greeting)).await;
        latest.insert((Instant::now(), outcome.map_err(|error| error.context(CANNOT_REACH)))).1.clone()
    }
}

fn hear_greeting(endpoint: Endpoint, deadline: Instant) -> Result<()> {
    let mut stream = endpoint.connect(deadline)?;
    let mut connection = Connection::new(Login::plain("", "", "/"), 0, Instant::now());
    connection.transmit(|parts| stream.write(parts));
    // Once it has been greeted, the connection has a login to send. That is never written.
    while !connection.has_output() {
        stream.await_answer(false, deadline)?;
        connection.receive(Instant::now(), |buffer| stream.read(buffer))?;
        connection.next_event().map_err(|error| error.with_kind(Kind::Unreachable))?;
    }
    Ok(())
}
