//! Valid input to each parser, damaged at random.

use proptest::prelude::*;
use proptest::sample::select;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::message::Table;

use crate::generate::{self, damaged, seeded};
use crate::parsers;
use crate::support::{content, deliver, handshake, message, method};

fn recorded(side: &str) -> Vec<Vec<u8>> {
    let cases: Vec<serde_json::Value> = serde_json::from_str(include_str!("../fixtures/plugin.json")).unwrap();
    cases.iter().map(|case| case[side].as_str().unwrap().into()).collect()
}

fn conversation((headers, is_returned): (Table, bool)) -> Vec<u8> {
    let sample = message("", headers, b"body");
    let returned =
        Method::Return { code: 312, reason: "NO_ROUTE".into(), exchange: "".into(), routing_key: "k".into() };
    let closed = Method::ChannelClose { code: 404, reason: vec![0xC3], class: 60, method: 40 };
    let ack = |tag| method(1, Method::Ack { tag, multiple: is_returned });
    match is_returned {
        false => [handshake(), deliver(2, &sample), ack(1), method(1, closed)].concat(),
        true => [handshake(), method(1, returned), content(1, &sample), ack(u64::MAX)].concat(),
    }
}

fn requests() -> BoxedStrategy<Vec<u8>> {
    let batch = |headers| [b"{\"method\":\"publish\"}\n", message("x", headers, b"body").record()].concat();
    prop_oneof![select(recorded("request")), generate::table().prop_map(batch)].boxed()
}

fn replies() -> BoxedStrategy<Vec<u8>> {
    let failure = r#"{"index":2,"sent":true,"error":{"kind":"nack","code":0,"message":""}}"#;
    let report = format!(r#"{{"id":1,"result":{{"count":3,"failures":[{failure}]}}}}"#);
    prop_oneof![select(recorded("reply")), Just(report.into_bytes())].boxed()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn amqp_input(input in damaged((generate::table(), any::<bool>()).prop_map(conversation).boxed())) {
        parsers::amqp_input(&input);
    }

    #[test]
    fn jsonrpc_requests(input in damaged(requests())) {
        parsers::jsonrpc_request(&input);
    }

    #[test]
    fn jsonrpc_replies(input in damaged(replies())) {
        parsers::jsonrpc_reply(&input);
    }
}
