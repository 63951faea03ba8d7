//! Shares out a connection's channel numbers among the kinds of job.

use vorpal_bunny_proto::amqp::Connection;

/// A broker may allow few channels. This many are kept back, so that each kind of job can have its first.
const KEPT_BACK: u16 = 4;

/// A number stays with the kind that took it until the connection ends, even while its channel is closed.
#[derive(Default)]
pub struct ChannelNumbers {
    last: u16,
}

impl ChannelNumbers {
    /// Whether there is one for a kind of job that has `already` so many.
    pub fn has_more(&self, already: usize, connection: &Connection) -> bool {
        connection.channel_max() - self.last > if already == 0 { 0 } else { KEPT_BACK }
    }

    pub fn take(&mut self, already: usize, connection: &Connection) -> Option<u16> {
        self.has_more(already, connection).then(|| {
            self.last += 1;
            self.last
        })
    }
}
