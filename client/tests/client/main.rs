//! What can be tested without PHP or a broker. The rest is in php-tests/.

mod address;
mod codec;
mod connection;
mod hostile_input;
mod lane;
mod parsers;
mod registry;
mod retry_headers;
mod support;
mod topic;
