use std::time::{Duration, Instant};

use vorpal_bunny_proto::message::Table;

use crate::parsers::{feed, new_connection};
use crate::support::{deliver, frame, handshake, message, open_connection, written};

#[test]
fn input_may_be_cut_anywhere() {
    let sample = message("exchange", Table::default(), b"a body in several frames");
    let input = [handshake(), frame(8, 0, &[]), deliver(1, &sample)].concat();
    for cut in 0..input.len() {
        let mut connection = new_connection();
        assert_eq!(feed(&mut connection, &input[..cut]).unwrap(), []);
        let events = feed(&mut connection, &input[cut..]).unwrap();
        assert!(connection.is_open());
        assert_eq!(events.iter().map(|event| &event.content.body[..]).collect::<Vec<_>>(), [sample.body()]);
    }
}

#[test]
fn output_is_the_same_however_little_the_socket_takes() {
    let output = |step| {
        let mut connection = new_connection();
        for size in [0, 10, 20_000, 300_000, 10] {
            connection.publish(1, &message("", Table::default(), &vec![size as u8; size])).unwrap();
        }
        written(&mut connection, step)
    };
    assert!(output(usize::MAX).len() > 320_020);
    assert!([1, 7, 16_385].into_iter().all(|step| output(step) == output(usize::MAX)));
}

#[test]
fn an_oversized_frame_is_refused_from_its_first_bytes() {
    assert!(feed(&mut open_connection(), &[1, 0, 1, 0x7F, 0, 0, 0]).is_err());
}

#[test]
fn heartbeats_are_sent_and_expected() {
    let (mut connection, start) = (open_connection(), Instant::now());
    connection.keep_alive(start + Duration::from_secs(1)).unwrap();
    assert!(!connection.has_output());
    connection.keep_alive(start + Duration::from_secs(5)).unwrap();
    assert_eq!(written(&mut connection, usize::MAX), frame(8, 0, &[]));
    assert!(connection.keep_alive(start + Duration::from_secs(19)).is_ok());
    assert!(connection.keep_alive(start + Duration::from_secs(21)).is_err());
}
