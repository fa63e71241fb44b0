//! Which addresses the server may call when someone else chose the URL.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// False for loopback, private, link-local and reserved ranges, also when wrapped in IPv6.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_reserved = match address.octets() {
        // "This network", and everything from multicast up.
        [0 | 224.., ..] => true,
        // Carrier-grade NAT.
        [100, 64..=127, ..] => true,
        // Protocol assignments, 6to4 relays, and benchmarking.
        [192, 0, 0, _] | [192, 88, 99, _] | [198, 18 | 19, ..] => true,
        // Azure serves its virtual machines at this address.
        [168, 63, 129, 16] => true,
        _ => false,
    };
    !(is_reserved
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 reaches the IPv4 address in its last 32 bits.
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            is_public_v4(Ipv4Addr::from_bits(address.to_bits() as u32))
        }
        // Teredo and other protocols' ranges, 6to4, and documentation.
        [0x2001, ..=0x1ff | 0xdb8, ..] | [0x2002 | 0x3fff, ..] => false,
        // Only 2000::/3 is global unicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_public_addresses_pass() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 224.0.0.1 \
            255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 fd00:ec2::254 fe80::1 ff02::1 64:ff9b::7f00:1 2002:7f00:1:: 2001::1";
        let public =
            "1.1.1.1 172.32.0.1 2606:4700::1111 ::ffff:1.1.1.1 64:ff9b::101:101 2001:4860::1";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(super::is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
