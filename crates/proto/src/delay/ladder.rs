//! The exchanges, queues and bindings that a delayed message needs.

use super::rungs::Rung;
use crate::amqp::Method;
use crate::message::{Message, Table, Value};
use crate::topology::{self, Binding, DURABLE, Lifetime};
use crate::{Error, Result};

/// Names the message's exit queue.
pub(super) const EXIT_HEADER: &str = "x-vorpal-delay-exit";
/// The milliseconds of the highest rung that it waits in.
pub(super) const FIRST_HEADER: &str = "x-vorpal-delay-first";

const MAX_PREFIX: usize = 64;
/// How much of a destination's name goes into its exit's.
const MAX_DESTINATION: usize = 100;
/// RabbitMQ 4.0 to 4.2 put a higher priority ahead in a quorum queue, where it would keep the others from expiring.
const HIGHEST_NORMAL_PRIORITY: u8 = 4;
const WHILE_BOUND: Lifetime = Lifetime { durable: true, auto_delete: true };

/// Begins every name of one ladder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix(std::borrow::Cow<'static, str>);

impl Default for Prefix {
    fn default() -> Self {
        Self("vorpal.delay".into())
    }
}

impl Prefix {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_end_matches('.');
        if !(1..=MAX_PREFIX).contains(&text.len())
            || !text.bytes().all(|byte| byte.is_ascii_graphic())
            || format!("{text}.").starts_with("amq.")
        {
            return Err(Error::invalid(format!(
                "delay_prefix must be 1 to {MAX_PREFIX} ASCII characters with no space, and not start with amq."
            )));
        }
        Ok(Self(text.to_owned().into()))
    }
}

/// Where a message goes once it is due.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
}

impl<'a> Destination<'a> {
    pub fn of(published: &'a Message) -> Self {
        Self { exchange: published.exchange(), routing_key: published.routing_key() }
    }

    pub fn inspection(self) -> Result<Method> {
        match self.exchange {
            b"" => topology::inspect_queue(self.routing_key),
            exchange => topology::inspect_exchange(exchange),
        }
    }
}

/// The names under one prefix, for one class of priority.
#[derive(Debug)]
pub(super) struct Ladder(pub String);

impl Ladder {
    pub fn new(prefix: &Prefix, priority: Option<u8>) -> Self {
        let class = if priority > Some(HIGHEST_NORMAL_PRIORITY) { ".high" } else { "" };
        Self(format!("{}{class}", prefix.0))
    }

    pub fn entrance(&self) -> String {
        format!("{}.in", self.0)
    }

    /// An exit stalls on messages that it cannot route, so an exchange's routing keys are spread over exits. There
    /// are at most 256, and keys that differ only in an id share one.
    pub fn exit(&self, Destination { exchange, routing_key }: Destination) -> String {
        if exchange.is_empty() {
            return format!("{}.queue.{}", self.0, shortened(routing_key));
        }
        let words = routing_key.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
        let without_ids = words.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit));
        let group = fnv1a(without_ids.flat_map(|word| word.iter().chain(b"."))).to_be_bytes();
        format!("{}.exchange.{}.{:02x}", self.0, shortened(exchange), group.into_iter().fold(0, |all, byte| all ^ byte))
    }

    pub fn declare_due(&self) -> Result<Method> {
        exchange(&self.due(), DURABLE, None)
    }

    fn due(&self) -> String {
        format!("{}.due", self.0)
    }

    fn rung(&self, rung: Rung) -> String {
        format!("{}.{}ms", self.0, rung.milliseconds())
    }

    fn up(&self, rung: Rung) -> String {
        format!("{}.up.{}ms", self.0, rung.milliseconds())
    }

    /// In this order, no message can enter the rung before it is whole, and the last method succeeds only if it is.
    /// The exchange goes with its queue, as messages would otherwise skip the rung and come early.
    pub fn declare_rung(&self, rung: Rung) -> [Result<Method>; 5] {
        let (name, up) = (self.rung(rung), self.up(rung));
        let below = rung.below().map_or_else(|| self.due(), |below| self.rung(below));
        [
            // The broker rounds a message's arrival down to a millisecond.
            queue(&name, rung.milliseconds() + 1, below.as_bytes()),
            exchange(&name, WHILE_BOUND, Some(&below)),
            bind(Binding::BindQueue, name.as_bytes(), &name, having(&rung_header(rung), Value::Bool(true))),
            exchange(&up, WHILE_BOUND, Some(&self.up(rung.above()))),
            bind(Binding::BindExchange, name.as_bytes(), &up, having(FIRST_HEADER, Value::Int(rung.milliseconds()))),
        ]
    }

    pub fn declare_exit(&self, destination: Destination) -> [Result<Method>; 8] {
        let exit = self.exit(destination);
        let guard = |of: &str| format!("{}.{of}-guard{}", self.0, &exit[self.0.len()..]);
        let (destination_guard, exit_guard, entrance) = (guard("destination"), guard("exit"), self.entrance());
        let (binding, target) = match destination.exchange {
            b"" => (Binding::BindQueue, destination.routing_key),
            exchange => (Binding::BindExchange, exchange),
        };
        // A guard's one binding matches nothing, so every message goes on to its alternate exchange.
        let never = || Table::from([("x-match", Value::text("any"))]);
        [
            queue(&exit, 0, destination.exchange),
            bind(Binding::BindQueue, exit.as_bytes(), &self.due(), having(EXIT_HEADER, Value::text(&exit))),
            exchange(&exit_guard, WHILE_BOUND, Some(&self.up(Rung::LOWEST))),
            bind(Binding::BindQueue, exit.as_bytes(), &exit_guard, never()),
            exchange(&destination_guard, WHILE_BOUND, Some(&exit_guard)),
            bind(binding, target, &destination_guard, never()),
            exchange(&entrance, DURABLE, None),
            bind(
                Binding::BindExchange,
                destination_guard.as_bytes(),
                &entrance,
                having(EXIT_HEADER, Value::text(&exit)),
            ),
        ]
    }
}

/// Whether `queue` is that exit, or a rung of its ladder.
pub(super) fn is_on_the_way_to(exit: &[u8], queue: &[u8]) -> bool {
    let is_rung = || {
        let (ladder, time) = queue.split_at(queue.iter().rposition(|byte| *byte == b'.')? + 1);
        let rest =
            exit.strip_prefix(ladder).filter(|rest| rest.starts_with(b"queue.") || rest.starts_with(b"exchange."));
        rest.and(time.strip_suffix(b"ms")).map(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    queue == exit || is_rung() == Some(true)
}

/// Is on each message that waits in the rung.
pub(super) fn rung_header(rung: Rung) -> String {
    format!("x-vorpal-delay-{}ms", rung.milliseconds())
}

fn exchange(name: &str, lifetime: Lifetime, otherwise: Option<&str>) -> Result<Method> {
    let arguments = otherwise.map(|next| Table::from([("alternate-exchange", Value::text(next))]));
    topology::declare_exchange(name.as_bytes(), b"headers", lifetime, arguments.unwrap_or_default())
}

fn queue(name: &str, ttl_ms: i64, next_exchange: &[u8]) -> Result<Method> {
    let arguments = Table::from([
        ("x-message-ttl", Value::Int(ttl_ms)),
        ("x-dead-letter-exchange", Value::text(next_exchange)),
        ("x-dead-letter-strategy", Value::text("at-least-once")),
        // With any other, the broker falls back to dead-lettering at most once.
        ("x-overflow", Value::text("reject-publish")),
    ]);
    topology::declare_queue(name.as_bytes(), Some(b"quorum"), DURABLE, arguments)
}

fn bind(binding: Binding, target: &[u8], source: &str, arguments: Table) -> Result<Method> {
    binding.method(target, source.as_bytes(), b"", arguments)
}

fn having(header: &str, value: Value) -> Table {
    Table::from([("x-match", Value::text("all-with-x")), (header, value)])
}

fn shortened(name: &[u8]) -> String {
    let text = String::from_utf8_lossy(name);
    match text.len() {
        ..=MAX_DESTINATION => text.into(),
        _ => format!("{}~{:016x}", &text[..text.floor_char_boundary(MAX_DESTINATION)], fnv1a(name.iter())),
    }
}

/// A hash that is the same in every release.
fn fnv1a<'a>(bytes: impl Iterator<Item = &'a u8>) -> u64 {
    bytes.fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01B3))
}
