//! The class `DeadLetter`.

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::Zval;
use vorpal_bunny_client::consume::dead_letters;
use vorpal_bunny_proto::consume::{Delivery, Settlement};
use vorpal_bunny_proto::retry::{Disposal, FailureRecord, Fate, queues};

use super::bunny::Bunny;
use super::delivery;
use super::entry::method;
use super::receipt::{Receipt, intended_fate};
use crate::request::SubscriptionId;
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, builtin, engine, exception, object, value};

static CLASS: Class = Class::new();

const PROPERTIES: &[&str] = &[
    "readonly VorpalBunny\\Delivery $delivery",
    "readonly int $attempts",
    "readonly ?string $exception",
    "readonly ?string $error",
    "readonly ?string $location",
    "readonly ?string $host",
    "readonly ?DateTimeImmutable $failed_at",
];
const DELIVERY: usize = 0;
/// The object holds the `VorpalBunny` that listed it.
const BUNNY: usize = 0;

/// Shows that a listing made the object.
struct Listed;

const METHODS: &[MethodSpec] = &[
    method!("replay", &[], "void", |call| dispose(call, Disposal::Replay)),
    method!("discard", &[], "void", |call| dispose(call, Disposal::Settle(Settlement::Ack))),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    CLASS.register(&ClassSpec {
        name: "VorpalBunny\\DeadLetter",
        flags: ClassFlags::Final,
        properties: PROPERTIES,
        methods: &[METHODS],
        ..ClassSpec::NATIVE
    })
}

pub fn create(letter: Delivery, listing: SubscriptionId, bunny: &Zval) -> Outcome {
    let queue = queues::owner_of_dead(&letter.queue).unwrap_or_default();
    let record = listing.with(|listing| FailureRecord::of(&listing.envelope(&letter), queue)).unwrap_or_default();
    let date = |unix_ms: i64| {
        let text = value::string(format!("@{}.{:03}", unix_ms / 1000, unix_ms % 1000));
        engine::call_builtin("date_create_immutable", [text])
    };
    // Anyone may have written the header, so it need not be a date.
    let failed_at = record.unix_ms.filter(|unix_ms| *unix_ms >= 0).map(date).transpose()?.filter(Zval::is_object);
    let declared = [
        delivery::create(letter, listing, bunny)?,
        value::int(record.attempts),
        value::nullable_string(record.exception),
        value::nullable_string(record.error),
        value::nullable_string(record.location),
        value::nullable_string(record.host),
        failed_at.unwrap_or_else(Zval::null),
    ];
    let created = value::instantiate(CLASS.entry());
    object::set_declared(&created, declared);
    object::initialize(&created, Listed)?;
    object::hold(&created, bunny.shallow_clone());
    Ok(created)
}

fn dispose(call: &Call, disposal: Disposal) -> Outcome {
    call.state::<Listed>()?;
    let (delivery, bunny) = (object::declared(call.this(), DELIVERY), object::held(call.this(), BUNNY));
    let receipt = object::state::<Receipt>(&delivery)?;
    match receipt.fate() {
        Some(earlier) if earlier == intended_fate(disposal) => return Ok(Zval::null()),
        Some(earlier) if earlier != Fate::TakenBack => {
            let message = "this dead letter has already been settled in another way";
            return Err(Abort::Throw(exception::create(builtin::logic_exception(), message, 0)));
        }
        _ => {}
    }
    let is_listed = receipt.with(|listing, held| listing.holds(&held.delivery)) == Some(true);
    // Once the loop over the letters has ended, this one is back in the dead queue and has to be found there again.
    if !is_listed || receipt.dispose(disposal)? == Fate::TakenBack {
        let fate = dead_letters::dispose_later(&object::state::<Bunny>(&bunny)?.config, &receipt.delivery(), disposal)?;
        receipt.record(fate);
    }
    Ok(Zval::null())
}
