//! These headers are a stored format: what is written here must stay readable.

use vorpal_bunny_proto::amqp::Content;
use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::delay::Prefix;
use vorpal_bunny_proto::message::{Message, Properties, Table, Value};
use vorpal_bunny_proto::retry::{Disposal, Envelope, Fate, Policy, Reason, Sender};

use crate::support::message;

const WORKER: Sender = Sender { login: Some(b"worker"), host: b"web-1", unix_ms: 1_000_000 };

fn delivered(queue: &str, message: &Message) -> Delivery {
    let content = Content { properties: message.encoded_properties().into(), body: message.body().into() };
    Delivery::new(queue.as_bytes().into(), message.exchange().into(), message.routing_key().into(), true, content)
}

fn copy(delivery: &Delivery, disposal: Disposal, sender: Sender) -> (Message, Fate) {
    let (request, fate) =
        Policy::new(&[5.0]).unwrap().copy_for(delivery, disposal, sender, &Prefix::new("delay").unwrap()).unwrap();
    (request.copy, fate)
}

fn first_published() -> Properties<'static> {
    let short = Value::Foreign { tag: b's', bytes: vec![0, 7] };
    let headers =
        [("short", short), ("x-death", Value::text("its own")), ("CC", Value::List(vec![Value::text("copy")]))];
    Properties {
        headers: Some(headers.into()),
        priority: Some(7),
        expiration: Some(b"500".into()),
        user_id: Some(b"app".into()),
        ..Properties::default()
    }
}

fn waiting() -> Table {
    Table::from([
        ("short", Value::Foreign { tag: b's', bytes: vec![0, 7] }),
        ("x-vorpal-cc", Value::List(vec![Value::text("copy")])),
        ("x-vorpal-expiration", Value::text("500")),
        ("x-vorpal-user-id", Value::text("app")),
        ("x-vorpal-death", Value::Table([("x-death", Value::text("its own"))].into())),
        ("x-vorpal-priority", Value::Int(7)),
        ("x-vorpal-exchange", Value::text("events")),
        ("x-vorpal-routing-key", Value::text("order.paid")),
        ("x-vorpal-attempts", Value::Int(1)),
        ("x-vorpal-exception", Value::text("RuntimeException")),
        ("x-vorpal-error", Value::text("é".repeat(500))),
        ("x-vorpal-location", Value::text("job.php:3")),
        ("x-vorpal-host", Value::text("web-1")),
        ("x-vorpal-failed-at", Value::Int(1_000_000)),
    ])
}

fn published_by(user: Option<&str>, exchange: &str, headers: Table) -> Message {
    let mut properties = Properties {
        headers: Some(headers),
        user_id: user.map(|user| user.as_bytes().into()),
        ..Properties::default()
    };
    Message::new(exchange.as_bytes(), b"jobs", true, &mut properties, b"body").unwrap()
}

#[test]
fn a_waiting_copy_has_these_headers() {
    let delivery =
        delivered("jobs", &Message::new(b"events", b"order.paid", true, &mut first_published(), b"body").unwrap());
    let (class, message, location) = ("RuntimeException".into(), "é".repeat(100_000).into(), "job.php:3".into());
    let (copy, fate) = copy(&delivery, Disposal::Fail(&Reason { class, message, location, is_final: false }), WORKER);
    assert_eq!((copy.routing_key(), fate), (&b"jobs.wait.5000"[..], Fate::Waits { milliseconds: 5000 }));
    assert_eq!(copy.properties(), published_by(Some("worker"), "", waiting()).properties());
}

#[test]
fn a_copy_that_has_waited_reads_as_first_published() {
    let mut headers = waiting();
    headers.set("x-death", Value::text("the wait queue's"));
    headers.set("x-first-death-reason", Value::text("expired"));
    let delivery = delivered("jobs", &published_by(Some("worker"), "", headers));
    let envelope = Envelope::open(&delivery, WORKER.login);
    assert_eq!(envelope.properties, first_published());
    assert_eq!(
        (&envelope.exchange[..], &envelope.routing_key[..], envelope.failed_attempts),
        (&b"events"[..], &b"order.paid"[..], 1)
    );
}

#[test]
fn a_claimed_user_id_is_neither_believed_nor_vouched_for() {
    for (publisher, exchange, shown) in
        [(None, "", None), (Some("eve"), "", None), (Some("eve"), "public", Some("eve"))]
    {
        let first = delivered("jobs", &published_by(publisher, exchange, waiting()));
        let again = delivered("jobs", &copy(&first, Disposal::Retry(&Reason::default(), 0), WORKER).0);
        for delivery in [first, again] {
            let user_id = Envelope::open(&delivery, WORKER.login).properties.user_id;
            assert_eq!(user_id.as_deref(), shown.map(str::as_bytes));
        }
    }
}

#[test]
fn a_count_that_was_passed_on_in_a_new_message_is_not_its_own() {
    let delivery = delivered("jobs", &message("", [("x-vorpal-attempts", Value::Int(2))].into(), b"body"));
    assert_eq!(Envelope::open(&delivery, None).failed_attempts, 0);
}

#[test]
fn a_renewed_waiting_copy_has_only_the_rest_of_its_wait_to_do() {
    let mut delivery = delivered("jobs.wait.5000", &published_by(Some("worker"), "", waiting()));
    for (unix_ms, rest) in [(1_002_000, "3000"), (1_004_500, "500"), (1_009_000, "0")] {
        let (renewed, _) = copy(&delivery, Disposal::Renew(Some(5000)), Sender { unix_ms, ..WORKER });
        assert_eq!(renewed.properties().expiration.as_deref(), Some(rest.as_bytes()));
        delivery = delivered("jobs.wait.5000", &renewed);
        let envelope = Envelope::open(&delivery, WORKER.login);
        assert_eq!((envelope.properties, envelope.failed_attempts), (first_published(), 1));
    }
}

#[test]
fn a_return_takes_a_fresh_copy_only_where_it_would_near_a_delivery_limit() {
    let is_plain = |counts: &[(&str, i64)], settlement| {
        let headers = Table(counts.iter().map(|(name, count)| (name.as_bytes().into(), Value::Int(*count))).collect());
        Policy::plain_settlement(&delivered("jobs", &message("", headers, b"")), Disposal::Settle(settlement)).is_some()
    };
    assert!(is_plain(&[("x-delivery-count", 5)], Settlement::Requeue));
    assert!(!is_plain(&[("x-delivery-count", 6)], Settlement::Requeue));
    assert!(is_plain(&[("x-delivery-count", 2)], Settlement::Release));
    assert!(!is_plain(&[("x-delivery-count", 3)], Settlement::Release));
    assert!(is_plain(&[("x-delivery-count", 9), ("x-acquired-count", 30)], Settlement::Release));
}
