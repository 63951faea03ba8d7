//! PHP's own coercion, for the values inside an array argument.

use ext_php_rs::ffi::{ZEND_INTERNAL_FUNCTION, ext_php_rs_executor_globals};
use ext_php_rs::types::Zval;

use super::outcome::Outcome;
use super::{engine, ffi};

pub const INT: u32 = ffi::MAY_BE_LONG;
pub const FLOAT: u32 = ffi::MAY_BE_DOUBLE;
pub const STRING: u32 = ffi::MAY_BE_STRING;

/// What a parameter with this union of `types` would get for `given`, which is of none of them. Where PHP would
/// throw a `TypeError`, `given` comes back as it is.
pub fn coerce(given: &Zval, types: u32) -> Outcome {
    let mut value = given.dereference().shallow_clone();
    // SAFETY: during a request, on a value of our own. That may run `__toString()` or an error handler.
    engine::guarded(|| unsafe { ffi::zend_verify_scalar_type_hint(types, &raw mut value, is_caller_strict(), false) })?;
    Ok(value)
}

/// As [`coerce`], for a value that may be of one of the `types` already.
pub fn coerce_unless(given: &Zval, is_exact: impl Fn(&Zval) -> bool, types: u32) -> Outcome {
    if is_exact(given.dereference()) { Ok(given.dereference().shallow_clone()) } else { coerce(given, types) }
}

/// Whether the nearest PHP code has declared `strict_types`. It need not be the direct caller: `dispatch()` calls
/// `publish()`.
fn is_caller_strict() -> bool {
    // SAFETY: the frames below a running call, and their functions, stay where they are until it returns.
    unsafe {
        let innermost = (*ext_php_rs_executor_globals()).current_execute_data.as_ref();
        std::iter::successors(innermost, |frame| frame.prev_execute_data.as_ref())
            .filter_map(|frame| frame.func.as_ref())
            .find(|function| u32::from(function.type_) != ZEND_INTERNAL_FUNCTION)
            .is_some_and(|function| function.common.fn_flags & ffi::ZEND_ACC_STRICT_TYPES != 0)
    }
}
