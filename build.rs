//! Reads what we need of the engine, beyond ext-php-rs's bindings, from the headers of the PHP that we build for.
//! A signature that changes between PHP versions is then a compile error, and not a crash.

use std::env;
use std::path::Path;
use std::process::Command;

const FUNCTIONS: &str = "_call_user_function_impl|php_date_get_(interface|interval)_ce|php_log_err_with_severity|\
    zend_(add_attribute|argument_type_error|clear_exception|declare_typed_property|parse_parameters|\
    update_property|verify_property_type|verify_scalar_type_hint|zval_type_name)";
const VALUES: &str = "MAY_BE_(ARRAY|DOUBLE|LONG|STATIC|STRING)|ZEND_ACC_(READONLY|STRICT_TYPES)|ZEND_ATTRIBUTE_PERSISTENT|\
    spl_ce_(Domain|InvalidArgument|Logic|Runtime)Exception|zend_ce_generator";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A name lookup or a reconnect may still be running on its thread when PHP unloads the module.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=src/zend/headers.h");
    println!("cargo::rerun-if-env-changed=PHP_CONFIG");
    println!("cargo::rerun-if-env-changed=PATH");

    let php_config = env::var_os("PHP_CONFIG").unwrap_or("php-config".into());
    let includes = String::from_utf8(Command::new(php_config).arg("--includes").output()?.stdout)?;
    bindgen::builder()
        .header("src/zend/headers.h")
        .clang_args(includes.split_whitespace())
        .allowlist_function(FUNCTIONS)
        .allowlist_var(VALUES)
        // The types that these use are ext-php-rs's own.
        .allowlist_recursively(false)
        .generate()?
        .write_to_file(Path::new(&env::var("OUT_DIR")?).join("engine.rs"))?;
    Ok(())
}
