//! Who is listening on a port of this machine.
//!
//! Any user can listen on RabbitMQ's ports while they are free. Where we have guessed the port, and the caller has
//! not vouched for it, that user must not be sent the password.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;

use nix::libc;
use nix::unistd::{Uid, User};
use socket2::{Domain, Socket, Type};
use vorpal_bunny_proto::Quoted;

/// Root and the accounts of services, and those that systemd makes for `DynamicUser`.
const SYSTEM_ACCOUNTS: [RangeInclusive<u32>; 2] = [0..=999, 61_184..=65_519];
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u8 = 10;

/// A listening socket. No later one is equal to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listener {
    owner: Uid,
    cookie: [u8; 8],
}

impl Listener {
    /// The one to which the kernel would give a connection to `address`. It is asked as `ss` asks it: see sock_diag(7).
    pub fn at(address: SocketAddr) -> io::Result<Option<Self>> {
        let kernel = Socket::new(Domain::from(libc::AF_NETLINK), Type::DGRAM, Some(libc::NETLINK_SOCK_DIAG.into()))?;
        kernel.send(&request(address))?;
        let mut reply = [0; 512];
        let length = (&kernel).read(&mut reply)?;
        let word = |at: usize| u32::from_ne_bytes([reply[at], reply[at + 1], reply[at + 2], reply[at + 3]]);
        // After a header of 16 bytes comes struct inet_diag_msg, or a negative errno.
        if length >= 88 && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && reply[17] == TCP_LISTEN {
            let cookie = std::array::from_fn(|index| reply[60 + index]);
            return Ok(Some(Self { owner: Uid::from_raw(word(80)), cookie }));
        }
        match word(16).wrapping_neg() as i32 {
            libc::ENOENT => Ok(None),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    pub fn is_trusted(&self) -> bool {
        self.owner == Uid::effective() || SYSTEM_ACCOUNTS.iter().any(|range| range.contains(&self.owner.as_raw()))
    }

    pub fn owner(&self) -> String {
        match User::from_uid(self.owner) {
            Ok(Some(user)) => format!("user {} (uid {})", Quoted(user.name.as_bytes()), self.owner),
            _ => format!("uid {}", self.owner),
        }
    }
}

/// A netlink header and struct inet_diag_req_v2, for the one socket that is bound to `address` and has no peer.
fn request(address: SocketAddr) -> [u8; 72] {
    let (family, octets) = match destination(address.ip()) {
        IpAddr::V4(ip) => (libc::AF_INET, ip.octets().to_vec()),
        IpAddr::V6(ip) => (libc::AF_INET6, ip.octets().to_vec()),
    };
    let mut request = [0; 72];
    let mut put = |at: usize, bytes: &[u8]| request[at..][..bytes.len()].copy_from_slice(bytes);
    put(0, &72u32.to_ne_bytes());
    put(4, &SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    put(6, &(libc::NLM_F_REQUEST as u16).to_ne_bytes());
    put(16, &[family as u8, libc::IPPROTO_TCP as u8]);
    put(20, &(1u32 << TCP_LISTEN).to_ne_bytes());
    put(24, &address.port().to_be_bytes());
    put(28, &octets);
    // Any cookie.
    put(64, &[0xFF; 8]);
    request
}

pub fn is_this_machine(ip: IpAddr) -> bool {
    let ip = destination(ip);
    let is_at = |address: nix::sys::socket::SockaddrStorage| {
        address.as_sockaddr_in().is_some_and(|v4| v4.ip() == ip)
            || address.as_sockaddr_in6().is_some_and(|v6| v6.ip() == ip)
    };
    // Where the interfaces cannot be listed, any address may be this machine's.
    ip.is_loopback() || nix::ifaddrs::getifaddrs().map_or(true, |all| all.filter_map(|one| one.address).any(is_at))
}

/// Where the kernel takes a connection to `ip`.
fn destination(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn finds_the_socket_that_would_take_the_connection() {
        for (bound, dialled) in
            [("127.0.0.1:0", "127.0.0.1"), ("127.0.0.1:0", "0.0.0.0"), ("127.0.0.1:0", "::ffff:127.0.0.1")]
        {
            let first = TcpListener::bind(bound).unwrap();
            let local = first.local_addr().unwrap();
            let address = SocketAddr::new(dialled.parse().unwrap(), local.port());
            let found = Listener::at(address).unwrap().unwrap();
            assert_eq!((found.owner, Listener::at(address).unwrap()), (Uid::effective(), Some(found)));

            drop(first);
            assert_eq!(Listener::at(address).unwrap(), None);
            let _second = TcpListener::bind(local).unwrap();
            assert_ne!(Listener::at(address).unwrap().unwrap(), found);
        }
    }
}
