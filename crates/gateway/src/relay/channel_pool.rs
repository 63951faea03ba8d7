//! The channels that publish, and which of them takes a batch's next messages.

use std::time::{Duration, Instant};

use vorpal_bunny_proto::amqp::{Accepted, Connection};
use vorpal_bunny_proto::outbox::{History, Parcel};

use super::channel_numbers::ChannelNumbers;
use super::pooled_channel::{BatchPosition, PooledChannel, Routes};

/// So many channels are opened as soon as they are of use. More are opened only while these make no progress.
const USUAL_CHANNELS: usize = 4;
const MAX_CHANNELS: usize = 256;
const GROWTH_INTERVAL: Duration = Duration::from_millis(20);
/// A channel that has carried this many routes shows that routing keys hardly repeat.
const MANY_ROUTES: usize = 64;
const LONG_WAIT: Duration = Duration::from_millis(500);
/// How long a channel beyond the usual ones stays open with nothing to do.
const IDLE_TIME: Duration = Duration::from_secs(10);

/// What a batch that has nothing in flight would send next.
pub struct NextTurn<'a> {
    pub parcel: &'a Parcel<BatchPosition>,
    pub routes: Routes,
    /// Whether the batch has more to send than fits one turn.
    pub is_long: bool,
    pub waiting_since: Instant,
}

#[derive(Default)]
pub struct ChannelPool {
    pub channels: Vec<PooledChannel>,
    first_grown: Option<Instant>,
    last_grown: Option<Instant>,
}

impl ChannelPool {
    /// Gives the index of the channel that takes this turn, which may be a new one. With none the batch waits.
    pub fn choose(
        &mut self,
        turn: NextTurn,
        accepted: &Accepted,
        (numbers, connection): (&mut ChannelNumbers, &Connection),
        now: Instant,
    ) -> Option<usize> {
        let is_alone = turn.parcel.travels_alone(accepted);
        // The first channel is kept for the few ordinary messages of a page. The others prefer a free channel.
        let is_apart = is_alone || turn.is_long || turn.parcel.history == History::Doubtful;
        let candidates = self.channels.iter().enumerate().skip(is_apart.into());
        let find = |is_fit: &dyn Fn(&PooledChannel) -> bool| {
            let takes = |one: &PooledChannel| one.window() > 0 && one.confirms.takes(turn.parcel, accepted);
            candidates.clone().find(|(_, one)| is_fit(one) && takes(one)).map(|(index, _)| index)
        };
        let is_company = |one: &PooledChannel| one.is_safe_for(turn.routes) || one.is_trying_only(turn.routes);
        let find_company = || find(&is_company);
        let is_frozen = |one: &PooledChannel| one.is_frozen(now);
        // Sent anywhere else, these would only freeze another channel.
        if self.channels.iter().any(|one| one.is_trying_only(turn.routes) && is_frozen(one)) {
            return find(&|one| one.is_safe_for(turn.routes));
        }
        let best = (!is_apart).then(find_company).flatten().or_else(|| find(&PooledChannel::is_free));
        if best.is_some() {
            return best;
        }
        // Sharing a channel with a different trial is a gamble. With routing keys that never repeat every batch is on
        // trial, and they have to share. They do so unless a queue is seen to be stuck.
        let must_share = self.channels.iter().any(|one| one.known_route_count() >= MANY_ROUTES)
            || self.first_grown.is_some_and(|first| now >= first.max(turn.waiting_since) + LONG_WAIT);
        let may_gamble = must_share && !is_alone && !self.channels.iter().any(is_frozen);
        let gamble = || find(&|one| one.has_trial() && !one.is_slow(now)).or_else(|| find(&|one| !one.has_trial()));
        let shared = find_company().or_else(|| may_gamble.then(gamble).flatten());
        // A channel that is moving soon has room again, but may never fall idle.
        let is_recent = |moment: Instant| now < moment + GROWTH_INTERVAL;
        let will_have_room = !is_alone
            && candidates.clone().any(|(_, one)| is_recent(one.last_heard) && (may_gamble || is_company(one)));
        let is_needed = shared.is_none() && !will_have_room && !self.last_grown.is_some_and(is_recent);
        let should_grow = self.channels.len() < USUAL_CHANNELS || (is_needed && self.channels.len() < MAX_CHANNELS);
        should_grow.then(|| self.grow(numbers, connection, now)).flatten().or(shared)
    }

    /// Gives the new channel's index. The channel is opened with its first message.
    pub fn grow(&mut self, numbers: &mut ChannelNumbers, connection: &Connection, now: Instant) -> Option<usize> {
        self.channels.push(PooledChannel::new(numbers.take(self.channels.len(), connection)?, now));
        (self.first_grown, self.last_grown) = (self.first_grown.or(Some(now)), Some(now));
        Some(self.channels.len() - 1)
    }

    /// Whether stuck queues have taken so many channels that only a new connection gives room.
    pub fn is_exhausted(&self, now: Instant) -> bool {
        self.channels.len() == MAX_CHANNELS
            && self.channels.iter().filter(|one| one.is_frozen(now)).count() > MAX_CHANNELS / 2
    }

    /// Asks about slow trials. Closes the channels that only unwanted messages keep backed up, which gives them their
    /// windows back, and those that a busy time has left behind.
    pub fn tick(&mut self, connection: &mut Connection, now: Instant) {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            if channel.is_slow(now) {
                channel.confirms.send_checkpoint(connection);
            }
            if channel.is_backed_up() || (index >= USUAL_CHANNELS && now > channel.last_heard + IDLE_TIME) {
                channel.confirms.close_if_idle(connection);
            }
        }
    }
}
