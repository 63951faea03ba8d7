//! Makes and throws exceptions.

use ext_php_rs::ffi::zend_throw_exception_object;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ClassEntry, ce};

use super::{ffi, value};

/// With the file, line and trace of the running call. It is not thrown yet.
pub fn create(class: &ClassEntry, message: &str, code: u16) -> Zval {
    let exception = value::instantiate(class);
    set_property(&exception, "message", value::string(message));
    set_property(&exception, "code", value::int(code));
    exception
}

/// An exception that is already in flight becomes the new one's previous.
pub fn throw(mut exception: Zval) {
    assert!(exception.is_object());
    // SAFETY: we are in a method call, and the engine takes over our reference.
    unsafe { zend_throw_exception_object(&raw mut exception) };
    std::mem::forget(exception);
}

pub fn clear_trace(exception: &Zval) {
    set_property_as(ce::exception(), exception, "trace", value::list([]));
}

pub fn set_property(object: &Zval, name: &str, value: Zval) {
    set_property_as(object.object().expect("it is an object").get_class_entry(), object, name, value);
}

fn set_property_as(scope: &ClassEntry, object: &Zval, name: &str, mut value: Zval) {
    assert!(object.is_object());
    let scope = std::ptr::from_ref(scope).cast_mut();
    // SAFETY: during a request. The engine only reads the scope, and takes a reference of its own to the value.
    unsafe { ffi::zend_update_property(scope, object.value.obj, name.as_ptr().cast(), name.len(), &raw mut value) };
}
