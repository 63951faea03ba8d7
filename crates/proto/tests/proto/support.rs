//! A broker's frames.

use vorpal_bunny_proto::amqp::{Connection, Method};
use vorpal_bunny_proto::message::{Message, Properties, Table};

use crate::parsers::{feed, new_connection};

pub fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

pub fn method(channel: u16, method: Method) -> Vec<u8> {
    let mut payload = Vec::new();
    method.encode(&mut payload);
    frame(1, channel, &payload)
}

/// The header frame of `message`, and its body in frames of three bytes.
pub fn content(channel: u16, message: &Message) -> Vec<u8> {
    let header =
        [&[0, 60, 0, 0][..], &(message.body().len() as u64).to_be_bytes(), message.encoded_properties()].concat();
    let body = message.body().chunks(3).flat_map(|part| frame(3, channel, part));
    frame(2, channel, &header).into_iter().chain(body).collect()
}

pub fn deliver(channel: u16, message: &Message) -> Vec<u8> {
    let (exchange, routing_key) = (message.exchange().into(), message.routing_key().into());
    let deliver = Method::Deliver { consumer: "c".into(), tag: 1, redelivered: false, exchange, routing_key };
    [method(channel, deliver), content(channel, message)].concat()
}

pub fn handshake() -> Vec<u8> {
    let (mechanisms, locales) = ("AMQPLAIN PLAIN".into(), "en_US".into());
    let steps = [
        Method::ConnectionStart { major: 0, minor: 9, server: Table::default(), mechanisms, locales },
        Method::ConnectionTune { channel_max: 2047, frame_max: 4096, heartbeat: 60 },
        Method::ConnectionOpenOk { known_hosts: Vec::new() },
    ];
    steps.into_iter().flat_map(|step| method(0, step)).collect()
}

pub fn open_connection() -> Connection {
    let mut connection = new_connection();
    feed(&mut connection, &handshake()).unwrap();
    written(&mut connection, usize::MAX);
    connection
}

/// Everything that the connection has to send, taken `step` bytes at a time.
pub fn written(connection: &mut Connection, step: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while connection.has_output() {
        connection.transmit(|parts| {
            let before = bytes.len();
            bytes.extend(parts.iter().flat_map(|part| part.iter()).take(step));
            bytes.len() - before
        });
    }
    bytes
}

pub fn message(exchange: &str, headers: Table, body: &[u8]) -> Message {
    let mut properties =
        Properties { message_id: Some(b"same".into()), headers: Some(headers), ..Properties::default() };
    Message::new(exchange.as_bytes(), b"key", true, &mut properties, body).unwrap()
}
