//! What can be tested without PHP or a broker. The rest is in php-tests/.

mod address;
#[path = "../../../proto/tests/proto/generate.rs"]
#[expect(dead_code, reason = "the tests of proto use the rest")]
mod generate;
mod parsers;
mod registry;
