//! Through `vorpal-bunny-gateway`: one round trip for a batch of messages.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use vorpal_bunny_proto::amqp::{Method, ReplyMessage};
use vorpal_bunny_proto::jsonrpc::additions::{self, MAX_BATCH, Report};
use vorpal_bunny_proto::jsonrpc::{Announcement, Called, Fault, TOO_LARGE, fields};
use vorpal_bunny_proto::outbox::{History, Outbox, Parcel};
use vorpal_bunny_proto::{Error, Result, topology};

use super::interface::{Link, PublishId, probed, unanswered};
use super::ladder::repair_by_calls;
use crate::http::{Answer, Service};
use crate::net::{CLOSE_TIMEOUT, time_left};

/// Enough to keep the broker busy, and little enough to be confirmed well within a deadline.
const BATCH_BYTES: usize = 4 << 20;
/// Room for the JSON in front of the records.
const ENVELOPE: usize = 128;
/// The gateway waits the whole of a request's timeout, and its word that no reply came may take this much longer.
const GRACE: Duration = Duration::from_millis(250);

pub struct GatewayLink {
    service: Service,
    max_bytes: usize,
    batch_bytes: usize,
    /// The batch that the gateway is still working on, and how often it has said so.
    pending: Option<(Vec<Parcel<PublishId>>, usize)>,
}

impl GatewayLink {
    pub fn new(service: Service, announcement: &Announcement) -> Self {
        Self {
            service,
            max_bytes: announcement.max_request_bytes.saturating_sub(ENVELOPE),
            batch_bytes: BATCH_BYTES,
            pending: None,
        }
    }

    fn send(&mut self, batch: &[Parcel<PublishId>], deadline: Instant) -> Answer<Report> {
        if batch[0].message.record().len() > self.max_bytes {
            return Ok(Err(additions::too_large("message", self.max_bytes + ENVELOPE).into()));
        }
        self.service.call_with_bytes(additions::PUBLISH, batch.iter().map(|parcel| parcel.message.record()), deadline)
    }

    /// A session drops its link on most outages, and each would leave a token behind.
    fn heard(&mut self, error: Error, deadline: Instant) -> Error {
        if error.kind.ends_link() {
            self.service.close(deadline.min(Instant::now() + CLOSE_TIMEOUT));
        }
        error
    }

    /// What to report of a `fault` in answer to a procedure that the PHP method `feature` needs.
    fn refusal(&mut self, fault: &Fault, feature: &str, deadline: Instant) -> Error {
        match fault {
            _ if fault.is_no_such_procedure() => Error::invalid(format!(
                "this gateway is too old for {feature}: upgrade vorpal-bunny-gateway, or use AMQP"
            )),
            _ if fault.is_session_gone() => explain(fault),
            _ => self.heard(explain(fault), deadline),
        }
    }

    fn take_batch(&self, outbox: &mut Outbox<PublishId>) -> Vec<Parcel<PublishId>> {
        let mut bytes = 0;
        let fitting = outbox.waiting.iter().take(MAX_BATCH).take_while(|parcel| {
            bytes += parcel.message.record().len();
            bytes <= self.batch_bytes.min(self.max_bytes)
        });
        let count = fitting.count().max(1);
        outbox.waiting.drain(..count).collect()
    }
}

impl Link for GatewayLink {
    fn advance(&mut self, outbox: &mut Outbox<PublishId>, deadline: Option<Instant>) -> Result<()> {
        let has_work = outbox.finished.is_empty() && (self.pending.is_some() || !outbox.waiting.is_empty());
        let Some(deadline) = deadline.filter(|_| has_work) else { return Ok(()) };
        let (batch, rounds) = self.pending.take().unwrap_or_else(|| (self.take_batch(outbox), 0));
        let answer = match rounds {
            0 => self.send(&batch, deadline),
            _ => self.service.call(additions::AWAIT, [(); 0], deadline),
        };
        let (error, history) = match answer {
            // Each round means at least one confirm.
            Ok(Ok(report)) if report.pending && rounds <= batch.len() => {
                self.pending = Some((batch, rounds + 1));
                return Ok(());
            }
            Ok(Ok(report)) if report.is_about(batch.len()) => {
                let applied = apply(report, batch, outbox).map_err(|outage| self.heard(outage, deadline));
                return repair_by_calls(self, applied, outbox, deadline);
            }
            // A proxy's limit is known only by meeting it.
            Ok(Err(fault)) if fault.code == TOO_LARGE && batch.len() > 1 => {
                self.batch_bytes = batch.iter().map(|parcel| parcel.message.record().len()).sum::<usize>() / 2;
                outbox.put_back(batch.into_iter(), History::Unsent);
                return Ok(());
            }
            Ok(Ok(_)) => (unexpected(), History::Unanswered),
            Ok(Err(fault)) if fault.is_session_gone() => (explain(&fault), History::Unsent),
            Ok(Err(fault)) if fault.cause().is_some() => (self.heard(explain(&fault), deadline), History::Unsent),
            Ok(Err(fault)) => (explain(&fault), History::Unanswered),
            Err(error) if self.service.was_sent() => (error, History::Unanswered),
            Err(error) => (error, History::Unsent),
        };
        if error.kind.is_outage() || rounds > 0 {
            outbox.put_back(batch.into_iter(), if rounds > 0 { History::Unanswered } else { history });
            return Err(error);
        }
        batch.into_iter().for_each(|parcel| outbox.finish(parcel, Err(error.clone())));
        Ok(())
    }

    fn call(&mut self, method: &Method, deadline: Instant) -> Result<Method> {
        let mut encoded = Vec::new();
        method.encode(&mut encoded);
        match self.service.call_with_bytes::<Called>(additions::INVOKE, [&encoded[..]].into_iter(), deadline) {
            Ok(Ok(called)) => {
                fields::read_method(&called.method, &called.args).ok_or_else(|| unanswered(method, unexpected()))
            }
            Ok(Err(fault)) if fault.is_session_gone() => Err(explain(&fault)),
            Ok(Err(fault)) => {
                Err(self.heard(fault.cause().unwrap_or_else(|| unanswered(method, unexpected())), deadline))
            }
            Err(error) if self.service.was_sent() => Err(unanswered(method, error)),
            Err(error) => Err(error),
        }
    }

    fn probe(&mut self, deadline: Instant) -> Result<()> {
        probed(self.call(&topology::inspect_exchange(b"amq.direct")?, deadline))
    }

    fn ping(&mut self, deadline: Instant) -> Result<()> {
        let answer = self.service.call_with_bytes::<IgnoredAny>(additions::PING, std::iter::empty(), deadline)?;
        answer.map(drop).map_err(|fault| self.refusal(&fault, "ping()", deadline))
    }

    fn request(&mut self, request: &mut Parcel<()>, deadline: Instant) -> Result<ReplyMessage> {
        let record = request.message.record();
        if record.len() > self.max_bytes {
            return Err(additions::too_large("message", self.max_bytes + ENVELOPE));
        }
        let milliseconds = time_left(deadline).as_micros().div_ceil(1000).max(1) as u64;
        let answer =
            self.service.call_for_bytes::<Report>(additions::REQUEST, [milliseconds], record, deadline + GRACE);
        let (error, was_sent) = match answer {
            Ok(Ok((mut report, attached))) if report.is_about(1) => match report.failures.pop() {
                None => return additions::read_reply(&attached).ok_or_else(|| unexpected().unconfirmed()),
                Some(failure) => (self.heard(failure.error, deadline), failure.sent),
            },
            Ok(Ok(_)) => (unexpected(), true),
            Ok(Err(fault)) => {
                (self.refusal(&fault, "request()", deadline), fault.cause().is_none() && fault.code != 404)
            }
            Err(error) => (error, self.service.was_sent()),
        };
        if was_sent {
            request.history = History::Unanswered;
        }
        Err(error)
    }

    fn close(mut self: Box<Self>, deadline: Instant) {
        self.service.close(deadline);
    }
}

fn apply(report: Report, batch: Vec<Parcel<PublishId>>, outbox: &mut Outbox<PublishId>) -> Result<()> {
    let mut failures = report.failures.into_iter().peekable();
    let (mut unfinished, mut outcome) = (Vec::new(), Ok(()));
    for (index, mut parcel) in batch.into_iter().enumerate() {
        match failures.next_if(|failure| failure.index == index) {
            Some(failure) if failure.error.kind.is_outage() => {
                if failure.sent {
                    parcel.history = History::Unanswered;
                }
                unfinished.push(parcel);
                outcome = Err(failure.error);
            }
            failure => outbox.finish(parcel, failure.map_or(Ok(()), |failure| Err(failure.error))),
        }
    }
    outbox.put_back(unfinished.into_iter(), History::Unsent);
    outcome
}

fn explain(fault: &Fault) -> Error {
    match fault.cause() {
        Some(cause) => cause,
        None if fault.is_session_gone() => Error::unreachable("the gateway's session has expired"),
        None => unexpected(),
    }
}

fn unexpected() -> Error {
    Error::unreachable("the gateway's answer does not fit the request")
}
