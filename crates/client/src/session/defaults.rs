//! What a message gets where its publisher is silent.

use std::time::SystemTime;

use vorpal_bunny_proto::message::Properties;

const PERSISTENT: u8 = 2;

/// Message ids count up from a random 128-bit start, so a forked process needs a new one of these.
pub struct Defaults {
    next_id: [u8; 32],
}

impl Default for Defaults {
    fn default() -> Self {
        Self { next_id: crate::random::random_token().as_bytes().try_into().expect("a token has 32 digits") }
    }
}

impl Defaults {
    pub fn fill<'a>(&'a mut self, properties: &mut Properties<'a>) {
        properties.delivery_mode.get_or_insert(PERSISTENT);
        (properties.timestamp)
            .get_or_insert_with(|| SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()));
        properties.message_id.get_or_insert_with(|| self.count().into());
    }

    fn count(&mut self) -> &[u8] {
        for digit in self.next_id.iter_mut().rev() {
            *digit = match *digit {
                b'9' => b'a',
                b'f' => b'0',
                other => other + 1,
            };
            if *digit != b'0' {
                break;
            }
        }
        &self.next_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_ids_do_not_repeat() {
        let mut defaults = Defaults::default();
        let next_id = |_| {
            let mut properties = Properties::default();
            defaults.fill(&mut properties);
            properties.message_id.unwrap().into_owned()
        };
        assert_eq!((0..5000).map(next_id).collect::<std::collections::HashSet<_>>().len(), 5000);
    }
}
