//! PHP objects that carry Rust state. A mock, whose constructor never ran, has none.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::ffi::c_int;
use std::mem::offset_of;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ext_php_rs::ffi::{
    HashTable, ext_php_rs_zend_object_alloc, object_properties_init, std_object_handlers, zend_object_handlers,
    zend_object_std_dtor, zend_object_std_init, zend_std_get_properties,
};
use ext_php_rs::flags::DataType;
use ext_php_rs::types::{ZendObject, Zval};
use ext_php_rs::zend::ClassEntry;
use once_cell::sync::Lazy;

use super::outcome::{Abort, Outcome};
use super::{engine, ffi, value};

#[repr(C)]
struct Native {
    /// Set once and dropped with the object, which PHP frees even after a fatal error.
    state: OnceCell<Box<dyn Any>>,
    /// PHP values that the state needs, kept where the cycle collector sees them.
    held: RefCell<Vec<Zval>>,
    /// Last, since the declared properties follow it.
    object: ZendObject,
}

static HANDLERS: Lazy<zend_object_handlers> = Lazy::new(|| zend_object_handlers {
    offset: offset_of!(Native, object) as _,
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
        (&raw mut (*native).state).write(OnceCell::new());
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
    let (state, held) = unsafe {
        let native = &mut *object.byte_sub(offset_of!(Native, object)).cast::<Native>();
        let owned = (native.state.take(), std::mem::take(native.held.get_mut()));
        zend_object_std_dtor(object);
        owned
    };
    // A panic that reached the engine would abort the process. Its message has been printed.
    catch_unwind(AssertUnwindSafe(|| drop(state))).ok();
    // Dropped last: a listener's destructor must find the weak references to this object cleared.
    drop(held);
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

/// Panics unless the value is an object of one of our native classes.
fn native(value: &Zval) -> &Native {
    let object = value.object().filter(|object| std::ptr::eq(object.handlers, &*HANDLERS));
    assert!(object.is_some(), "the value is an object of ours");
    // SAFETY: it is an object, only `create` sets these handlers, and the value keeps it alive.
    unsafe { native_at(value.value.obj) }
}

pub fn state<T: 'static>(object: &Zval) -> Outcome<&T> {
    (native(object).state.get().and_then(|state| state.downcast_ref()))
        .ok_or_else(|| Abort::misuse("The object is not initialized: its constructor has not run"))
}

pub fn initialize<T: 'static>(object: &Zval, state: T) -> Outcome<()> {
    native(object).state.set(Box::new(state)).map_err(|_| Abort::misuse("The object is already initialized"))
}

/// Returns its position.
pub fn hold(object: &Zval, value: Zval) -> usize {
    let mut held = native(object).held.borrow_mut();
    held.push(value);
    held.len() - 1
}

/// Letting go of the old value may run a destructor.
pub fn replace_held(object: &Zval, position: usize, value: Zval) -> Outcome<()> {
    let old = std::mem::replace(&mut native(object).held.borrow_mut()[position], value);
    engine::guarded(|| drop(old))
}

pub fn held(object: &Zval, position: usize) -> Zval {
    native(object).held.borrow()[position].shallow_clone()
}

/// Gives the first declared properties their values, in order. Panics on a value of another type.
pub fn set_declared<const N: usize>(object: &Zval, values: [Zval; N]) {
    let class = native(object).object.get_class_entry();
    for (position, mut value) in values.into_iter().enumerate() {
        let slot = slot(object, position);
        // SAFETY: the slot exists, and the class describes each of its slots. Ours are all typed.
        unsafe {
            let description = *class.properties_info_table.add(position);
            assert!(ffi::zend_verify_property_type(description, &raw mut value, true), "the value has its type");
            // The old value is released last, since its destructor could look at the object.
            drop(slot.replace(value));
        }
    }
}

/// Null where it has not been set.
pub fn declared(object: &Zval, position: usize) -> Zval {
    // SAFETY: the slot exists, and no PHP code runs while we look at it.
    let declared = unsafe { &*slot(object, position) };
    if declared.get_type() == DataType::Undef { Zval::null() } else { declared.shallow_clone() }
}

pub fn declared_string(object: &Zval, position: usize) -> Zval {
    Some(declared(object, position)).filter(Zval::is_string).unwrap_or_else(|| value::string(""))
}

pub fn declared_array(object: &Zval, position: usize) -> Zval {
    Some(declared(object, position)).filter(Zval::is_array).unwrap_or_else(|| value::list([]))
}

fn slot(object: &Zval, position: usize) -> *mut Zval {
    assert!(position < native(object).object.get_class_entry().default_properties_count as usize);
    // SAFETY: the engine allocates a slot for each declared property behind the object.
    unsafe { (&raw mut (*object.value.obj).properties_table).cast::<Zval>().add(position) }
}
