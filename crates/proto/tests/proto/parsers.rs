//! What must hold for any input to each of our parsers. The fuzz targets run these too.

use std::time::Instant;

use vorpal_bunny_proto::amqp::{Accepted, ConfirmChannel, Connection, Event, Login};
use vorpal_bunny_proto::jsonrpc::additions::{self, Report};
use vorpal_bunny_proto::jsonrpc::incoming::{self, Invocation};
use vorpal_bunny_proto::jsonrpc::{Called, Opened, Reply, fields};
use vorpal_bunny_proto::message::{Message, Properties};
use vorpal_bunny_proto::outbox::Outbox;

/// Whatever a broker sends, each message in flight stays accounted for, and each delivery can be read.
pub fn amqp_input(input: &[u8]) {
    let (mut connection, mut channel) = (new_connection(), ConfirmChannel::new(1));
    let (mut outbox, mut accepted) = (Outbox::default(), Accepted::default());
    for number in 0..4 {
        outbox.push(Message::new(b"", b"k", true, &mut Properties::default(), b"body").unwrap(), number);
    }
    for chunk in input.chunks(61) {
        channel.send(&mut connection, &mut outbox, &accepted);
        let Ok(events) = feed(&mut connection, chunk) else { break };
        for event in events {
            if event.channel == channel.number() {
                channel.handle(event, &mut outbox, &mut accepted);
            }
        }
    }
    channel.recall(&mut outbox, |_| true);
    assert_eq!(outbox.waiting.len() + outbox.finished.len(), 4);
}

/// A message that the gateway takes can be read back.
pub fn jsonrpc_request(input: &[u8]) {
    let Ok((request, attached)) = incoming::split(input) else { return };
    incoming::open_params(request.params).ok();
    incoming::request(request.params, attached.to_vec().into()).ok();
    incoming::method(attached).inspect(|method| method.encode(&mut Vec::new())).ok();
    let mut messages = incoming::messages(attached.to_vec().into()).unwrap_or_default();
    if let Ok(Invocation::Publish(message)) = incoming::invocation(request.params) {
        messages.push(message);
    }
    for message in messages {
        let (exchange, key) = (message.exchange(), message.routing_key());
        let again = Message::new(exchange, key, message.is_mandatory(), &mut message.properties(), message.body());
        assert_eq!(again.unwrap().properties(), message.properties());
    }
}

/// A report that is believed names only messages of the batch.
pub fn jsonrpc_reply(input: &[u8]) {
    if let Some(reply) = additions::read_reply(input) {
        let mut again = Vec::new();
        additions::write_reply(&mut again, &reply);
        assert_eq!(additions::read_reply(&again), Some(reply));
    }
    if let Some(Err(fault)) = Reply::<u64, Opened>::read(input, 1) {
        fault.cause();
    }
    if let Some(Ok(called)) = Reply::<u64, Called>::read(input, 1) {
        fields::read_method(&called.method, &called.args);
    }
    if let Some(Ok(report)) = Reply::<u64, Report>::read(input, 1) {
        assert!(!report.is_about(3) || report.failures.iter().all(|failure| failure.index < 3));
    }
}

pub fn new_connection() -> Connection {
    Connection::new(Login::plain("guest", "guest", "/"), 10, Instant::now())
}

pub fn feed(connection: &mut Connection, mut bytes: &[u8]) -> vorpal_bunny_proto::Result<Vec<Event>> {
    let mut events = Vec::new();
    while !bytes.is_empty() {
        connection.receive(Instant::now(), |buffer| Ok(std::io::Read::read(&mut bytes, buffer)?))?;
        while let Some(event) = connection.next_event()? {
            events.push(event);
        }
    }
    Ok(events)
}
