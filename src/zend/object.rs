//! PHP objects that carry Rust state. A mock, whose constructor never ran, has none.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::offset_of;
use std::rc::Rc;

use ext_php_rs::ffi::{
    HashTable, ext_php_rs_zend_object_alloc, object_properties_init, std_object_handlers, zend_object_handlers,
    zend_object_std_dtor, zend_object_std_init, zend_std_get_properties,
};
use ext_php_rs::types::{ZendObject, Zval};
use ext_php_rs::zend::ClassEntry;
use once_cell::sync::Lazy;

use super::{Abort, Outcome, value};

#[repr(C)]
struct Native {
    state: RefCell<Option<Rc<dyn Any>>>,
    /// PHP values that the state needs, kept where the cycle collector sees them.
    held: RefCell<Vec<Zval>>,
    /// Last, since the declared properties follow it.
    object: ZendObject,
}

static HANDLERS: Lazy<zend_object_handlers> = Lazy::new(|| zend_object_handlers {
    offset: offset_of!(Native, object) as c_int,
    free_obj: Some(free),
    clone_obj: None,
    get_gc: Some(list_held),
    // SAFETY: a constant table of the engine's.
    ..unsafe { std_object_handlers }
});

pub(super) unsafe extern "C" fn create(class: *mut ClassEntry) -> *mut ZendObject {
    // SAFETY: the engine calls this during a request. The block has room for the class's properties.
    unsafe {
        let native = ext_php_rs_zend_object_alloc(size_of::<Native>(), class).cast::<Native>();
        (&raw mut (*native).state).write(RefCell::default());
        (&raw mut (*native).held).write(RefCell::default());
        let object = &raw mut (*native).object;
        zend_object_std_init(object, class);
        object_properties_init(object, class);
        (*object).handlers = &*HANDLERS;
        object
    }
}

unsafe extern "C" fn free(object: *mut ZendObject) {
    // SAFETY: the engine calls this once for each object from `create`, at the latest as the request ends.
    unsafe {
        let native = native_at(object);
        // Dropped last: a listener's destructor must find the weak references to this object cleared.
        let _owned = (native.state.take(), native.held.take());
        zend_object_std_dtor(object);
    }
}

unsafe extern "C" fn list_held(object: *mut ZendObject, values: *mut *mut Zval, count: *mut c_int) -> *mut HashTable {
    // SAFETY: the collector calls this with an object from `create`, and runs no PHP code while it uses the list.
    unsafe {
        let held = &mut *native_at(object).held.as_ptr();
        (*values, *count) = (held.as_mut_ptr(), held.len() as c_int);
        zend_std_get_properties(object)
    }
}

/// # Safety
/// `object` came from `create`, and outlives `'a`.
unsafe fn native_at<'a>(object: *mut ZendObject) -> &'a Native {
    // SAFETY: as the caller promises.
    unsafe { &*object.byte_sub(offset_of!(Native, object)).cast() }
}

fn native(value: &Zval) -> &Native {
    // SAFETY: callers pass `$this` or an object whose class they checked, and only `create` sets these handlers.
    unsafe {
        assert!(std::ptr::eq((*value.value.obj).handlers, &*HANDLERS), "the object is one of ours");
        native_at(value.value.obj)
    }
}

pub fn instantiate(class: &ClassEntry) -> Zval {
    value::of_object(&mut ZendObject::new(class))
}

/// Shared, so that it survives whatever PHP code does to the object during a call.
pub fn state<T: 'static>(object: &Zval) -> Outcome<Rc<T>> {
    let state = native(object).state.borrow().clone();
    state
        .and_then(|state| state.downcast().ok())
        .ok_or_else(|| Abort::misuse("The object is not initialized: its constructor has not run"))
}

pub fn initialize<T: 'static>(object: &Zval, state: Rc<T>) -> Outcome<()> {
    if native(object).state.borrow().is_some() {
        return Err(Abort::misuse("The object is already initialized"));
    }
    native(object).state.replace(Some(state));
    Ok(())
}

pub fn hold(object: &Zval, value: Zval) {
    native(object).held.borrow_mut().push(value);
}

pub fn held(object: &Zval, position: usize) -> Zval {
    native(object).held.borrow()[position].shallow_clone()
}

/// Sets the first declared properties, in their order. The values have the declared types.
pub fn set_declared<const N: usize>(object: &Zval, values: [Zval; N]) {
    for (position, value) in values.into_iter().enumerate() {
        // SAFETY: the slot exists, as the assertion shows.
        unsafe { *slot(object, position) = value };
    }
}

pub fn declared_string(object: &Zval, position: usize) -> Zval {
    // SAFETY: as above.
    let declared = unsafe { &*slot(object, position) };
    if declared.is_string() { declared.shallow_clone() } else { value::string("") }
}

fn slot(object: &Zval, position: usize) -> *mut Zval {
    assert!(position < native(object).object.get_class_entry().default_properties_count as usize);
    // SAFETY: the engine allocates a slot for each declared property behind the object.
    unsafe { (&raw mut (*object.value.obj).properties_table).cast::<Zval>().add(position) }
}
