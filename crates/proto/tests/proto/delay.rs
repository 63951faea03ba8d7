use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::delay::{self, Prefix, Repair};
use vorpal_bunny_proto::message::{Delay, MAX_DELAY, Message, Properties, Table, Value};
use vorpal_bunny_proto::outbox::{History, Outbox};
use vorpal_bunny_proto::{Error, Kind, Result};

use crate::generate::seeded;

const NOW: SystemTime = SystemTime::UNIX_EPOCH;

fn wrap(exchange: &str, key: &str, mut properties: Properties, delay: Delay) -> Message {
    let published = Message::new(exchange.as_bytes(), key.as_bytes(), false, &mut properties, b"").unwrap();
    delay::wrap(published, b"body", delay, &Prefix::default(), NOW).unwrap()
}

fn after(exchange: &str, key: &str, milliseconds: u64) -> Message {
    wrap(exchange, key, Properties::default(), Delay::For(Duration::from_millis(milliseconds)))
}

fn exit(exchange: &str, key: &str) -> String {
    let message = after(exchange, key, 1);
    String::from_utf8(message.properties().header("x-vorpal-delay-exit").unwrap().as_text().unwrap().into()).unwrap()
}

fn line(table: &Table) -> String {
    let show = |value: &Value| match value {
        Value::Text(text) => format!("{:?}", String::from_utf8_lossy(text)),
        Value::Table(nested) => format!("{{{} }}", line(nested)),
        other => format!("{other:?}"),
    };
    table.0.iter().map(|(name, value)| format!(" {}={}", String::from_utf8_lossy(name), show(value))).collect()
}

fn describe(method: &Method) -> String {
    let text = |bytes| String::from_utf8_lossy(bytes);
    match method {
        Method::ExchangeDeclare { passive: true, .. } | Method::QueueDeclare { passive: true, .. } => "inspect".into(),
        Method::ExchangeDeclare { exchange, kind, durable: true, auto_delete, internal: false, arguments, .. } => {
            format!("exchange {} {} auto_delete={auto_delete}{}", text(exchange), text(kind), line(arguments))
        }
        Method::QueueDeclare { queue, durable: true, exclusive: false, auto_delete: false, arguments, .. } => {
            format!("queue {}{}", text(queue), line(arguments))
        }
        Method::QueueBind { target, source, routing_key, arguments, .. }
        | Method::ExchangeBind { target, source, routing_key, arguments, .. } => {
            format!(
                "{} {} -> {} {:?}{}",
                method.label(),
                text(source),
                text(target),
                text(routing_key),
                line(arguments)
            )
        }
        other => panic!("{other:?}"),
    }
}

/// Has the broker return each waiting message, and answers the repair's calls. Returns the calls.
fn repair(outbox: &mut Outbox<usize>, mut broker: impl FnMut(&str) -> Result<()>) -> Vec<String> {
    let returned = Error::unroutable(outbox.waiting[0].message.exchange(), b"");
    outbox.give_up(&returned, |_| true);
    let (mut repair, mut calls) = (Repair::default(), Vec::new());
    repair.take_returned(outbox);
    while let Some(method) = repair.next_call(outbox) {
        assert!(repair.next_call(outbox).is_none(), "one call at a time");
        calls.push(describe(&method));
        repair.answer(broker(&describe(&method)), outbox);
    }
    repair.abandon(outbox);
    calls
}

fn outbox(messages: impl IntoIterator<Item = Message>) -> Outbox<usize> {
    let mut outbox = Outbox::default();
    messages.into_iter().enumerate().for_each(|(id, message)| outbox.push(message, id));
    outbox
}

/// Users' brokers hold what the fixture says, so it can never change.
#[test]
fn the_stored_format_is_as_released() {
    let own = Table::from([("x-first-death-queue", Value::text("earlier")), ("tenant", Value::text("north"))]);
    let all = Properties {
        priority: Some(5),
        expiration: Some(b"60000".into()),
        headers: Some(own),
        ..Properties::default()
    };
    let mut lines = Vec::new();
    for message in [after("", "mail", 625), wrap("orders", "order.7.paid", all, Delay::For(Duration::from_millis(1)))] {
        let headers = line(&message.properties().headers.unwrap());
        lines.push(format!("publish {}{headers}", String::from_utf8_lossy(message.exchange())));
        let mut is_first_binding = true;
        let empty_vhost = |call: &str| match call.starts_with("exchange.bind") && std::mem::take(&mut is_first_binding)
        {
            true => Err(Error::missing("exchange", b"")),
            false => Ok(()),
        };
        lines.extend(repair(&mut outbox([message]), empty_vhost));
    }
    lines.push(exit("", &"é".repeat(127)));
    assert_eq!(lines, include_str!("../fixtures/delay.txt").lines().collect::<Vec<_>>());
}

#[test]
fn an_exchanges_keys_share_an_exit_where_they_differ_in_an_id_and_have_at_most_256() {
    assert_eq!(exit("x", "order.7.paid"), exit("x", "order.5f3a-77b2.paid"));
    assert_ne!(exit("x", "order.7.paid"), exit("x", "order.7.sent"));
    let spelled = |number: u32| number.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    let exits: std::collections::HashSet<_> = (0..5000).map(|number| exit("x", &spelled(number))).collect();
    assert_eq!(exits.len(), 256);
}

#[test]
fn one_repair_serves_a_batch_which_keeps_its_order_and_history() {
    let mut outbox = outbox([after("", "q", 1000), after("", "q", 125), after("", "q", 500)]);
    outbox.waiting[1].history = History::Unanswered;

    let calls = repair(&mut outbox, |_| Ok(()));

    assert_eq!(calls.len(), 2 + 4 + 8, "a rung that stands takes one call");
    let waiting: Vec<_> = outbox.waiting.iter().map(|parcel| (parcel.id, parcel.history)).collect();
    assert_eq!(waiting, [(0, History::Unsent), (1, History::Unanswered), (2, History::Unsent)]);
}

#[test]
fn a_missing_destination_fails_its_messages_and_declares_nothing() {
    let mut outbox = outbox([after("", "q", 125), after("x", "k", 125)]);

    let calls = repair(&mut outbox, |_| Err(Error::missing("exchange", b"x")));

    let errors: Vec<_> = outbox.finished.into_iter().map(|(_, outcome)| outcome.unwrap_err()).collect();
    assert_eq!(calls, ["inspect", "inspect"]);
    assert_eq!(errors, [Error::unroutable(b"", b"q"), Error::missing("exchange", b"x")]);
}

#[test]
fn a_message_that_keeps_coming_back_is_given_up_on() {
    let mut outbox = outbox([after("", "q", 125)]);

    let repairs = (0..100).take_while(|_| !repair(&mut outbox, |_| Ok(())).is_empty()).count();

    assert_eq!((repairs, outbox.finished[0].1.as_ref().unwrap_err().kind), (5, Kind::Refused));
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn the_rungs_add_up_to_the_delay_or_less_than_a_step_more(bits in 1..=55u32, nanoseconds: u64) {
        let wanted = Duration::from_nanos(nanoseconds >> (64 - bits)).min(MAX_DELAY);
        let message = wrap("", "q", Properties::default(), Delay::Until(NOW + wanted));
        let milliseconds = |name: &[u8]| str::from_utf8(name).ok()?.strip_prefix("x-vorpal-delay-")?.strip_suffix("ms")?.parse::<u64>().ok();
        let headers = message.properties().headers.unwrap_or_default();
        let waited = Duration::from_millis(headers.0.iter().filter_map(|(name, _)| milliseconds(name)).sum());
        prop_assert!((wanted..wanted + Duration::from_millis(125)).contains(&waited));
    }

    #[test]
    fn restoring_undoes_any_number_of_delays(delays in prop::collection::vec(1..1_000_000u64, 1..4), has_died: bool) {
        let death = |queue: Value| Value::Table(Table::from([("queue", queue)]));
        let mut own = Table::from([("tenant", Value::Int(1))]);
        own.0.extend(has_died.then(|| ("x-death".into(), Value::List(vec![death(Value::text("q"))]))));
        let published = Properties { expiration: Some(b"5".into()), headers: Some(own), ..Properties::default() };
        let mut arrived = published.clone();
        for milliseconds in delays {
            let message = wrap("", "q", arrived, Delay::For(Duration::from_millis(milliseconds)));
            let mut headers = message.properties().headers.unwrap();
            prop_assert!(message.properties().expiration.is_none() && headers.get("x-death").is_none());
            let exit = headers.get("x-vorpal-delay-exit").unwrap().clone();
            headers.set("x-death", Value::List(vec![death(Value::text("vorpal.delay.125ms")), death(exit)]));
            headers.set("x-first-death-queue", Value::text("vorpal.delay.125ms"));
            arrived = Properties { headers: Some(headers), ..Properties::default() };
        }
        delay::restore(&mut arrived);
        prop_assert_eq!(arrived, published);
    }
}
