//! One call of a method: its arguments, read as a native function reads them.

use std::ffi::{CStr, CString, c_void};
use std::str::FromStr;

use ext_php_rs::ffi::{ZEND_RESULT_CODE_SUCCESS, zend_wrong_parameters_count_error};
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ExecuteData};

use super::outcome::{Abort, Outcome};
use super::{engine, ffi, object, value};

/// Each reader takes the next argument. Where that was not passed, it gives the default in the method's declaration.
pub struct Call<'a> {
    frame: &'a ExecuteData,
    parameters: &'static [&'static str],
    passed: u32,
    taken: u32,
}

impl<'a> Call<'a> {
    pub fn new(frame: &'a ExecuteData, parameters: &'static [&'static str]) -> Outcome<Self> {
        // SAFETY: the engine has set up this frame for one of our methods.
        unsafe {
            let (passed, function) = (frame.This.u2.num_args, &(*frame.func).common);
            if !(function.required_num_args..=function.num_args).contains(&passed) {
                zend_wrong_parameters_count_error(function.required_num_args, function.num_args);
                return Err(Abort::Pending);
            }
            Ok(Self { frame, parameters, passed, taken: 0 })
        }
    }

    pub fn this(&self) -> &'a Zval {
        &self.frame.This
    }

    /// A counted reference to `$this`. The frame's own carries flags that no value may have.
    pub fn this_value(&self) -> Zval {
        // SAFETY: only instance methods ask, and their frame holds the object.
        value::of_object(unsafe { &mut *self.frame.This.value.obj })
    }

    pub fn state<T: 'static>(&self) -> Outcome<&'a T> {
        object::state(self.this())
    }

    pub fn string(&mut self) -> Outcome<&'a [u8]> {
        Ok(self.bytes(c"*S", false)?.unwrap_or_else(|| self.declared_default().trim_matches('\'').as_bytes()))
    }

    pub fn nullable_string(&mut self) -> Outcome<Option<&'a [u8]>> {
        self.bytes(c"*S!", true)
    }

    fn bytes(&mut self, spec: &CStr, is_nullable: bool) -> Outcome<Option<&'a [u8]>> {
        let text = self.scalar(spec, is_nullable, |argument| argument.zend_str().map(std::ptr::from_ref))?;
        // SAFETY: the frame holds the string, coerced in place, until the call returns.
        Ok(text.map(|text: *const ZendStr| unsafe { (*text).as_bytes() }))
    }

    pub fn text(&mut self) -> Outcome<&'a str> {
        str::from_utf8(self.string()?).map_err(|_| {
            let name = self.parameter().split(' ').find(|word| word.starts_with('$')).unwrap_or_default();
            Abort::invalid(format!("{name} is not UTF-8"))
        })
    }

    pub fn int(&mut self) -> Outcome<i64> {
        Ok(self.scalar(c"*l", false, Zval::long)?.unwrap_or_else(|| self.parsed_default()))
    }

    pub fn nullable_int(&mut self) -> Outcome<Option<i64>> {
        let is_passed = self.taken < self.passed;
        let given = self.scalar(c"*l!", true, Zval::long)?;
        Ok(if is_passed { given } else { self.declared_default().parse().ok() })
    }

    pub fn float(&mut self) -> Outcome<f64> {
        Ok(self.scalar(c"*d", false, Zval::double)?.unwrap_or_else(|| self.parsed_default()))
    }

    pub fn nullable_float(&mut self) -> Outcome<Option<f64>> {
        self.scalar(c"*d!", true, Zval::double)
    }

    pub fn bool(&mut self) -> Outcome<bool> {
        Ok(self.scalar(c"*b", false, Zval::bool)?.unwrap_or_else(|| self.parsed_default()))
    }

    /// The default of the parameter that was read last, as PHP code.
    pub fn declared_default(&self) -> &'static str {
        self.parameter().rsplit_once('=').expect("only a parameter with a default can be left out").1.trim_ascii_start()
    }

    fn parsed_default<T: FromStr>(&self) -> T {
        self.declared_default().parse().ok().expect("the default has the parameter's type")
    }

    fn parameter(&self) -> &'static str {
        self.parameters[self.taken as usize - 1]
    }

    /// None where it was not passed.
    pub fn array(&mut self) -> Outcome<Option<&'a ZendHashTable>> {
        let array = self.scalar(c"*h", false, |argument| argument.array().map(std::ptr::from_ref))?;
        // SAFETY: the frame holds the array until the call returns.
        Ok(array.map(|array: *const ZendHashTable| unsafe { &*array }))
    }

    /// Reads the next argument with `read`, unless it is `false` or `''`, as an unset environment variable gives.
    pub fn unless_blank<T>(&mut self, read: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let mut ahead = Self { ..*self };
        if !ahead.next().is_some_and(|argument| value::is_blank(argument)) {
            return read(self);
        }
        let mut as_if_left_out = Self { passed: 0, ..*self };
        self.taken += 1;
        read(&mut as_if_left_out)
    }

    /// Whether the argument that would be read next is an array.
    pub fn is_at_array(&self) -> bool {
        Self { ..*self }.next().is_some_and(|argument| argument.is_array())
    }

    pub fn mixed(&mut self) -> Option<&'a Zval> {
        self.next().map(|argument| &*argument)
    }

    pub fn object(&mut self, class: &ClassEntry) -> Outcome<&'a Zval> {
        let argument = self.mixed().expect("it is required");
        if !value::is_instance(argument, class) {
            return Err(self.refuse(&format!(
                "must be of type {}, {} given",
                class.name().unwrap_or_default(),
                value::type_name(argument)
            )));
        }
        Ok(argument)
    }

    /// As a closure, so that a private method stays callable from anywhere.
    pub fn callable(&mut self) -> Outcome<Zval> {
        let argument = self.mixed().expect("it is required");
        self.closure(argument)
    }

    pub fn nullable_callable(&mut self) -> Outcome<Option<Zval>> {
        self.mixed().filter(|argument| !argument.is_null()).map(|argument| self.closure(argument)).transpose()
    }

    fn closure(&self, argument: &Zval) -> Outcome<Zval> {
        if !engine::guarded(|| argument.is_callable())? {
            return Err(self.refuse(&format!("must be a valid callback, {} given", value::type_name(argument))));
        }
        engine::closure_of(argument)
    }

    fn next(&mut self) -> Option<&'a mut Zval> {
        self.taken += 1;
        // SAFETY: the frame has `passed` arguments, and each is taken once.
        (self.taken <= self.passed).then(|| unsafe { self.frame.zend_call_arg(self.taken as usize - 1) }).flatten()
    }

    /// Takes a value of the exact type as it is, and leaves any other to PHP's own coercion.
    ///
    /// PHP 8.6 has no function that parses one argument. So this parses all up to this one, and `spec` begins with
    /// a `*`, which passes over the others untouched.
    fn scalar<T>(&mut self, spec: &CStr, is_nullable: bool, exact: impl Fn(&Zval) -> Option<T>) -> Outcome<Option<T>> {
        let Some(argument) = self.next().filter(|argument| !(is_nullable && argument.is_null())) else {
            return Ok(None);
        };
        if let Some(value) = exact(argument) {
            return Ok(Some(value));
        }
        let (mut coerced, mut is_null) = (std::mem::MaybeUninit::<T>::uninit(), false);
        let (mut skipped, mut skipped_count) = (std::ptr::null_mut::<Zval>(), 0_u32);
        // SAFETY: the running frame is ours, and has that many arguments. Each caller pairs `spec` with the
        // C type that it writes, which it does on success.
        unsafe {
            match ffi::zend_parse_parameters(
                self.taken,
                spec.as_ptr(),
                &raw mut skipped,
                &raw mut skipped_count,
                coerced.as_mut_ptr().cast::<c_void>(),
                &raw mut is_null,
            ) {
                ZEND_RESULT_CODE_SUCCESS if !engine::is_unwinding() => Ok(Some(coerced.assume_init())),
                _ => Err(Abort::Pending),
            }
        }
    }

    fn refuse(&self, complaint: &str) -> Abort {
        let complaint = CString::new(complaint).unwrap_or_default();
        // SAFETY: we are in a method call, and the format takes one C string.
        unsafe { ffi::zend_argument_type_error(self.taken, c"%s".as_ptr(), complaint.as_ptr()) };
        Abort::Pending
    }
}
