//! How far an address reaches. Nothing here makes a connection.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Public,
    /// This machine or a private network. Reached only if the person names the address itself.
    Private,
    /// Link-local, cloud metadata, multicast and reserved addresses. Never reached.
    Forbidden,
}

/// Metadata services outside the link-local range: Alibaba's, Azure's and Oracle's.
const METADATA_V4: [Ipv4Addr; 3] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16), Ipv4Addr::new(192, 0, 0, 192)];

impl Scope {
    pub(crate) fn of(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    /// What `host` or `host:port` says by its spelling alone. Any other name counts as public until it is resolved.
    pub(crate) fn of_host(host: &str) -> Self {
        let url = url::Url::parse(&format!("http://{host}"));
        match url.as_ref().map(url::Url::host) {
            Ok(Some(url::Host::Ipv4(address))) => Self::of_v4(address),
            Ok(Some(url::Host::Ipv6(address))) => Self::of_v6(address),
            Ok(Some(url::Host::Domain(name))) => match name.trim_end_matches('.').rsplit('.').next() {
                Some("localhost") => Self::Private,
                _ => Self::Public,
            },
            _ => Self::Forbidden,
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            _ if METADATA_V4.contains(&address) => Self::Forbidden,
            [0 | 224..=255, ..] | [169, 254, ..] => Self::Forbidden,
            [10 | 127, ..] | [172, 16..=31, ..] | [192, 168, ..] => Self::Private,
            // Carrier-grade NAT, protocol assignments and benchmarking.
            [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let inner = |high: u16, low: u16| Self::of_v4(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
        match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 1] => Self::Private,
            // IPv4 addresses that are mapped, translated by NAT64, or tunnelled by 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => inner(high, low),
            [0x2002, high, low, ..] => inner(high, low),
            // Teredo, and the metadata services of AWS and Google.
            [0x2001, 0, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..] => Self::Forbidden,
            [0xfc00..=0xfdff, ..] => Self::Private,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Forbidden,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_judged_in_every_spelling() {
        let public =
            "docs.example localhost.example 8.8.8.8 172.32.0.1 100.128.0.1 [2606:4700::1] [64:ff9b::808:808]";
        let private = "localhost:3000 app.localhost. 127.0.0.1 127.1 2130706433 0x7f.0.0.1 017700000001 10.1.2.3 \
                       172.16.0.1 192.168.1.1:8080 100.64.0.1 [::1] [::ffff:127.0.0.1] [fd12::1] [2002:a00:1::]";
        let forbidden = "169.254.169.254 2852039166 [::ffff:a9fe:a9fe] [64:ff9b::a9fe:a9fe] [fd00:ec2::254] 0.0.0.0 \
                         100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 [::] [fe80::1] [ff02::1] [::7f00:1]";
        for (hosts, scope) in
            [(public, Scope::Public), (private, Scope::Private), (forbidden, Scope::Forbidden)]
        {
            for host in hosts.split_whitespace() {
                assert_eq!(Scope::of_host(host), scope, "{host}");
            }
        }
    }
}
