//! Gives prefetched messages back to their queues. A close would do that too, but counts as a return for each.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::consume::{Availability, Delivery, Settlement};
use vorpal_bunny_proto::retry::Disposal;
use vorpal_bunny_proto::{Error, Result, topology};

use super::driver::{Driver, State};
use super::settler::Settler;

/// How long a queue that has consumers is given to count the letters that a listing has released.
const RETURN_PATIENCE: Duration = Duration::from_secs(1);

/// Stops receiving, and releases all that has not been handed out.
pub fn give_back(settler: &mut Settler, deadline: Instant) -> Result<()> {
    let mut state = settler.driver.state()?;
    state.receiver.pause();
    state.on_connection(|receiver, connection| receiver.give_back(connection));
    drop(state);
    await_quiet(&settler.driver, deadline)?;
    replace_waiting(settler, Delivery::is_costly_to_release, deadline)
}

/// Puts a fresh copy at the end of the queue for each prefetched message that `chosen` picks.
pub fn replace_waiting(settler: &mut Settler, chosen: fn(&Delivery) -> bool, deadline: Instant) -> Result<()> {
    loop {
        let waiting = settler.driver.state()?.receiver.take_waiting(chosen, Instant::now());
        let Some(delivery) = waiting else { return Ok(()) };
        settler.dispose(&mut delivery.into(), Disposal::Renew(None), deadline)?;
    }
}

/// Makes sure that the queues have had every settlement, at the price of fetching and releasing one message of each.
pub fn flush_settlements(settler: &mut Settler, deadline: Instant) -> Result<()> {
    let queues = settler.driver.state()?.receiver.unflushed_queues();
    for queue in queues {
        if let Some(delivery) = settler.driver.fetch(&queue, deadline)? {
            settler.dispose(&mut delivery.into(), Disposal::Settle(Settlement::Release), deadline)?;
        }
    }
    Ok(())
}

/// A quorum queue with a delivery limit puts what comes back at its end. So the order is kept only if all letters come back.
pub fn hold_rest_of_listing(driver: &Driver) -> Result<()> {
    let take = |state: &mut State| match state
        .on_connection(|receiver, connection| receiver.next(connection, true, Instant::now()))
    {
        Some(Ok(_)) => Some(true),
        Some(Err(Availability::Dry)) | None => Some(false),
        Some(Err(_)) => None,
    };
    if driver.state()?.receiver.holds_consumed() {
        while driver.until(driver.deadline(), take)? == Some(true) {}
    }
    Ok(())
}

/// Releases all that a listing holds. It returns once the letters are back, so that the next listing finds them all.
pub fn restore_listed(settler: &mut Settler, queue: &[u8], deadline: Instant) -> Result<()> {
    settler.driver.state()?.on_connection(|receiver, connection| receiver.cancel_all(connection));
    await_quiet(&settler.driver, deadline)?;
    flush_settlements(settler, deadline)?;
    let driver = &settler.driver;
    let released = driver.state()?.on_connection(|receiver, connection| receiver.release_all(connection)).unwrap_or(0);
    await_quiet(driver, deadline)?;
    let inspection = topology::inspect_queue(queue)?;
    // With another consumer on the queue, the number may never be reached. But a quorum queue may also count our
    // cancelled ones, until their letters are back.
    let patience_ends = Instant::now() + RETURN_PATIENCE;
    let is_short = |reply| match reply {
        Method::QueueDeclareOk { messages, consumers, .. } => {
            (messages as usize) < released && (consumers == 0 || Instant::now() < patience_ends)
        }
        _ => false,
    };
    while released > 0 && is_short(driver.call(&inspection, deadline)?) {}
    Ok(())
}

fn await_quiet(driver: &Driver, deadline: Instant) -> Result<()> {
    driver.until(deadline, |state| state.receiver.is_quiet().then_some(()))?.ok_or_else(Error::timed_out)
}
