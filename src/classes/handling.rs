//! Runs a worker's handler, and settles its deliveries by how that ended.

use std::time::{Duration, Instant};

use ext_php_rs::types::Zval;
use ext_php_rs::zend::ce;
use vorpal_bunny_client::consume::overdue_reason;
use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::retry::{Disposal, Fate, Reason};
use vorpal_bunny_proto::{Error, Printable};

use super::receipt::Receipt;
use super::worker_settings::{Settings, call_hook};
use super::{delivery, exceptions};
use crate::request::{self, Run, Scope, ScriptSignals, SubscriptionHandle};
use crate::zend::{Abort, Outcome, builtin, engine, object, sapi, value};

pub const IDLE_TICK: Duration = Duration::from_secs(1);
/// How often signals are looked at while the broker has not confirmed a copy.
const COPY_TICK: Duration = Duration::from_millis(100);
/// How long to wait for the broker to deliver an overdue job again. Another worker may get it instead.
const OVERDUE_WAIT: Duration = Duration::from_secs(1);
const MAX_LOGGED_BYTES: usize = 2000;

pub struct Handling<'a> {
    pub source: &'a SubscriptionHandle,
    pub bunny: &'a Zval,
    pub handler: &'a Zval,
    pub settings: &'a Settings,
    pub run: &'a Run,
    pub script_signals: ScriptSignals,
}

impl Handling<'_> {
    pub fn dispatch_signals(&self) -> Outcome<()> {
        self.run.handling_signals(|| self.script_signals.dispatch())
    }

    pub fn should_stop(&self) -> bool {
        self.settings.should_stop(self.run)
    }

    /// Returns whether the handler threw.
    pub fn handle_alone(&self, delivery: &Zval) -> Outcome<bool> {
        let thrown = match self.settings.batching {
            Some(_) => self.call_handler(&value::list([delivery.shallow_clone()])),
            None => self.call_handler(delivery),
        }?;
        let has_thrown = thrown.is_some();
        self.conclude(|| std::iter::once(delivery), thrown).map(|()| has_thrown)
    }

    /// `batch` is a list of deliveries.
    pub fn handle_batch(&self, batch: &Zval) -> Outcome<()> {
        let deliveries = || value::entries(batch.array()).map(|(_, delivery)| delivery);
        let unsettled = || deliveries().filter(|delivery| is_unsettled(delivery));
        let thrown = self.call_handler(batch)?;
        let is_bug = thrown.as_ref().is_some_and(|thrown| value::is_instance(thrown, builtin::logic_exception()));
        if !(is_bug && deliveries().count() > 1 && unsettled().count() > 0) {
            return self.conclude(deliveries, thrown);
        }
        // Which of them is at fault shows only when each is handled alone.
        let mut any_failed = false;
        for delivery in unsettled() {
            any_failed |= self.handle_alone(delivery)?;
        }
        if let Some(thrown) = thrown.filter(|_| !any_failed) {
            sapi::log(&format!("a batch failed, and then each of its messages succeeded alone: {}", explain(&thrown)?));
        }
        Ok(())
    }

    pub fn fail_overdue(&self, delivery: Delivery) -> Outcome<()> {
        let delivery = delivery::create(delivery, self.source.id(), self.bunny)?;
        let thrown = exceptions::plain(&String::from_utf8_lossy(&overdue_reason().message));
        self.fail(|| std::iter::once(&delivery), &thrown)
    }

    /// Returns what it threw, which includes the failure of what it deferred.
    fn call_handler(&self, argument: &Zval) -> Outcome<Option<Zval>> {
        let scope = Scope::enter();
        let thrown = match engine::call_to_completion(self.handler, argument) {
            Ok(()) => None,
            Err(Abort::Throw(thrown)) => Some(thrown),
            Err(abort) => return Err(abort),
        };
        let failures = scope.flush();
        if thrown.is_none() && !failures.is_empty() {
            return exceptions::for_flush(failures).map(Some);
        }
        request::log_failures(&failures);
        Ok(thrown)
    }

    fn conclude<'d, I: Iterator<Item = &'d Zval>>(
        &self,
        deliveries: impl Fn() -> I,
        thrown: Option<Zval>,
    ) -> Outcome<()> {
        let is_error = thrown.as_ref().is_some_and(|thrown| value::is_instance(thrown, ce::error()));
        if is_error || self.should_stop() {
            self.source.with(|subscription| subscription.finish());
        }
        match &thrown {
            None => self.ack(deliveries())?,
            Some(thrown) => self.fail(&deliveries, thrown)?,
        }
        deliveries().try_for_each(|delivery| self.charge_if_overdue(delivery))?;
        thrown.filter(|_| is_error).map_or(Ok(()), |error| Err(Abort::Throw(error)))
    }

    fn ack<'d>(&self, deliveries: impl Iterator<Item = &'d Zval>) -> Outcome<()> {
        // The acks of a batch leave in one write.
        self.source.with(|subscription| subscription.cork(self.settings.batching.is_some()));
        let acked = deliveries.filter(|delivery| is_unsettled(delivery)).try_for_each(|delivery| {
            self.see_through(delivery, Disposal::Settle(Settlement::Ack))?.map(drop).map_err(copy_was_refused)
        });
        self.source.with(|subscription| subscription.cork(false));
        acked
    }

    fn fail<'d, I: Iterator<Item = &'d Zval>>(&self, deliveries: impl Fn() -> I, thrown: &Zval) -> Outcome<()> {
        let reason_for = |delivery| {
            // No listener for an event may only mean that this worker is older than its publisher.
            let is_unheard =
                receipt_of(delivery).was_unheard.get() && value::is_instance(thrown, builtin::domain_exception());
            let is_final = value::is_instance(thrown, builtin::logic_exception()) && !is_unheard;
            reason_of(thrown).map(|reason| Reason { is_final, ..reason })
        };
        // All copies are started first, so that the broker confirms them together. Any error comes up again below.
        for delivery in deliveries().filter(|delivery| is_unsettled(delivery)) {
            let reason = reason_for(delivery)?;
            receipt_of(delivery).with(|subscription, held| subscription.begin(held, Disposal::Fail(&reason)).ok());
        }
        let (mut first_refusal, mut is_reported) = (None, false);
        for delivery in deliveries().filter(|delivery| is_unsettled(delivery)) {
            let fate = self.see_through(delivery, Disposal::Fail(&reason_for(delivery)?))?.unwrap_or_else(|refusal| {
                first_refusal.get_or_insert(refusal);
                self.source.with(|subscription| subscription.finish());
                receipt_of(delivery).dispose(Disposal::Settle(Settlement::Release)).unwrap_or(Fate::TakenBack)
            });
            self.report(thrown, delivery, Some(fate))?;
            is_reported = true;
        }
        if !is_reported {
            deliveries().take(1).try_for_each(|delivery| self.report(thrown, delivery, None))?;
        }
        first_refusal.map_or(Ok(()), |refusal| Err(copy_was_refused(refusal)))
    }

    fn report(&self, thrown: &Zval, delivery: &Zval, fate: Option<Fate>) -> Outcome<()> {
        if let Some(on_error) = &self.settings.on_error {
            return call_hook(on_error, [thrown.shallow_clone(), delivery.shallow_clone()]);
        }
        let fate = fate.map_or("the handler had settled it".into(), |fate| fate.to_string());
        sapi::log(&format!("{} failed, and {fate}: {}", delivery::for_log(delivery), explain(thrown)?));
        Ok(())
    }

    /// Holds on to the message for as long as the broker takes over its copy, as during an alarm. The inner error is
    /// the broker's refusal of that copy.
    fn see_through(&self, delivery: &Zval, disposal: Disposal) -> Outcome<Result<Fate, Error>> {
        let receipt = receipt_of(delivery);
        if let Some(outcome) = receipt.try_dispose(disposal, None).transpose() {
            return Ok(outcome);
        }
        sapi::log(&format!(
            "{} is kept, and the worker waits, until the broker has confirmed its copy: {}",
            delivery::for_log(delivery),
            self.source.with(|subscription| subscription.why_slow()),
        ));
        let mut tick_at = Instant::now();
        loop {
            self.dispatch_signals()?;
            if self.should_stop() {
                return Ok(Ok(Fate::TakenBack));
            }
            if Instant::now() >= tick_at {
                self.settings.tick()?;
                tick_at = Instant::now() + IDLE_TICK;
            }
            if let Some(outcome) = receipt.try_dispose(disposal, Some(Instant::now() + COPY_TICK)).transpose() {
                return Ok(outcome);
            }
        }
    }

    fn charge_if_overdue(&self, delivery: &Zval) -> Outcome<()> {
        let receipt = receipt_of(delivery);
        let is_overdue = || receipt.with(|subscription, held| subscription.is_overdue(&held.delivery)) == Some(true);
        if receipt.fate() != Some(Fate::TakenBack) || !is_overdue() {
            return Ok(());
        }
        if let Some(again) = self.source.with(|subscription| subscription.take_overdue(OVERDUE_WAIT))? {
            return self.fail_overdue(again);
        }
        let what = delivery::for_log(delivery);
        sapi::log(&format!("{what} outlasted the broker's consumer timeout, and has gone back to its queue"));
        Ok(())
    }
}

fn receipt_of(delivery: &Zval) -> &Receipt {
    object::state(delivery).ok().expect("the worker made this delivery")
}

fn is_unsettled(delivery: &Zval) -> bool {
    receipt_of(delivery).fate().is_none()
}

fn copy_was_refused(refusal: Error) -> Abort {
    refusal.context("a failed message could not be copied, and stays in its queue").into()
}

fn reason_of(thrown: &Zval) -> Outcome<Reason> {
    let (file, line) = (engine::call_method(thrown, "getFile", [])?, engine::call_method(thrown, "getLine", [])?);
    Ok(Reason {
        message: engine::message_of(thrown)?,
        class: value::type_name(thrown).into(),
        location: [value::bytes(&file).unwrap_or_default(), format!(":{}", line.long().unwrap_or_default()).as_bytes()]
            .concat(),
        is_final: false,
    })
}

fn explain(thrown: &Zval) -> Outcome<String> {
    let reason = reason_of(thrown)?;
    let message = Printable(&reason.message[..reason.message.len().min(MAX_LOGGED_BYTES)]);
    Ok(format!("{}: {message} in {}", Printable(&reason.class), Printable(&reason.location)))
}
