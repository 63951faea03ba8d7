//! The class `DeadLetterIterator`, which `deadLetters()` returns.

use std::cell::Cell;

use ext_php_rs::flags::ClassFlags;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::ce;
use vorpal_bunny_client::consume::{Subscription, dead_letters};

use super::bunny::Bunny;
use super::dead_letter;
use super::entry::method;
use crate::request::SubscriptionHandle;
use crate::zend::{Abort, Call, Class, ClassSpec, MethodSpec, Outcome, object, value};

static CLASS: Class = Class::new();

/// What the object holds.
const BUNNY: usize = 0;
const CURRENT: usize = 1;

struct Listing {
    /// None where there were no letters.
    handle: Option<SubscriptionHandle>,
    position: Cell<u64>,
}

const METHODS: &[MethodSpec] = &[
    method!("current", &[], "?VorpalBunny\\DeadLetter", current),
    method!("key", &[], "int", |call| Ok(value::int(call.state::<Listing>()?.position.get()))),
    method!("next", &[], "void", next),
    method!("rewind", &[], "void", rewind),
    method!("valid", &[], "bool", |call| Ok(value::bool(!current(call)?.is_null()))),
];

pub fn register() -> ext_php_rs::error::Result<()> {
    CLASS.register(&ClassSpec {
        name: "VorpalBunny\\DeadLetterIterator",
        flags: ClassFlags::Final,
        interface: Some(ce::iterator),
        methods: &[METHODS],
        ..ClassSpec::NATIVE
    })
}

pub fn create(queue: &[u8], bunny: Zval) -> Outcome {
    let (handle, first) = match dead_letters::list(&object::state::<Bunny>(&bunny)?.config, queue)? {
        Some((listing, first)) => {
            let handle = SubscriptionHandle::new(listing);
            let first = dead_letter::create(first, handle.id(), &bunny)?;
            (Some(handle), first)
        }
        None => (None, Zval::null()),
    };
    let created = value::instantiate(CLASS.entry());
    object::initialize(&created, Listing { handle, position: Cell::new(0) })?;
    object::hold(&created, bunny);
    object::hold(&created, first);
    Ok(created)
}

fn current(call: &mut Call) -> Outcome {
    call.state::<Listing>()?;
    Ok(object::held(call.this(), CURRENT))
}

fn next(call: &mut Call) -> Outcome {
    let listing = call.state::<Listing>()?;
    let had_ended = object::held(call.this(), CURRENT).is_null();
    object::replace_held(call.this(), CURRENT, Zval::null())?;
    let Some(handle) = listing.handle.as_ref().filter(|_| !had_ended) else { return Ok(Zval::null()) };
    listing.position.set(listing.position.get() + 1);
    match handle.with(dead_letters::next) {
        Ok(Some(letter)) => {
            let letter = dead_letter::create(letter, handle.id(), &object::held(call.this(), BUNNY))?;
            object::replace_held(call.this(), CURRENT, letter)?;
        }
        end => {
            handle.with(Subscription::close);
            end?;
        }
    }
    Ok(Zval::null())
}

fn rewind(call: &mut Call) -> Outcome {
    match call.state::<Listing>()?.position.get() {
        0 => Ok(Zval::null()),
        _ => Err(Abort::misuse("The dead letters can be gone through once: call deadLetters() again")),
    }
}
