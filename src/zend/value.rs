//! Builds and inspects PHP values. Strings and keys are bytes, as in PHP.

use std::ffi::CStr;

use ext_php_rs::boxed::ZBox;
use ext_php_rs::ffi::{zend_hash_index_update, zend_hash_str_update};
use ext_php_rs::types::{ZendHashTable, ZendObject, ZendStr, Zval};
use ext_php_rs::zend::ClassEntry;
use vorpal_bunny_proto::error::Printable;

use super::ffi;

fn build(set: impl FnOnce(&mut Zval)) -> Zval {
    let mut value = Zval::null();
    set(&mut value);
    value
}

pub fn string(bytes: impl AsRef<[u8]>) -> Zval {
    build(|value| value.set_zend_string(ZendStr::new(bytes, false)))
}

pub fn nullable_string(bytes: Option<impl AsRef<[u8]>>) -> Zval {
    bytes.map_or_else(Zval::null, string)
}

pub fn int(number: impl TryInto<i64>) -> Zval {
    build(|value| value.set_long(number.try_into().unwrap_or(i64::MAX)))
}

pub fn float(number: f64) -> Zval {
    build(|value| value.set_double(number))
}

pub fn bool(flag: bool) -> Zval {
    build(|value| value.set_bool(flag))
}

pub fn of_object(object: &mut ZendObject) -> Zval {
    build(|value| value.set_object(object))
}

/// Without running its constructor.
pub fn instantiate(class: &ClassEntry) -> Zval {
    of_object(&mut ZendObject::new(class))
}

pub fn of_array(array: ZBox<ZendHashTable>) -> Zval {
    build(|value| value.set_hashtable(array))
}

pub fn list(items: impl IntoIterator<Item = Zval>) -> Zval {
    let mut array = ZendHashTable::new();
    items.into_iter().for_each(|item| array.push(item).expect("a value needs no conversion"));
    of_array(array)
}

pub fn try_list<E>(items: impl IntoIterator<Item = Result<Zval, E>>) -> Result<Zval, E> {
    let mut failure = None;
    let list = list(items.into_iter().map_while(|item| item.map_err(|error| failure = Some(error)).ok()));
    failure.map_or(Ok(list), Err)
}

pub fn map<K: AsRef<[u8]>>(entries: impl IntoIterator<Item = (K, Zval)>) -> Zval {
    let mut array = ZendHashTable::new();
    entries.into_iter().for_each(|(key, value)| insert(&mut array, key.as_ref(), value));
    of_array(array)
}

/// A key that spells an integer becomes one, or PHP code could not look it up.
pub fn insert(array: &mut ZendHashTable, key: &[u8], mut value: Zval) {
    let index =
        str::from_utf8(key).ok().and_then(|text| text.parse::<i64>().ok().filter(|index| index.to_string() == text));
    // SAFETY: the array is ours alone, copies the key and takes over the value.
    unsafe {
        match index {
            Some(index) => zend_hash_index_update(array, index as u64, &raw mut value),
            None => zend_hash_str_update(array, key.as_ptr().cast(), key.len(), &raw mut value),
        };
    }
    std::mem::forget(value);
}

/// Keys, which are integers or strings, and values.
pub fn entries(array: Option<&ZendHashTable>) -> impl Iterator<Item = (Zval, &Zval)> {
    let mut position = array.map(ZendHashTable::iter);
    std::iter::from_fn(move || position.as_mut()?.next_zval())
}

pub fn bytes(value: &Zval) -> Option<&[u8]> {
    value.zend_str().map(ZendStr::as_bytes)
}

pub fn is_blank(value: &Zval) -> bool {
    value.is_false() || bytes(value).is_some_and(<[u8]>::is_empty)
}

pub fn key_name(key: &Zval) -> Vec<u8> {
    bytes(key).map_or_else(|| key.long().unwrap_or_default().to_string().into(), Vec::from)
}

pub fn is_instance(value: &Zval, class: &ClassEntry) -> bool {
    value.object().is_some_and(|object| object.instance_of(class))
}

/// A method of its class, not one that `__call()` would answer to. `name` is in lower case.
pub fn has_method(value: &Zval, name: &str) -> bool {
    value.object().is_some_and(|object| object.get_class_entry().function_table.get(name).is_some())
}

/// The class of an object, or the type of anything else.
pub fn type_name(value: &Zval) -> String {
    // SAFETY: a class has a name for as long as it has objects, and the engine's type names are constants.
    let name = unsafe {
        match value.object() {
            // An anonymous class's name goes on after a NUL.
            Some(object) => CStr::from_ptr((*object.get_class_entry().name).val.as_ptr()),
            None => CStr::from_ptr(ffi::zend_zval_type_name(value)),
        }
    };
    Printable(name.to_bytes()).to_string()
}
