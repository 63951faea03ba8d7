use proptest::prelude::*;
use proptest::sample::select;
use vorpal_bunny_client::config::{Arguments, Config};
use vorpal_bunny_proto::Result;

use crate::generate::{self, damaged, seeded};
use crate::parsers;

fn parse(host: &str) -> Result<Config> {
    Config::new(Arguments { host, ..Arguments::default() })
}

#[test]
fn reads_addresses_as_people_write_them() {
    for (given, meant) in [
        (" AMQP://Rabbit.Example \r\n", "amqp://guest@rabbit.example:5672/%2F"),
        ("amqp://h//", "amqp://guest@h:5672/%2F"),
        ("amqp://h/%2f", "amqp://guest@h:5672/%2F"),
        ("amqp://h/a+b%2520", "amqp://guest@h:5672/a%2Bb%2520"),
        ("amqps://app:x@b, a:1/?vhost=v", "amqps://app@a:1,b:5671/v"),
        ("'amqp://h:/v?vhost=&heartbeat='", "amqp://guest@h:5672/v"),
        ("amqp://h//orders", "amqp://guest@h:5672/%2Forders"),
        ("amqp://u:p@ss,word@h", "amqp://u@h:5672/%2F"),
        ("h:5671", "amqps://guest@h:5671/%2F"),
        ("h:8080", "http://guest@h:8080/rpc?vhost=%2F"),
        ("https://h/mq/rpc/", "https://guest@h:443/mq/rpc?vhost=%2F"),
        ("amqp://0:0::1", "amqp://guest@[::1]:5672/%2F"),
        ("[::1]:5672", "amqp://guest@[::1]:5672/%2F"),
    ] {
        assert_eq!(parse(given).unwrap().access.url(), meant, "{given:?}");
    }
}

#[test]
fn names_what_is_ambiguous_or_unknown() {
    for (given, named) in [
        ("", "empty"),
        ("ftp://h", "ftp"),
        ("h:0", "port"),
        ("::1:5672", "brackets"),
        ("a:5672,b:15670", "protocols"),
        ("amqp://a,amqp://b", "several URLs"),
        ("amqp://u:p@a:1,other:q@b/", "once"),
        ("amqp://u:p@a,u@b/", "once"),
        ("amqp://h/v/messages", "Symfony"),
        ("amqp://h?verify=verify_peer", "amqps"),
        ("amqp://h?hartbeat=1", "hartbeat"),
        ("amqp://h/a?vhost=b", "vhost"),
        ("amqp://h?cacertfile=ca.pem", "amqps"),
    ] {
        let error = parse(given).unwrap_err();
        assert!(error.message.contains(named), "{given:?}: {error}");
    }
}

const VALID: [&str; 4] = [
    "amqps://u:p%40@a:1,[::1]:2/v%2f?heartbeat=5&cacertfile=/c",
    "HTTP://h/rpc/?vhost=a+b\r\n",
    "::1",
    "a:5672, b:5672",
];
const PASSWORD_PARTS: &[&str] =
    &["SECRET", "SECRET", "1", "@", ":", "/", "?", "#", "&", "=", ",", "+", " ", "[", "://"];

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_damaged_address_is_read_or_refused_in_one_line(input in damaged(select(VALID.map(Vec::from).to_vec()))) {
        parsers::address(&input);
    }

    #[test]
    fn an_unescaped_password_is_read_whole_or_refused_unquoted(parts in generate::words(PASSWORD_PARTS, 5)) {
        let password = parts.concat();
        for address in [format!("amqp://user:{password}@host/v"), format!("user:{password}@host")] {
            match parse(&address) {
                Ok(config) => assert_eq!(config.access.password.0, password, "{address}"),
                Err(error) => assert!(!error.message.to_uppercase().contains("SECRET"), "{address}: {error}"),
            }
        }
    }
}
