//! Runs PHP code, and catches however it ends.

use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;

use ext_php_rs::ffi::{ext_php_rs_executor_globals, zend_call_known_function, zend_fetch_function_str, zend_function};
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{CatchError, bailout, ce, try_catch};

use super::outcome::{Abort, Outcome};
use super::{builtin, ffi, value};

/// Runs `work`, which may run PHP code, and turns however that ends into a value.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Outcome<T> {
    let result = try_catch(AssertUnwindSafe(work)).map_err(|error| match error {
        CatchError::Bailout => Abort::Bailout,
        other => Abort::misuse(&other.to_string()),
    })?;
    // SAFETY: during a request the executor's globals are this thread's, and so is its exception.
    unsafe {
        match (*ext_php_rs_executor_globals()).exception.as_mut() {
            None => Ok(result),
            Some(thrown) if thrown.instance_of(ce::throwable()) => {
                let thrown = value::of_object(thrown);
                ffi::zend_clear_exception();
                Err(Abort::Throw(thrown))
            }
            Some(_) => Err(Abort::Pending),
        }
    }
}

pub fn is_unwinding() -> bool {
    // SAFETY: as above.
    unsafe { !(*ext_php_rs_executor_globals()).exception.is_null() }
}

/// Goes on with a fatal error that [`guarded`] has caught. Whatever is still on the Rust stack is leaked.
pub fn resume_bailout() -> ! {
    // SAFETY: we are in a method call, so the engine has somewhere to jump to.
    unsafe { bailout() }
}

/// Identifies one call of a function for as long as it runs or is suspended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameId(usize);

/// The running call, its caller, and so on. The caller of a Fiber is whoever last started or resumed it.
pub fn call_stack() -> impl Iterator<Item = FrameId> {
    // SAFETY: during a request, and the frames below a running call stay where they are until it returns.
    let innermost = unsafe { (*ext_php_rs_executor_globals()).current_execute_data.as_ref() };
    // SAFETY: as above.
    std::iter::successors(innermost, |frame| unsafe { frame.prev_execute_data.as_ref() })
        .map(|frame| FrameId(std::ptr::from_ref(frame) as usize))
}

pub fn current_frame() -> FrameId {
    call_stack().next().expect("we are in a method call")
}

pub fn is_in_fiber() -> bool {
    // SAFETY: as above.
    unsafe { !(*ext_php_rs_executor_globals()).active_fiber.is_null() }
}

pub fn call<const N: usize>(callable: &Zval, arguments: [Zval; N]) -> Outcome {
    let (mut callable, mut arguments, mut result) = (callable.shallow_clone(), arguments, Zval::null());
    // SAFETY: during a request. The engine borrows the values and writes the result.
    guarded(|| unsafe {
        ffi::_call_user_function_impl(
            null_mut(),
            &raw mut callable,
            &raw mut result,
            N as u32,
            arguments.as_mut_ptr(),
            null_mut(),
        )
    })?;
    Ok(result)
}

/// Calls a handler or a listener, whose return counts as its work being done.
pub fn call_to_completion(callable: &Zval, argument: &Zval) -> Outcome<()> {
    let result = call(callable, [argument.shallow_clone()])?;
    if value::is_instance(&result, builtin::generator()) {
        return Err(Abort::misuse("The handler is a generator, so none of it has run: it must not yield"));
    }
    // React's and Guzzle's promises have `then()`, and Amp's futures `await()`.
    if value::has_method(&result, "then") || value::has_method(&result, "await") {
        return Err(Abort::misuse(
            "The handler returned a promise, so its work is not done: it must wait for that itself",
        ));
    }
    // That may run a destructor.
    guarded(|| drop(result))
}

/// Through PHP's own dispatch, so that a subclass or a mock gets the call.
pub fn call_method<const N: usize>(object: &Zval, name: &str, arguments: [Zval; N]) -> Outcome {
    call(&method(object, name), arguments)
}

pub fn closure_of(callable: &Zval) -> Outcome {
    call(&value::string("Closure::fromCallable"), [callable.shallow_clone()])
}

pub fn method(object: &Zval, name: &str) -> Zval {
    value::list([object.shallow_clone(), value::string(name)])
}

/// A function of PHP's own, which the build or `disable_functions` may have left out.
#[derive(Clone, Copy)]
pub struct Builtin(*mut zend_function);

impl Builtin {
    pub fn find(name: &str) -> Option<Self> {
        // SAFETY: during a request, and the function outlives it.
        Some(Self(unsafe { zend_fetch_function_str(name.as_ptr().cast(), name.len()) }))
            .filter(|found| !found.0.is_null())
    }

    pub fn call<const N: usize>(self, mut arguments: [Zval; N]) -> Outcome {
        let mut result = Zval::null();
        // SAFETY: during a request. The engine borrows the values and writes the result.
        guarded(|| unsafe {
            zend_call_known_function(
                self.0,
                null_mut(),
                null_mut(),
                &raw mut result,
                N as u32,
                arguments.as_mut_ptr(),
                null_mut(),
            )
        })?;
        Ok(result)
    }
}

pub fn call_builtin<const N: usize>(name: &str, arguments: [Zval; N]) -> Outcome {
    Builtin::find(name)
        .ok_or_else(|| Abort::misuse(&format!("VorpalBunny needs {name}(), which is disabled")))?
        .call(arguments)
}

pub fn message_of(throwable: &Zval) -> Outcome<Vec<u8>> {
    Ok(value::bytes(&call_method(throwable, "getMessage", [])?).unwrap_or_default().to_vec())
}
