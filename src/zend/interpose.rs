//! Puts a handler of ours in front of one of PHP's own functions.

use std::sync::atomic::{AtomicPtr, Ordering};

use ext_php_rs::ffi::{ext_php_rs_compiler_globals, zend_function, zend_hash_str_find_ptr_lc};
use ext_php_rs::types::Zval;
use ext_php_rs::zend::ExecuteData;

type Handler = unsafe extern "C" fn(*mut ExecuteData, *mut Zval);

pub struct Interposed {
    name: &'static str,
    /// Set anew by each MINIT, as Apache's graceful restart runs another.
    original: AtomicPtr<()>,
}

impl Interposed {
    pub const fn new(name: &'static str) -> Self {
        Self { name, original: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// In MINIT. It does nothing where the function does not exist.
    pub fn install(&self, handler: extern "C" fn(&mut ExecuteData, &mut Zval)) {
        // SAFETY: in MINIT the table holds only internal functions, and none is running. A reference is passed as a
        // pointer is.
        unsafe {
            let functions = (*ext_php_rs_compiler_globals()).function_table;
            let found = zend_hash_str_find_ptr_lc(functions, self.name.as_ptr().cast(), self.name.len());
            if let Some(slot) =
                found.cast::<zend_function>().as_mut().and_then(|it| it.internal_function.handler.as_mut())
            {
                self.original.store(*slot as *mut (), Ordering::Relaxed);
                *slot = std::mem::transmute::<extern "C" fn(&mut ExecuteData, &mut Zval), Handler>(handler);
            }
        }
    }

    /// From the handler, with the arguments that it was given.
    pub fn call_original(&self, frame: &mut ExecuteData, result: &mut Zval) {
        // SAFETY: `install` has stored a handler, and the engine has set up this frame for that very function.
        unsafe { std::mem::transmute::<*mut (), Handler>(self.original.load(Ordering::Relaxed))(frame, result) }
    }
}
