#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| vorpal_bunny_fuzz::amqp_input(input));
