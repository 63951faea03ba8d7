//! The relay against a scripted broker, on a clock that the tests move.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::oneshot::Receiver;
use vorpal_bunny_proto::amqp::{Connection, Content, Event, Login, Method};
use vorpal_bunny_proto::jsonrpc::additions::ReportedFailure;
use vorpal_bunny_proto::message::{Message, Properties};
use vorpal_bunny_proto::{Error, Kind, Result, topology};

use super::job::{Caller, Job, TimeLimit};
use super::switchboard::Relay;
use crate::budget::HeldBytes;
use crate::metrics::Metrics;

const PATIENT: u64 = 30_000;

type Failures = Receiver<Vec<ReportedFailure>>;

/// A broker that answers at once, except that it never confirms a message for the queue "stuck" and never answers a call.
/// A channel that publishes to a queue whose name begins with "frozen" answers nothing from then on.
struct Scene {
    relay: Relay,
    metrics: Rc<Metrics>,
    connection: Connection,
    now: Instant,
    /// The routing key of every message that was written, with its channel.
    published: Vec<(u16, String)>,
    calls: Vec<(u16, Method)>,
    last_tags: [u64; 64],
    frozen: Vec<u16>,
}

impl Scene {
    /// One message has been confirmed, so the default exchange is known to be accepted.
    fn new() -> Self {
        let (metrics, now) = (Rc::new(Metrics::new()), Instant::now());
        let mut scene = Self::around(Relay::new(metrics.clone()), metrics, now);
        scene.publish("healthy", 1, PATIENT);
        scene.pass(10);
        scene.published.clear();
        scene
    }

    fn around(relay: Relay, metrics: Rc<Metrics>, now: Instant) -> Self {
        let mut connection = Connection::new(Login::plain("", "", "/"), 0, now);
        connection.transmit(|parts| parts.iter().map(|part| part.len()).sum());
        Self {
            relay,
            metrics,
            connection,
            now,
            published: Vec::new(),
            calls: Vec::new(),
            last_tags: [0; 64],
            frozen: Vec::new(),
        }
    }

    fn reconnected(mut self, error: Error) -> Self {
        self.relay.connection_ended(&error, self.now);
        Self::around(self.relay, self.metrics, self.now)
    }

    fn caller<T>(&self, milliseconds: u64) -> (Caller<T>, Receiver<T>) {
        Caller::new(TimeLimit { since: self.now, length: Duration::from_millis(milliseconds) })
    }

    fn publish(&mut self, queue: &str, count: usize, milliseconds: u64) -> Failures {
        let message = Message::new(b"", queue.as_bytes(), true, &mut Properties::default(), b"x").unwrap();
        let (caller, failures) = self.caller(milliseconds);
        self.relay.accept(Job::Publish(
            vec![message; count],
            HeldBytes::new(&self.metrics.bytes_in_flight, None),
            caller,
        ));
        failures
    }

    fn call(&mut self, method: Result<Method>) -> Receiver<Result<Option<Method>>> {
        let (caller, answer) = self.caller(PATIENT);
        self.relay.accept(Job::Call(method.unwrap(), caller));
        answer
    }

    /// Lets that much time pass, in the task's ticks. Returns whether the relay asked for a new connection.
    fn pass(&mut self, milliseconds: u64) -> bool {
        (0..milliseconds / 10).any(|_| {
            while self.relay.send(&mut self.connection, self.now) || self.connection.has_output() {
                self.hear_output();
            }
            self.now += Duration::from_millis(10);
            self.relay.tick(&mut self.connection, self.now)
        })
    }

    fn hear_output(&mut self) {
        let mut bytes = Vec::new();
        self.connection.transmit(|parts| std::io::Write::write_vectored(&mut bytes, parts).unwrap());
        let mut rest = &bytes[..];
        while let [kind, _, channel, _, _, high, low, after @ ..] = rest {
            let payload;
            (payload, rest) = after.split_at(usize::from(*high) << 8 | usize::from(*low));
            rest = &rest[1..];
            let (channel, tag) = (u16::from(*channel), &mut self.last_tags[usize::from(*channel)]);
            let method = match Method::decode(payload).filter(|_| *kind == 1) {
                Some(Method::Publish { routing_key, .. }) => {
                    *tag += 1;
                    self.frozen.extend(routing_key.starts_with(b"frozen").then_some(channel));
                    self.published.push((channel, String::from_utf8(routing_key.clone()).unwrap()));
                    (routing_key != b"stuck").then_some(Method::Ack { tag: *tag, multiple: false })
                }
                Some(Method::ChannelOpen { .. }) => {
                    *tag = 0;
                    None
                }
                Some(Method::ConfirmSelect { nowait }) => (!nowait).then_some(Method::ConfirmSelectOk {}),
                Some(Method::ChannelClose { .. }) => Some(Method::ChannelCloseOk {}),
                call => {
                    self.calls.extend(call.map(|call| (channel, call)));
                    None
                }
            };
            if let Some(method) = method.filter(|_| !self.frozen.contains(&channel)) {
                self.say(channel, method);
            }
        }
    }

    fn say(&mut self, channel: u16, method: Method) {
        let heartbeat = [8, 0, 0, 0, 0, 0, 0, 0xCE];
        self.connection.receive(self.now, |buffer| Ok(std::io::Read::read(&mut &heartbeat[..], buffer)?)).unwrap();
        self.connection.next_event().unwrap();
        self.relay.handle(Event { channel, method, content: Content::default() }, self.now);
    }

    fn count(&self, queue: &str) -> usize {
        self.published.iter().filter(|(_, key)| key == queue).count()
    }
}

/// The kind of each failure and whether the message was sent, or none while there is no answer.
fn outcome(failures: &mut Failures) -> Option<Vec<(Kind, bool)>> {
    failures.try_recv().ok().map(|failures| failures.iter().map(|one| (one.error.kind, one.sent)).collect())
}

#[test]
fn a_deadline_fails_its_own_batch_alone_and_says_what_was_sent() {
    let mut scene = Scene::new();
    let (mut hasty, mut patient) = (scene.publish("stuck", 1, 200), scene.publish("stuck", 1, PATIENT));
    assert!(!scene.pass(190));
    assert_eq!(outcome(&mut hasty), None);
    assert!(!scene.pass(10));
    assert_eq!(outcome(&mut hasty), Some(vec![(Kind::TimedOut, true)]));
    assert_eq!(outcome(&mut patient), None);

    scene.say(scene.published[1].0, Method::Ack { tag: 2, multiple: true });
    assert_eq!(outcome(&mut patient), Some(vec![]));
    assert_eq!((scene.metrics.confirmed.get(), scene.metrics.failed.get()), (2, 1));
}

#[test]
fn only_a_real_wait_in_silence_asks_for_a_new_connection() {
    for (milliseconds, is_replaced) in [(100, false), (1000, true)] {
        let mut scene = Scene::new();
        scene.publish("frozen", 1, milliseconds);
        assert_eq!(scene.pass(2000), is_replaced);
    }
}

#[test]
fn no_channel_is_sent_more_for_a_stuck_queue_than_the_broker_would_read() {
    let mut scene = Scene::new();
    let _stuck: Vec<_> = [2500, 2500, 2500, 2500]
        .into_iter()
        .chain([1; 600])
        .map(|count| scene.publish("stuck", count, PATIENT))
        .collect();
    let (mut single, mut long) = (scene.publish("healthy", 1, PATIENT), scene.publish("healthy", 2500, PATIENT));

    assert!(!scene.pass(300));

    assert_eq!((outcome(&mut single), outcome(&mut long)), (Some(vec![]), Some(vec![])));
    for channel in 0..64 {
        let sent = scene.published.iter().filter(|(used, _)| *used == channel);
        assert!(sent.skip_while(|(_, key)| key != "stuck").count() <= 200);
    }
}

#[test]
fn a_queue_that_freezes_each_channel_it_meets_traps_no_other_message() {
    for routing_keys in [1, 40] {
        let mut scene = Scene::new();
        for round in 0..40 {
            scene.publish(&format!("frozen {}", round % routing_keys), 1, PATIENT);
            let mut healthy = scene.publish("healthy", 1, PATIENT);
            assert!(!scene.pass(200));
            assert_eq!(outcome(&mut healthy), Some(vec![]), "round {round}");
        }
        assert_eq!(scene.frozen.len(), routing_keys);
    }
}

#[test]
fn callers_that_arrive_together_are_not_trapped_with_one_whose_queue_freezes_its_channel() {
    let mut scene = Scene::new();
    let mut healthy = Vec::new();
    for number in 0..5 {
        healthy.push(scene.publish(&format!("healthy {number}"), 1, PATIENT));
        scene.publish(&format!("frozen {number}"), 100, PATIENT);
    }
    scene.pass(200);
    assert!(healthy.iter_mut().all(|failures| outcome(failures) == Some(vec![])));
}

#[test]
fn routing_keys_that_never_repeat_share_the_usual_channels() {
    let mut scene = Scene::new();
    let mut all: Vec<_> = (0..500).map(|number| scene.publish(&format!("key {number}"), 1, PATIENT)).collect();
    scene.pass(10);
    assert!(all.iter_mut().all(|failures| outcome(failures) == Some(vec![])));
    assert!(scene.published.iter().all(|(channel, _)| *channel <= 4));
}

#[test]
fn a_channel_that_only_expired_messages_fill_is_renewed() {
    let mut scene = Scene::new();
    for _ in 0..100 {
        let _stuck: Vec<_> = (0..200).map(|_| scene.publish("stuck", 1, 50)).collect();
        scene.pass(60);
    }
    assert_eq!(scene.count("stuck"), 20_000);
    assert!(scene.published.iter().all(|(channel, _)| *channel <= 2));
}

#[test]
fn nothing_is_written_behind_a_batch_that_overfilled_its_channel_and_the_others_move_to_a_new_connection() {
    let mut scene = Scene::new();
    let mut stuck = scene.publish("stuck", 2500, PATIENT);
    assert!(!scene.pass(1000));
    assert_eq!(scene.count("stuck"), 2500);

    let mut healthy = scene.publish("healthy", 1, PATIENT);
    assert!(!scene.pass(500));
    assert!(scene.pass(30));
    assert_eq!(scene.count("healthy"), 0);

    let mut fresh = Scene::around(scene.relay.split_off_unstarted(scene.now), scene.metrics.clone(), scene.now);
    fresh.pass(10);
    assert_eq!((outcome(&mut healthy), outcome(&mut stuck), fresh.count("stuck")), (Some(vec![]), None, 0));
    fresh.publish("stuck", 2500, PATIENT);
    fresh.pass(100);
    assert_eq!(fresh.count("stuck"), 200);
}

#[test]
fn a_few_small_messages_wait_a_millisecond_for_company_while_a_confirm_is_due() {
    let mut scene = Scene::new();
    scene.publish("stuck", 1, PATIENT);
    assert!(scene.relay.send(&mut scene.connection, scene.now));
    scene.publish("healthy", 30, PATIENT);
    assert!(!scene.relay.send(&mut scene.connection, scene.now));
    assert_eq!(scene.relay.gathers_until(scene.now), Some(scene.now + Duration::from_millis(1)));
    scene.publish("healthy", 2, PATIENT);
    assert!(scene.relay.send(&mut scene.connection, scene.now));
}

#[test]
fn after_a_lost_connection_messages_and_declarations_go_again_and_a_purge_does_not() {
    let mut scene = Scene::new();
    let _failures = scene.publish("stuck", 3, PATIENT);
    let (_declared, mut purged) =
        (scene.call(topology::inspect_queue(b"one")), scene.call(topology::purge_queue(b"two")));
    scene.pass(50);
    assert_eq!(scene.calls.len(), 2);

    let mut scene = scene.reconnected(Error::unreachable("lost"));
    scene.pass(50);

    assert_eq!(scene.count("stuck"), 3);
    assert!(matches!(scene.calls[..], [(_, Method::QueueDeclare { .. })]));
    assert_eq!(purged.try_recv().unwrap().unwrap_err().kind, Kind::Unconfirmed);
}

#[test]
fn a_call_is_blamed_for_a_closed_connection_only_if_it_was_alone() {
    let refusal = Error::new(Kind::Refused, "INTERNAL_ERROR").with_code(541);
    for (messages, answer) in [(0, Err(refusal.clone())), (1, Ok(None))] {
        let mut scene = Scene::new();
        let (_failures, mut called) =
            (scene.publish("stuck", messages, PATIENT), scene.call(topology::inspect_queue(b"q")));
        scene.pass(10);
        scene.reconnected(refusal.clone());
        assert_eq!(called.try_recv().unwrap(), answer);
    }
}

#[test]
fn calls_about_one_queue_wait_for_each_other_and_for_no_other() {
    let mut scene = Scene::new();
    let _answers = [&b"stuck"[..], b"stuck", b"healthy"].map(|queue| scene.call(topology::purge_queue(queue)));
    scene.pass(1000);
    let sent: Vec<_> = scene.calls.iter().map(|(_, call)| Ok(call.clone())).collect();
    assert_eq!(sent, [topology::purge_queue(b"stuck"), topology::purge_queue(b"healthy")]);

    scene.say(scene.calls[0].0, Method::QueuePurgeOk { messages: 0 });
    scene.pass(10);
    assert_eq!(scene.calls.len(), 3);
}
