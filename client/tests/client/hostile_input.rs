//! Valid input to each parser, damaged at random.

use fastrand::Rng;
use vorpal_bunny_client::amqp::Method;

use crate::parsers;
use crate::support::{content, deliver, handshake, message, method, random_table};

fn check_damaged(samples: &[Vec<u8>], check: fn(&[u8])) {
    let mut rng = Rng::with_seed(2011);
    for _ in 0..5000 {
        let mut input = rng.choice(samples).unwrap().clone();
        for _ in 0..rng.usize(..4) {
            let (at, other) = (rng.usize(..=input.len()), rng.choice(samples).unwrap());
            let replacement = if rng.bool() {
                vec![rng.u8(..)]
            } else {
                other.iter().skip(rng.usize(..=other.len())).take(6).copied().collect()
            };
            input.splice(at..input.len().min(at + rng.usize(..3)), replacement);
        }
        check(&input);
    }
}

fn recorded(side: &str) -> Vec<Vec<u8>> {
    let cases: Vec<serde_json::Value> = serde_json::from_str(include_str!("../fixtures/plugin.json")).unwrap();
    cases.iter().map(|case| case[side].as_str().unwrap().into()).collect()
}

#[test]
fn addresses() {
    let samples = [
        "amqps://u:p%40@a:1,[::1]:2/v%2f?heartbeat=5&cacertfile=/c",
        "HTTP://h/rpc/?vhost=a+b\r\n",
        "::1",
        "a:5672, b:5672",
    ];
    check_damaged(&samples.map(Vec::from), parsers::address);
}

#[test]
fn amqp_input() {
    let sample = message("", random_table(&mut Rng::with_seed(7), 3), b"body");
    let returned =
        Method::Return { code: 312, reason: "NO_ROUTE".into(), exchange: "".into(), routing_key: "k".into() };
    let closed = Method::ChannelClose { code: 404, reason: vec![0xC3], class: 60, method: 40 };
    let samples = [
        [handshake(), deliver(2, &sample), method(1, Method::Ack { tag: 1, multiple: false }), method(1, closed)]
            .concat(),
        [
            handshake(),
            method(1, returned),
            content(1, &sample),
            method(1, Method::Ack { tag: u64::MAX, multiple: true }),
        ]
        .concat(),
    ];
    check_damaged(&samples, parsers::amqp_input);
}

#[test]
fn jsonrpc_requests() {
    let mut samples = recorded("request");
    let batch = |seed| {
        [b"{\"method\":\"publish\"}\n", message("x", random_table(&mut Rng::with_seed(seed), 3), b"body").record()]
            .concat()
    };
    samples.extend((0..20).map(batch));
    check_damaged(&samples, parsers::jsonrpc_request);
}

#[test]
fn jsonrpc_replies() {
    let mut samples = recorded("reply");
    let failure = r#"{"index":2,"sent":true,"error":{"kind":"nack","code":0,"message":""}}"#;
    samples.extend(vec![format!(r#"{{"id":1,"result":{{"count":3,"failures":[{failure}]}}}}"#).into_bytes(); 20]);
    check_damaged(&samples, parsers::jsonrpc_reply);
}
