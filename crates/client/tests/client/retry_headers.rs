//! These headers are a stored format: what is written here must stay readable.

use vorpal_bunny_client::consume::{Delivery, Original, Reason};
use vorpal_bunny_proto::amqp::{Content, Event, Method};
use vorpal_bunny_proto::message::{Message, Properties, Table, Value};

fn message(exchange: &str, headers: Table, body: &[u8]) -> Message {
    let mut properties =
        Properties { message_id: Some(b"same".into()), headers: Some(headers), ..Properties::default() };
    Message::new(exchange.as_bytes(), b"key", true, &mut properties, body).unwrap()
}

fn delivered(message: &Message) -> Delivery {
    let (exchange, routing_key) = (message.exchange().into(), message.routing_key().into());
    let method = Method::Deliver { consumer: "c".into(), tag: 1, redelivered: false, exchange, routing_key };
    let content = Content { properties: message.encoded_properties().into(), body: message.body().into() };
    Delivery::from_event(Event { channel: 1, method, content }, 0).unwrap()
}

fn first_published() -> Properties<'static> {
    let short = Value::Foreign { tag: b's', bytes: vec![0, 7] };
    let headers =
        [("short", short), ("x-death", Value::text("its own")), ("CC", Value::List(vec![Value::text("copy")]))];
    Properties {
        headers: Some(headers.into()),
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
        ("x-vorpal-exchange", Value::text("events")),
        ("x-vorpal-routing-key", Value::text("order.paid")),
        ("x-vorpal-attempts", Value::Int(1)),
        ("x-vorpal-exception", Value::text("RuntimeException")),
        ("x-vorpal-error", Value::text("é".repeat(500))),
    ])
}

#[test]
fn a_waiting_copy_has_these_headers() {
    let delivery = delivered(&Message::new(b"events", b"order.paid", true, &mut first_published(), b"body").unwrap());
    let reason = Reason { class: "RuntimeException".into(), message: "é".repeat(100_000).into(), is_final: false };
    let copy = Original::of(&delivery).copy_to(b"jobs.wait.5000", Some(&reason), true).unwrap();
    assert_eq!(copy.properties(), Properties { headers: Some(waiting()), ..Properties::default() });
}

#[test]
fn a_copy_that_has_waited_reads_as_first_published() {
    let mut headers = waiting();
    headers.set("x-death", Value::text("the wait queue's"));
    headers.set("x-first-death-reason", Value::text("expired"));
    let delivery = delivered(&message("", headers, b"body"));
    let original = Original::of(&delivery);
    assert_eq!(original.properties, Properties { message_id: Some(b"same".into()), ..first_published() });
    assert_eq!(
        (&original.exchange[..], &original.routing_key[..], original.failed_attempts),
        (&b"events"[..], &b"order.paid"[..], 1)
    );
}

#[test]
fn a_publisher_cannot_claim_a_user_id_through_them() {
    let delivery = delivered(&message("public", waiting(), b"body"));
    let original = Original::of(&delivery);
    assert_eq!(
        (&original.exchange[..], original.properties.user_id, original.failed_attempts),
        (&b"public"[..], None, 0)
    );
}

#[test]
fn a_count_that_was_passed_on_in_a_new_message_is_not_its_own() {
    let delivery = delivered(&message("", [("x-vorpal-attempts", Value::Int(2))].into(), b"body"));
    assert_eq!(Original::of(&delivery).failed_attempts, 0);
}
