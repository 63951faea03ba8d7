use bytes::Bytes;
use proptest::proptest;
use vorpal_bunny_proto::message::{MAX_DEPTH, Message, Table, Value};
use vorpal_bunny_proto::wire::Reader;

use crate::generate::{self, seeded};
use crate::support::message;

fn nested(levels: usize) -> Table {
    (1..levels).fold(Table::default(), |inner, _| [("a", Value::Table(inner))].into())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_record_reads_back_whole_and_not_when_cut(headers in generate::table(), body in generate::bytes(50)) {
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
