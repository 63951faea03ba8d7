//! Goes through a queue's dead letters.
//!
//! The letters that have been seen stay unsettled until the end, which is what lets the next one be seen. Only the
//! broker keeps them, so memory does not grow with their number.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::consume::{Delivery, Plan};
use vorpal_bunny_proto::retry::{Disposal, Fate, queues};
use vorpal_bunny_proto::{Error, Kind, Quoted, Result, topology};

use super::screen::Next;
use super::settler::Held;
use super::subscription::{Subscription, Usage};
use crate::config::Config;

/// How many copies are awaited together, and how many bytes of them.
const GROUP: usize = 200;
const GROUP_BYTES: usize = 8 << 20;

/// Starts a listing of the letters that are there now, and gives the first. None means that there are none.
pub fn list(config: &Config, queue: &[u8]) -> Result<Option<(Subscription, Delivery)>> {
    let first = start(config, queue, None)?;
    // Before RabbitMQ 4.3 each listing counts as a return, and a policy may have given the dead queue a delivery
    // limit. So every few listings all letters are replaced by fresh copies, in their order.
    match first {
        Some((mut worn, first)) if first.is_costly_to_release() => {
            move_all(&mut worn, first, Disposal::Renew(None))?;
            worn.pause()?;
            let mut again = start(config, queue, None)?;
            // The new listing's start has flushed the acks. Flushing at the close would move a letter out of turn.
            worn.settler.driver.close(worn.deadline());
            if let Some((listing, _)) = &mut again {
                listing.settler.notices.extend(worn.take_notices().into_iter().take(1));
            }
            Ok(again)
        }
        first => Ok(first),
    }
}

/// Fails if the connection is lost, since the listing would then start again from the first letter.
pub fn next(listing: &mut Subscription) -> Result<Option<Delivery>> {
    let deadline = listing.deadline();
    loop {
        let next = listing.next(Duration::MAX, true)?;
        if let Some(loss) = listing.first_loss() {
            return Err(loss.with_kind(Kind::Unreachable).context("the dead letters could not all be read"));
        }
        match next {
            Next::Delivery(letter) | Next::Overdue(letter) => return Ok(Some(letter)),
            Next::Nothing { is_certain: true } if listing.has_reached_limit() || listing.is_empty()? => {
                return Ok(None);
            }
            Next::Nothing { .. } if Instant::now() >= deadline => return Err(Error::timed_out()),
            Next::Nothing { .. } => {}
        }
    }
}

/// Moves letters back to their queue, and returns how many. Those that fail again meanwhile wait for the next replay.
pub fn replay(config: &Config, queue: &[u8], limit: Option<u64>) -> Result<u64> {
    let Some((mut listing, first)) = start(config, queue, limit)? else { return Ok(0) };
    move_all(&mut listing, first, Disposal::Replay)
}

/// For a letter whose listing has ended: finds it again, and disposes of it.
pub fn dispose_later(config: &Config, letter: &Delivery, disposal: Disposal) -> Result<Fate> {
    let queue = queues::owner_of_dead(&letter.queue).expect("a listing reads a dead queue");
    if let Some((mut listing, first)) = list(config, queue)? {
        let (wanted, mut candidate) = (listing.envelope(letter).fingerprint(), Some(first));
        while let Some(found) = candidate {
            if listing.envelope(&found).fingerprint() == wanted {
                return finish(&mut listing, &mut found.into(), disposal);
            }
            candidate = next(&mut listing)?;
        }
    }
    let message = format!("the letter is no longer in {}, or another listing holds it", Quoted(&letter.queue));
    Err(Error::new(Kind::Refused, message).with_code(404))
}

fn start(config: &Config, queue: &[u8], limit: Option<u64>) -> Result<Option<(Subscription, Delivery)>> {
    let inspection = topology::inspect_queue(queue)?;
    queues::dead(queue)?;
    if limit == Some(0) {
        return config.for_amqp().map(|_| None);
    }
    let plan =
        Plan { queues: Subscription::queue_plans(&[&queues::dead_name(queue)], false)?, limit, ..Plan::default() };
    match Subscription::open(config, plan, Usage::Listing) {
        Ok(mut listing) => Ok(next(&mut listing)?.map(|first| (listing, first))),
        // No dead queue means that nothing has failed yet, unless the name is wrong.
        Err(error) if error.is_not_found() => {
            let prober = Subscription::open(config, Plan::default(), Usage::OwnLoop)?;
            match prober.settler.driver.call(&inspection, prober.deadline()) {
                Err(error) if error.is_not_found() || error.kind.is_outage() => Err(error),
                _ => Ok(None),
            }
        }
        Err(error) => Err(error),
    }
}

fn move_all(listing: &mut Subscription, first: Delivery, disposal: Disposal) -> Result<u64> {
    let (mut moved, mut upcoming) = (0, Some(first));
    // A queue that refuses the first copy is offered no second one.
    let mut group_size = 1;
    while upcoming.is_some() {
        let (mut group, mut bytes) = (Vec::<Held>::new(), 0);
        while group.len() < group_size
            && bytes < GROUP_BYTES
            && let Some(letter) = upcoming.take()
        {
            bytes += letter.content.body.len();
            group.push(letter.into());
            upcoming = next(listing)?;
        }
        group.iter_mut().try_for_each(|letter| listing.settler.begin(letter, disposal))?;
        // Every answer is awaited, so that no letter whose copy has arrived is put back as well.
        let fates: Vec<_> = group.iter_mut().map(|letter| finish(listing, letter, disposal)).collect();
        moved += fates.into_iter().collect::<Result<Vec<_>>>()?.len() as u64;
        group_size = (group_size * 2).min(GROUP);
    }
    Ok(moved)
}

fn finish(listing: &mut Subscription, letter: &mut Held, disposal: Disposal) -> Result<Fate> {
    match listing.dispose(letter, disposal, listing.deadline())? {
        Some(Fate::TakenBack) => Err(Error::unreachable("the connection was lost").unconfirmed()),
        Some(fate) => Ok(fate),
        None => Err(Error::timed_out().unconfirmed()),
    }
}
