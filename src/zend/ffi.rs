//! What ext-php-rs does not bind. These signatures are the same in PHP 8.2 and 8.5.

use std::ffi::{c_char, c_int, c_void};

use ext_php_rs::ffi::{HashTable, zend_class_entry, zend_object, zend_string, zend_type, zval};

pub const ACC_READONLY: u32 = 1 << 7;
pub const MAY_BE_STATIC: u32 = 1 << 15;
pub const ATTRIBUTE_PERSISTENT: u32 = 1;

unsafe extern "C" {
    pub fn zend_parse_parameter(flags: c_int, number: u32, argument: *mut zval, spec: *const c_char, ...) -> c_int;
    pub fn zend_argument_type_error(number: u32, format: *const c_char, ...);
    pub fn zend_zval_type_name(value: *const zval) -> *const c_char;
    pub fn zend_clear_exception();
    pub fn php_log_err_with_severity(message: *const c_char, severity: c_int);
    pub fn _call_user_function_impl(
        object: *mut zval,
        callable: *mut zval,
        result: *mut zval,
        count: u32,
        arguments: *mut zval,
        named: *mut HashTable,
    ) -> c_int;
    pub fn zend_update_property(
        scope: *const zend_class_entry,
        object: *mut zend_object,
        name: *const c_char,
        length: usize,
        value: *mut zval,
    );
    pub fn zend_declare_typed_property(
        class: *mut zend_class_entry,
        name: *mut zend_string,
        default: *mut zval,
        flags: c_int,
        comment: *mut zend_string,
        kind: zend_type,
    ) -> *mut c_void;
    pub fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut zend_string,
        count: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut c_void;
}

/// Classes that PHP cannot be built without.
pub mod builtin {
    use ext_php_rs::zend::ClassEntry;

    unsafe extern "C" {
        static spl_ce_RuntimeException: *const ClassEntry;
        static spl_ce_LogicException: *const ClassEntry;
        static spl_ce_DomainException: *const ClassEntry;
        static spl_ce_InvalidArgumentException: *const ClassEntry;
        static zend_ce_generator: *const ClassEntry;
        static php_json_exception_ce: *const ClassEntry;
        fn php_date_get_interface_ce() -> *const ClassEntry;
    }

    macro_rules! classes {
        ($($name:ident = $entry:expr;)*) => {$(
            pub fn $name() -> &'static ClassEntry {
                // SAFETY: built-in extensions register these before our MINIT and free them after our MSHUTDOWN.
                unsafe { &*$entry }
            }
        )*};
    }

    classes! {
        runtime_exception = spl_ce_RuntimeException;
        logic_exception = spl_ce_LogicException;
        domain_exception = spl_ce_DomainException;
        invalid_argument_exception = spl_ce_InvalidArgumentException;
        generator = zend_ce_generator;
        json_exception = php_json_exception_ce;
        date_time_interface = php_date_get_interface_ce();
    }
}
