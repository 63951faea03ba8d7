fn main() {
    // A name lookup or a reconnect may still be running on its thread when PHP unloads the module.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
