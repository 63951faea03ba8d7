//! What a request's head shows about where it came from.

use std::net::IpAddr;

use hyper::Version;
use hyper::header::{HOST, HeaderMap, ORIGIN, USER_AGENT};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;

/// A header whose name has one of these was added by a proxy, a load balancer or a tunnel.
const PROXY_WORDS: [&str; 7] =
    ["forward", "real-ip", "client-ip", "connecting-ip", "x-original-", "x-envoy-", "x-varnish"];

/// A web page could otherwise publish through a gateway on its visitor's machine.
pub fn is_from_browser(headers: &HeaderMap) -> bool {
    headers.contains_key(ORIGIN)
        || headers.contains_key("sec-fetch-site")
        || headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"Mozilla/"))
}

pub fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// A proxy on this machine connects from loopback, whoever its own client is. This names what gives one away.
pub fn sign_of_a_proxy(head: &Parts) -> Option<String> {
    let is_telling = |name: &&str| *name == "via" || PROXY_WORDS.iter().any(|word| name.contains(word));
    let mut hosts = head.headers.get_all(HOST).iter().map(|host| Authority::try_from(host.as_bytes()).ok());
    if let Some(name) = head.headers.keys().map(|name| name.as_str()).find(is_telling) {
        Some(format!("the header {name}"))
    } else if !hosts.all(|host| host.is_some_and(|host| is_this_machine(host.host())))
        || !head.uri.host().is_none_or(is_this_machine)
    {
        Some("a Host other than localhost or a loopback address".into())
    } else {
        // Told only where to pass requests, nginx adds no header and names that address as the host.
        (head.version < Version::HTTP_11).then(|| "HTTP/1.0, which is what nginx speaks".into())
    }
}

fn is_this_machine(host: &str) -> bool {
    host.trim_end_matches('.').eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}
