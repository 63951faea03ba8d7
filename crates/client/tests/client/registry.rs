use std::net::TcpListener;
use std::sync::{Arc, Barrier, LazyLock};
use std::thread;

use vorpal_bunny_client::config::{Arguments, Config};
use vorpal_bunny_client::registry::{MAX_SESSIONS, Registry};
use vorpal_bunny_proto::message::{Message, Properties};

const THREADS: u64 = 16;

/// It never answers, so a deferred message only waits.
static SERVER: LazyLock<TcpListener> = LazyLock::new(|| TcpListener::bind("127.0.0.1:0").unwrap());

fn config(number: usize) -> Arc<Config> {
    let host = &format!("amqp://{}", SERVER.local_addr().unwrap());
    Config::new(Arguments { host, vhost: &format!("v{number}"), ..Arguments::default() }).unwrap().into()
}

#[test]
fn the_least_recently_used_session_goes() {
    let registry = Registry::default();
    for number in (0..MAX_SESSIONS).chain([0, MAX_SESSIONS]) {
        registry.with(&config(number), |_| {});
    }
    let urls: Vec<_> = registry.statuses().into_iter().map(|status| status.url).collect();
    assert_eq!(urls.len(), MAX_SESSIONS);
    assert!(urls[0].ends_with("/v0") && urls[1].ends_with("/v2"));
}

#[test]
fn no_thread_waits_for_another_that_is_using_a_session() {
    let (registry, all_inside) = (Registry::default(), Barrier::new(THREADS as usize));
    thread::scope(|scope| {
        (0..THREADS).for_each(|_| _ = scope.spawn(|| registry.with(&config(0), |_| all_inside.wait())))
    });
    assert_eq!(registry.statuses().len(), THREADS as usize);
}

#[test]
fn a_threads_deferred_messages_stay_its_own_while_all_evict() {
    let registry = &Registry::default();
    let request = |size| {
        let message = Message::new(b"", b"key", true, &mut Properties::default(), &vec![0; size as usize]).unwrap();
        for number in 0..100 {
            registry.with(&config(0), |session| session.defer(message.clone(), |_| {}));
            (1..5).for_each(|step| registry.with(&config(number + step), |_| {}));
        }
        let backlog = registry.with(&config(0), |session| session.take_verdicts().1);
        assert_eq!((backlog.messages, backlog.bytes), (100, 100 * message.record().len()));
    };
    thread::scope(|scope| (1..=THREADS).for_each(|size| _ = scope.spawn(move || request(size))));
    assert_eq!(registry.statuses().len(), MAX_SESSIONS);
}
