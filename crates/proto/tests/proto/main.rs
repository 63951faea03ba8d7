//! The state machines and parsers, with no broker. What needs one is in php-tests/.

mod codec;
mod confirm_channel;
mod connection;
mod delay;
mod generate;
mod hostile_input;
mod parsers;
mod receiver;
mod retry_headers;
mod simulated_broker;
mod support;
mod topic;
mod topology;
