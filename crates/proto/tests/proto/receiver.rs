use std::time::Duration;

use proptest::prelude::*;
use vorpal_bunny_proto::amqp::Method;
use vorpal_bunny_proto::consume::{Answer, Move, Plan, Settlement};
use vorpal_bunny_proto::message::Table;
use vorpal_bunny_proto::{Error, Kind};

use crate::generate::seeded;
use crate::simulated_broker::Simulation;
use crate::support::message;

const QUICK: Duration = Duration::from_micros(10);
const COPIES: u16 = 2;
const FIRST_QUEUE: u16 = 3;

/// It has handled 2,000 quick jobs, and so prefetches all that it may.
fn warmed_up() -> Simulation {
    let mut simulation = Simulation::new(&[("jobs", 3000)], Plan::default());
    (0..2000).for_each(|_| _ = simulation.work(QUICK));
    simulation.exchange();
    assert_eq!(simulation.unacked.len(), 512);
    simulation
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn it_keeps_the_order_the_limit_and_the_ceiling(
        limit in 1..400u32,
        ceiling in proptest::option::of(1..200u16),
        work_us in prop_oneof![Just(10), 1000..30_000u64],
    ) {
        let mut simulation = Simulation::new(&[("jobs", 1000)], Plan { ceiling, limit: Some(limit.into()), ..Plan::default() });
        for number in 0..limit {
            prop_assert_eq!(simulation.work(Duration::from_micros(work_us)), Some(("jobs".into(), number)));
            prop_assert!(simulation.unacked.len() <= ceiling.map_or(usize::MAX, usize::from));
        }
        prop_assert!(simulation.next().is_none() && simulation.unacked.is_empty());
        prop_assert!(simulation.ready[&b"jobs"[..]].iter().all(|left| !left.redelivered));
    }
}

#[test]
fn a_later_queue_waits_for_an_earlier_one_and_is_fetched_afresh_every_five_minutes() {
    let mut simulation = Simulation::new(&[("high", 1000), ("low", 1)], Plan::default());
    let served = std::iter::from_fn(|| simulation.work(Duration::from_secs(1)));
    assert_eq!(served.take_while(|(queue, _)| queue == "high").count(), 1000);
    assert_eq!(simulation.heard.iter().filter(|method| matches!(method, Method::Nack { .. })).count(), 3);
}

#[test]
fn a_job_that_turns_slow_gives_the_others_back_after_two_seconds() {
    let mut simulation = warmed_up();
    simulation.next().unwrap();
    for (step, held) in [(1900, 512), (200, 2), (60_000, 2)] {
        simulation.now += Duration::from_millis(step);
        simulation.exchange();
        assert_eq!(simulation.unacked.len(), held);
    }
}

#[test]
fn large_messages_after_small_ones_are_given_back_in_order() {
    let mut simulation = warmed_up();
    (0..1000).for_each(|_| _ = simulation.work(QUICK));
    simulation.publish("jobs", 3000..3100, 1 << 20);
    for number in 3000..3100 {
        assert_eq!(simulation.work(QUICK).unwrap().1, number);
        assert!(simulation.unacked.len() <= 32);
    }
}

#[test]
fn a_caller_that_holds_all_gets_more_up_to_its_ceiling() {
    let mut simulation = Simulation::new(&[("jobs", 100)], Plan { ceiling: Some(30), ..Plan::default() });
    assert_eq!(std::iter::from_fn(|| simulation.next()).count(), 30);
    assert_eq!(simulation.unacked.len(), 30);
}

#[test]
fn a_copy_is_sent_once_however_long_its_confirm_takes_and_only_then_is_the_original_acked() {
    let mut simulation = Simulation::new(&[("jobs", 1)], Plan::default());
    let original = simulation.next().unwrap().id;
    let job =
        simulation.receiver.start_move(Move { original, copy: message("", Table::default(), b""), declaration: None });
    for _ in 0..100 {
        simulation.now += Duration::from_secs(10);
        simulation.exchange();
        assert!(simulation.receiver.take_answer(job).is_none() && simulation.unacked.len() == 1);
    }

    simulation.tell(COPIES, Method::Ack { tag: 1, multiple: false });
    simulation.exchange();

    assert!(
        matches!(simulation.receiver.take_answer(job), Some(Ok(Answer::Moved(_)))) && simulation.unacked.is_empty()
    );
    assert_eq!(simulation.heard.iter().filter(|method| matches!(method, Method::Publish { .. })).count(), 1);
}

#[test]
fn a_cancel_while_a_job_runs_makes_that_job_overdue_and_disturbs_no_other_queue() {
    let mut simulation = Simulation::new(&[("slow", 1), ("other", 1)], Plan { ceiling: Some(1), ..Plan::default() });
    let (slow, other) = (simulation.next().unwrap().id, simulation.next().unwrap().id);

    simulation.tell(FIRST_QUEUE, Method::Cancel { consumer: Vec::new(), nowait: true });

    assert!(simulation.next().unwrap().redelivered);
    let Simulation { receiver, connection, .. } = &mut simulation;
    assert_eq!([slow, other].map(|id| receiver.is_overdue(id)), [true, false]);
    assert_eq!([slow, other].map(|id| receiver.settle(connection, id, Settlement::Ack)), [false, true]);
    assert_eq!(receiver.take_notices().len(), 2);
}

#[test]
fn a_setup_that_goes_unanswered_ends_the_connection() {
    let mut simulation = Simulation::new(&[("jobs", 0)], Plan::default());
    simulation.is_silent = true;
    simulation.exchange();
    let Simulation { receiver, connection, now, .. } = &mut simulation;
    assert!(receiver.advance(connection, *now + Duration::from_secs(3)).is_ok());
    assert_eq!(receiver.advance(connection, *now + Duration::from_secs(4)).unwrap_err().kind, Kind::TimedOut);
}

#[test]
fn only_a_cause_that_can_pass_is_waited_out() {
    let stopped = "NOT_FOUND - home node 'rabbit@b' of durable queue 'jobs' in vhost '/' is down or inaccessible";
    let refusal = |code, text: &str| Error::from_broker(Kind::Refused, code, text.as_bytes());
    let cases = [
        (Error::unreachable("reset"), true),
        (refusal(404, stopped), true),
        (refusal(405, "locked"), true),
        (refusal(404, "in any words"), false),
        (refusal(403, "forbidden"), false),
        (Error::new(Kind::Authentication, "refused"), false),
    ];
    for (cause, is_waited_out) in cases {
        let Simulation { mut receiver, now, .. } = Simulation::new(&[("jobs", 0)], Plan::default());
        receiver.disconnected(cause, now);
        assert_eq!((receiver.may_connect(now), receiver.failure().is_none()), (is_waited_out, is_waited_out));
    }
}
