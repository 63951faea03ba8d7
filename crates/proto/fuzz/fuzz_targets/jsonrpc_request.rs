#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| vorpal_bunny_fuzz::jsonrpc_request(input));
