//! Classes that PHP cannot be built without.

use ext_php_rs::zend::ClassEntry;

use super::ffi;

macro_rules! classes {
        ($($name:ident = $entry:expr;)*) => {$(
            pub fn $name() -> &'static ClassEntry {
                // SAFETY: built-in extensions register these before our MINIT and free them after our MSHUTDOWN.
                unsafe { &*$entry }
            }
        )*};
    }

classes! {
    runtime_exception = ffi::spl_ce_RuntimeException;
    logic_exception = ffi::spl_ce_LogicException;
    domain_exception = ffi::spl_ce_DomainException;
    invalid_argument_exception = ffi::spl_ce_InvalidArgumentException;
    generator = ffi::zend_ce_generator;
    date_interval = ffi::php_date_get_interval_ce();
    date_time_interface = ffi::php_date_get_interface_ce();
}

/// No header declares this one.
pub fn json_exception() -> &'static ClassEntry {
    ClassEntry::try_find("JsonException").expect("JSON is built in")
}
