use bytes::Bytes;
use fastrand::Rng;
use vorpal_bunny_client::message::{Defaults, MAX_DEPTH, Message, Properties, Table, Value};
use vorpal_bunny_client::wire::Reader;

use crate::support::{message, random_bytes, random_table};

fn nested(levels: usize) -> Table {
    (1..levels).fold(Table::default(), |inner, _| [("a", Value::Table(inner))].into())
}

#[test]
fn a_record_reads_back_whole_and_not_when_cut() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..200 {
        let (headers, body) = (random_table(&mut rng, 3), random_bytes(&mut rng, 50));
        let record = Bytes::copy_from_slice(message("exchange", headers.clone(), &body).record());
        let read = Message::split_from(&mut record.clone()).unwrap();
        assert_eq!((read.exchange(), read.routing_key(), read.body()), (&b"exchange"[..], &b"key"[..], &body[..]));
        assert_eq!(read.properties().headers, Some(headers));
        assert!((0..record.len()).all(|length| Message::split_from(&mut record.slice(..length)).is_err()));
    }
}

#[test]
fn what_is_nested_too_deeply_is_refused_going_out_and_kept_coming_in() {
    assert!(nested(MAX_DEPTH).check().is_ok());
    assert!(nested(MAX_DEPTH + 1).check().is_err());

    let (mut sent, mut copied) = (Vec::new(), Vec::new());
    nested(500).write(&mut sent);
    let read = Table::read(&mut Reader(&sent)).unwrap();
    read.check().unwrap();
    read.write(&mut copied);
    assert_eq!(copied, sent);
}

#[test]
fn message_ids_do_not_repeat() {
    let mut defaults = Defaults::default();
    let next_id = |_| {
        let mut properties = Properties::default();
        defaults.fill(&mut properties);
        properties.message_id.unwrap().into_owned()
    };
    assert_eq!((0..5000).map(next_id).collect::<std::collections::HashSet<_>>().len(), 5000);
}
