use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::{Error, Kind, topology};

#[test]
fn a_method_that_a_client_built_is_refused_for_a_line_break_in_any_name() {
    let mut declaration = topology::inspect_queue(b"jobs").unwrap();
    if let Method::QueueDeclare { queue, passive, .. } = &mut declaration {
        (*queue, *passive) = (b"jobs\n".into(), false);
    }
    let deletion = Method::ExchangeDelete { ticket: 0, exchange: "a\rb".into(), if_unused: false, nowait: false };
    for method in [declaration, deletion] {
        assert!(topology::checked(method).unwrap_err().message.contains("line break"));
    }
}

#[test]
fn a_404_means_missing_in_any_words_unless_the_queue_is_only_stopped() {
    let is_missing = |text: &str| Error::from_broker(Kind::Refused, 404, text.as_bytes()).is_not_found();
    assert!(is_missing("NOT_FOUND - no queue 'jobs' in vhost '/'"));
    assert!(is_missing("NOT_FOUND - Queue 'jobs' doesn't exists"));
    assert!(is_missing(""));
    assert!(!is_missing(
        "NOT_FOUND - home node 'rabbit@b' of durable queue 'jobs' in vhost '/' is down or inaccessible"
    ));
    assert!(!is_missing("NOT_FOUND - queue 'jobs' in vhost '/' process is stopped by supervisor"));
}
