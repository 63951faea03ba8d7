//! What must hold for any address. The fuzz target runs this too.

use vorpal_bunny_client::config::{Arguments, Config};

/// An address that is taken has a URL that means the same; one that is refused gets one line.
pub fn address(input: &[u8]) {
    let parse = |host| Config::new(Arguments { host, user: "", password: "", ..Arguments::default() });
    match parse(&String::from_utf8_lossy(input)) {
        Err(error) => assert!(!error.message.contains(char::is_control), "{error:?}"),
        Ok(config) => {
            let url = config.access.url();
            assert_eq!(
                Config::new(Arguments { host: &url, user: "", ..Arguments::default() }).unwrap().access.url(),
                url
            );
        }
    }
}
