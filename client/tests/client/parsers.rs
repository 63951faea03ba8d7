//! What must hold for any input to each of our parsers. The fuzz targets run these too.

use std::time::Instant;

use vorpal_bunny_client::amqp::{Connection, Event, Lane, Proven};
use vorpal_bunny_client::config::{Arguments, Config};
use vorpal_bunny_client::consume::{Delivery, Original};
use vorpal_bunny_client::jsonrpc::additions::Report;
use vorpal_bunny_client::jsonrpc::incoming::{self, Invocation};
use vorpal_bunny_client::jsonrpc::{Called, Opened, Reply, fields};
use vorpal_bunny_client::message::{Message, Properties};
use vorpal_bunny_client::outbox::Outbox;

/// An address that is taken has a URL that means the same; one that is refused gets one line.
pub fn address(input: &[u8]) {
    let parse = |host| Config::new(Arguments { host, user: "", password: "", ..Arguments::default() });
    match parse(&String::from_utf8_lossy(input)) {
        Err(error) => assert!(!error.message.contains(char::is_control), "{error:?}"),
        Ok(config) => {
            let url = config.access.url();
            assert_eq!(
                Config::new(Arguments { host: &url, user: "", ..Arguments::default() }).unwrap().access.url(),
                url
            );
        }
    }
}

/// Whatever a broker sends, each message in flight stays accounted for, and each delivery can be read.
pub fn amqp_input(input: &[u8]) {
    let (mut connection, mut lane) = (new_connection(), Lane::new(1));
    let (mut outbox, mut proven) = (Outbox::default(), Proven::default());
    for number in 0..4 {
        outbox.push(Message::new(b"", b"k", true, &mut Properties::default(), b"body").unwrap(), number);
    }
    for chunk in input.chunks(61) {
        lane.send(&mut connection, &mut outbox, &proven);
        let Ok(events) = feed(&mut connection, chunk) else { break };
        for event in events {
            if event.channel == lane.channel() {
                lane.handle(event, &mut outbox, &mut proven);
            } else if let Some(delivery) = Delivery::from_event(event, 0) {
                Original::of(&delivery).copy_to(b"queue", None, true).ok();
            }
        }
    }
    lane.recall(&mut outbox, |_| true);
    assert_eq!(outbox.waiting.len() + outbox.settled.len(), 4);
}

/// A message that the gateway takes can be read back.
pub fn jsonrpc_request(input: &[u8]) {
    let Ok((request, attached)) = incoming::split(input) else { return };
    incoming::login(request.params).ok();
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
    Connection::new(&Config::new(Arguments::default()).unwrap(), 10, Instant::now())
}

pub fn feed(connection: &mut Connection, mut bytes: &[u8]) -> vorpal_bunny_client::Result<Vec<Event>> {
    let mut events = Vec::new();
    while !bytes.is_empty() {
        connection.receive(Instant::now(), |buffer| Ok(std::io::Read::read(&mut bytes, buffer)?))?;
        while let Some(event) = connection.next_event()? {
            events.push(event);
        }
    }
    Ok(events)
}
