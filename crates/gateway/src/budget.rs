//! Shares out `--max-bytes-in-flight`.

use prometheus_client::metrics::gauge::Gauge;

use crate::metrics::GaugeShare;

/// Smaller requests are limited by the number of clients alone, so large ones cannot crowd them out.
pub const SMALL_REQUEST: usize = 8192;
const BULKY_REQUEST: usize = 1 << 20;

/// One request's part of the bytes in flight, which it gives back when this is dropped.
pub struct HeldBytes {
    of_all: GaugeShare,
    /// None for a small request.
    of_login: Option<GaugeShare>,
}

impl HeldBytes {
    pub fn new(all: &Gauge, login: Option<&Gauge>) -> Self {
        Self { of_all: GaugeShare::new(all, 0), of_login: login.map(|login| GaugeShare::new(login, 0)) }
    }

    pub fn amount(&self) -> usize {
        self.of_all.amount()
    }

    pub fn grow_to(&mut self, size: usize) {
        let more = size.saturating_sub(self.amount());
        self.of_all.grow(more);
        self.of_login.iter_mut().for_each(|share| share.grow(more));
    }

    /// Whether the request may take `size` bytes in all. The more its login holds already, the more it has to leave
    /// free, so that one login's backlog never takes all. Bulky requests have to leave twice as much, so that a
    /// backlog of them does not shut out the same login's ordinary messages either.
    pub fn has_room_for(&self, size: usize, limit: usize) -> bool {
        let backlog = self.of_login.as_ref().map_or(0, |share| share.total() - self.amount());
        let left_free = backlog / if size < BULKY_REQUEST { 4 } else { 2 };
        size <= SMALL_REQUEST || self.of_all.total() - self.amount() + size + left_free <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn each_backlog_leaves_room_for_the_next_login_and_a_single_request_may_take_all() {
        let (all, limit) = (Gauge::default(), 256 * MIB);
        assert!(HeldBytes::new(&all, Some(&Gauge::default())).has_room_for(limit, limit));
        let fill = |login: Gauge| -> Vec<_> {
            let admitted = || {
                let mut held = Some(HeldBytes::new(&all, Some(&login))).filter(|held| held.has_room_for(MIB, limit))?;
                held.grow_to(MIB);
                Some(held)
            };
            std::iter::from_fn(admitted).collect()
        };
        let backlogs = [(); 3].map(|()| fill(Gauge::default()));
        assert_eq!(backlogs.each_ref().map(Vec::len), [171, 57, 19]);
        drop(backlogs);
        assert_eq!(all.get(), 0);
    }
}
