use vorpal_bunny_proto::Kind;
use vorpal_bunny_proto::amqp::{Accepted, ConfirmChannel, Connection, Method};
use vorpal_bunny_proto::message::{Message, Table, Value};
use vorpal_bunny_proto::outbox::Outbox;

use crate::parsers::feed;
use crate::support::{content, message, method, open_connection, written};

/// A channel on which one message to the exchange "known" has been confirmed, with tag 1.
struct Publisher {
    connection: Connection,
    channel: ConfirmChannel<usize>,
    outbox: Outbox<usize>,
    accepted: Accepted,
}

impl Publisher {
    fn with(messages: impl IntoIterator<Item = Message>) -> Self {
        let mut publisher = Self {
            connection: open_connection(),
            channel: ConfirmChannel::new(1),
            outbox: Outbox::default(),
            accepted: Accepted::default(),
        };
        publisher.outbox.push(plain("known"), usize::MAX);
        messages.into_iter().enumerate().for_each(|(number, message)| publisher.outbox.push(message, number));
        publisher.hear(&[]);
        publisher.hear(&[checkpoint_answer(), ack(1)].concat());
        publisher
    }

    /// Returns what that settled, and then sends what it can.
    fn hear(&mut self, bytes: &[u8]) -> Vec<(usize, Option<Kind>)> {
        for event in feed(&mut self.connection, bytes).unwrap() {
            self.channel.handle(event, &mut self.outbox, &mut self.accepted);
        }
        self.channel.send(&mut self.connection, &mut self.outbox, &self.accepted);
        self.outbox
            .finished
            .drain(..)
            .map(|(parcel, outcome)| (parcel.id, outcome.err().map(|error| parcel.history.verdict(error).kind)))
            .collect()
    }
}

fn plain(exchange: &str) -> Message {
    message(exchange, Table::default(), b"body")
}

fn ack(tag: u64) -> Vec<u8> {
    method(1, Method::Ack { tag, multiple: true })
}

fn close() -> Vec<u8> {
    close_with(404)
}

fn close_with(code: u16) -> Vec<u8> {
    method(1, Method::ChannelClose { code, reason: "REFUSED".into(), class: 60, method: 40 })
}

fn checkpoint_answer() -> Vec<u8> {
    method(1, Method::ConfirmSelectOk {})
}

#[test]
fn a_message_to_a_new_exchange_travels_alone() {
    let mut publisher = Publisher::with(["known", "known", "new", "known"].map(plain));
    assert_eq!(publisher.outbox.waiting.len(), 2);
    assert_eq!(publisher.hear(&[checkpoint_answer(), ack(3)].concat()), [(0, None), (1, None)]);
    assert_eq!(publisher.outbox.waiting.len(), 1);
    assert_eq!(publisher.hear(&close()), [(2, Some(Kind::Refused))]);
    assert_eq!(publisher.hear(&ack(1)), [(3, None)]);
}

#[test]
fn a_checkpoint_lets_others_follow_a_message_that_travelled_alone_before_its_confirm() {
    let mut publisher = Publisher::with(["new"; 3].map(plain));
    assert_eq!(publisher.outbox.waiting.len(), 2);
    assert_eq!(publisher.hear(&checkpoint_answer()), []);
    assert_eq!(publisher.outbox.waiting.len(), 0);
}

#[test]
fn a_close_that_the_checkpoints_pin_on_one_message_fails_that_one_and_resends_the_rest_together() {
    let mut publisher = Publisher::with(["known"; 100].map(plain));
    assert_eq!(publisher.hear(&close()), [(0, Some(Kind::Refused))]);
    publisher.hear(&checkpoint_answer());
    assert_eq!(publisher.hear(&ack(99)), (1..100).map(|number| (number, None)).collect::<Vec<_>>());
}

#[test]
fn thousands_that_a_close_left_in_doubt_take_a_dozen_round_trips() {
    let mut publisher = Publisher::with((0..2000).map(|_| plain("known")));
    while !publisher.outbox.waiting.is_empty() {
        written(&mut publisher.connection, usize::MAX);
        publisher.hear(&[]);
    }
    publisher.hear(&[checkpoint_answer(), close()].concat());
    let (mut confirmed, mut round_trips) = (0, 0);
    while !publisher.channel.is_idle() {
        while !written(&mut publisher.connection, usize::MAX).is_empty() {
            publisher.hear(&[]);
        }
        confirmed += publisher.hear(&ack((confirmed + publisher.channel.unanswered()) as u64)).len();
        round_trips += 1;
    }
    assert_eq!((confirmed, round_trips), (2000, 12));
}

#[test]
fn a_second_close_among_the_messages_in_doubt_shows_its_cause() {
    let mut publisher = Publisher::with(["known"; 8].map(plain));
    assert_eq!(publisher.hear(&[checkpoint_answer(), close_with(406)].concat()), []);
    assert_eq!(publisher.hear(&[checkpoint_answer(), ack(1)].concat()), [(0, None)]);
    assert_eq!(publisher.channel.unanswered(), 2);
    assert_eq!(publisher.hear(&[checkpoint_answer(), close_with(406)].concat()), [(2, Some(Kind::Refused))]);
}

#[test]
fn a_refusal_is_reported_as_one_only_where_the_first_attempt_cannot_have_arrived() {
    let (refused, unknown) = (Some(Kind::Refused), Some(Kind::Unconfirmed));
    let cases = [
        (404, false, [refused, refused, refused]),
        (404, true, [unknown, unknown, refused]),
        (403, true, [unknown, unknown, refused]),
        (406, true, [refused, refused, refused]),
    ];
    for (code, got_past_the_first, verdicts) in cases {
        let mut publisher = Publisher::with(["known"; 3].map(plain));
        if got_past_the_first {
            assert_eq!(publisher.hear(&[checkpoint_answer(), close_with(code)].concat()), []);
        }
        for (number, verdict) in verdicts.into_iter().enumerate() {
            assert_eq!(publisher.hear(&close_with(code)), [(number, verdict)], "code {code}");
        }
    }
}

#[test]
fn a_batch_on_one_route_gets_one_checkpoint_and_a_single_message_none() {
    let checkpoint = method(1, Method::ConfirmSelect { nowait: false });
    for (messages, checkpoints) in [(1, 0), (2, 1), (100, 1)] {
        // The message to the new exchange, with which the publisher began, had one too.
        let mut publisher = Publisher::with((0..messages).map(|_| plain("known")));
        let bytes = written(&mut publisher.connection, usize::MAX);
        assert_eq!(bytes.windows(checkpoint.len()).filter(|window| *window == checkpoint).count(), 1 + checkpoints);
    }
}

#[test]
fn a_close_is_not_blamed_on_the_only_message_while_an_abandoned_one_may_be_the_cause() {
    let mut publisher = Publisher::with(["new", "known"].map(plain));
    publisher.channel.recall(&mut publisher.outbox, |_| true);
    publisher.outbox.waiting.pop_front();
    publisher.hear(&[]);
    assert_eq!(publisher.hear(&close()), []);
    assert_eq!(publisher.hear(&ack(1)), [(1, None)]);
}

#[test]
fn a_return_is_matched_by_its_headers_even_if_the_broker_added_one() {
    let kind = |kind| ("kind", Value::Int(kind));
    for headers in [Table::from([kind(1)]), Table::from([kind(1), ("timestamp_in_ms", Value::Int(5))])] {
        let mut publisher = Publisher::with([0, 1, 2].map(|number| message("known", [kind(number)].into(), b"body")));
        let returned = Method::Return {
            code: 312,
            reason: "NO_ROUTE".into(),
            exchange: "known".into(),
            routing_key: "key".into(),
        };
        let input = [method(1, returned), content(1, &message("known", headers, b"body")), ack(4)].concat();
        assert_eq!(publisher.hear(&input), [(0, None), (1, Some(Kind::Unroutable)), (2, None)]);
    }
}
