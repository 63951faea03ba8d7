//! Registers classes from declarations written as PHP writes them. For MINIT only.

use std::sync::atomic::{AtomicPtr, Ordering};

use ext_php_rs::args::Arg;
use ext_php_rs::builders::{ClassBuilder, FunctionBuilder};
use ext_php_rs::ffi::{
    _ZEND_TYPE_ITERABLE_BIT, _ZEND_TYPE_NAME_BIT, _ZEND_TYPE_NULLABLE_BIT, ZEND_ACC_NOT_SERIALIZABLE, ZEND_ACC_PUBLIC,
    zend_function, zend_hash_str_find_ptr_lc,
};
use ext_php_rs::flags::{ClassFlags, DataType, MethodFlags};
use ext_php_rs::types::{ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ExecuteData, ZendType};

use super::{ffi, object};

const SENSITIVE: &str = "#[SensitiveParameter] ";

pub struct MethodSpec {
    /// Preceded by `static ` for a static method.
    pub name: &'static str,
    /// Such as `?int $port = null`.
    pub parameters: &'static [&'static str],
    /// Empty for a constructor.
    pub returns: &'static str,
    pub handler: extern "C" fn(&mut ExecuteData, &mut Zval),
}

pub struct ClassSpec {
    pub name: &'static str,
    pub flags: ClassFlags,
    pub parent: Option<fn() -> &'static ClassEntry>,
    pub interface: Option<fn() -> &'static ClassEntry>,
    /// Public ones, such as `readonly string $body`.
    pub properties: &'static [&'static str],
    pub methods: &'static [&'static [MethodSpec]],
    /// Whether its objects carry Rust state, which cannot be cloned or serialized.
    pub is_native: bool,
}

impl ClassSpec {
    pub const NATIVE: Self = Self {
        name: "",
        flags: ClassFlags::empty(),
        parent: None,
        interface: None,
        properties: &[],
        methods: &[],
        is_native: true,
    };
}

/// Set anew by each MINIT, as Apache's graceful restart runs another.
pub struct Class(AtomicPtr<ClassEntry>);

impl Class {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn entry(&self) -> &'static ClassEntry {
        // SAFETY: MINIT has registered it, and it lives until after MSHUTDOWN.
        unsafe { self.0.load(Ordering::Relaxed).as_ref() }.expect("the class is registered")
    }

    pub fn register(&self, spec: &ClassSpec) -> ext_php_rs::error::Result<()> {
        static LATEST: Class = Class::new();
        let mut builder = ClassBuilder::new(spec.name).flags(spec.flags).registration(|entry, argument_info| {
            // The engine points into it for as long as the class lives.
            std::mem::forget(argument_info);
            LATEST.0.store(entry, Ordering::Relaxed);
        });
        if let Some(parent) = spec.parent {
            builder = builder.extends((parent, ""));
        }
        if let Some(interface) = spec.interface {
            builder = builder.implements((interface, ""));
        }
        let methods = || spec.methods.iter().copied().flatten();
        methods()
            .fold(builder, |builder, method| method.add_to(builder, spec.flags.contains(ClassFlags::Interface)))
            .register()?;
        let entry = LATEST.0.load(Ordering::Relaxed);
        self.0.store(entry, Ordering::Relaxed);
        // SAFETY: in MINIT nothing else uses the class that was just registered.
        let entry = unsafe { &mut *entry };
        entry.ce_flags |= spec.flags.bits();
        if spec.is_native {
            entry.ce_flags |= ZEND_ACC_NOT_SERIALIZABLE;
            entry.__bindgen_anon_2.create_object = Some(object::create);
        }
        spec.properties.iter().for_each(|property| declare_property(entry, property));
        methods().for_each(|method| method.complete(entry));
        Ok(())
    }
}

impl MethodSpec {
    fn bare_name(&self) -> &'static str {
        self.name.trim_start_matches("static ")
    }

    fn add_to(&self, class: ClassBuilder, is_abstract: bool) -> ClassBuilder {
        let name = self.bare_name();
        let mut function =
            if is_abstract { FunctionBuilder::new_abstract(name) } else { FunctionBuilder::new(name, self.handler) };
        for parameter in self.parameters {
            let declared = Declared::parse(parameter.trim_start_matches(SENSITIVE));
            let mut argument = Arg::new(declared.name, declared.kind);
            if declared.is_nullable {
                argument = argument.allow_null();
            }
            function = function.arg(declared.default.into_iter().fold(argument, Arg::default));
        }
        function =
            function.required_args(self.parameters.iter().filter(|parameter| !parameter.contains(" = ")).count());
        if !self.returns.is_empty() {
            let (kind, is_nullable) = parse_type(self.returns);
            function = function.returns(kind, false, is_nullable);
        }
        class.method(
            function,
            if name == self.name { MethodFlags::Public } else { MethodFlags::Public | MethodFlags::Static },
        )
    }

    /// Adds what the builder cannot express.
    fn complete(&self, class: &mut ClassEntry) {
        let name = self.bare_name();
        // SAFETY: in MINIT, on a method that was just registered. Its return type sits before its parameters.
        unsafe {
            let function = zend_hash_str_find_ptr_lc(&raw const class.function_table, name.as_ptr().cast(), name.len());
            let function = &mut (*function.cast::<zend_function>()).common;
            match self.returns {
                "static" => (*function.arg_info.sub(1)).type_.type_mask = ffi::MAY_BE_STATIC,
                "iterable" => {
                    (*function.arg_info.sub(1)).type_.type_mask |= ffi::MAY_BE_ARRAY | _ZEND_TYPE_ITERABLE_BIT
                }
                _ => {}
            }
            for (position, _) in
                self.parameters.iter().enumerate().filter(|(_, parameter)| parameter.contains("|array "))
            {
                (*function.arg_info.add(position)).type_.type_mask |= ffi::MAY_BE_ARRAY;
            }
            for (position, _) in (1..).zip(self.parameters).filter(|(_, parameter)| parameter.starts_with(SENSITIVE)) {
                let attribute = ZendStr::new_interned("SensitiveParameter", true).into_raw();
                ffi::zend_add_attribute(
                    &raw mut function.attributes,
                    attribute,
                    0,
                    ffi::ZEND_ATTRIBUTE_PERSISTENT,
                    position,
                    0,
                );
            }
        }
    }
}

fn declare_property(class: &mut ClassEntry, property: &'static str) {
    let declared = Declared::parse(property.trim_start_matches("readonly "));
    let flags = ZEND_ACC_PUBLIC | if property.starts_with("readonly ") { ffi::ZEND_ACC_READONLY } else { 0 };
    let kind = match declared.class {
        Some(class) => ZendType {
            ptr: ZendStr::new_interned(class, true).into_raw().cast(),
            type_mask: _ZEND_TYPE_NAME_BIT | if declared.is_nullable { _ZEND_TYPE_NULLABLE_BIT } else { 0 },
        },
        None => ZendType::empty_from_type(declared.kind, false, false, declared.is_nullable).expect("it is built in"),
    };
    let name = ZendStr::new_interned(declared.name, true).into_raw();
    // SAFETY: in MINIT. A zeroed value is UNDEF, which leaves the property without a default.
    unsafe {
        ffi::zend_declare_typed_property(class, name, &mut std::mem::zeroed(), flags as i32, std::ptr::null_mut(), kind)
    };
}

struct Declared {
    kind: DataType,
    class: Option<&'static str>,
    is_nullable: bool,
    name: &'static str,
    default: Option<&'static str>,
}

impl Declared {
    fn parse(text: &'static str) -> Self {
        let (text, default) = text.split_once(" = ").map_or((text, None), |(text, default)| (text, Some(default)));
        let (kind, name) = text.split_once(" $").expect("it has a type and a name");
        let class = Some(kind.trim_start_matches('?')).filter(|name| name.starts_with(char::is_uppercase));
        let (kind, is_nullable) = parse_type(kind);
        Self { kind, class, is_nullable, name, default }
    }
}

fn parse_type(text: &'static str) -> (DataType, bool) {
    let kind = match text.trim_start_matches('?') {
        // `complete` adds the array to these two.
        "iterable" => DataType::object("Traversable"),
        "string" | "string|array" => DataType::String,
        "int" => DataType::Long,
        "float" => DataType::Double,
        "bool" => DataType::Bool,
        "array" => DataType::Array,
        "callable" => DataType::Callable,
        "void" => DataType::Void,
        "mixed" | "static" => DataType::Mixed,
        class => DataType::object(class),
    };
    (kind, text.starts_with('?'))
}
