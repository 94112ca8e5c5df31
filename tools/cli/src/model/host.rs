// SPDX-License-Identifier: GPL-2.0

//! What a user may write in place of an address or a network. Nothing is looked up here.

use std::net::IpAddr;
use std::str::FromStr;

use super::{parse_address, Invalid, Network};

/// The longest name in DNS, with its final dot.
const MAX_HOST_NAME_LEN: usize = 254;

/// An address, or the name of a host or of a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    Address(IpAddr),
    Name(String),
}

/// A network, or a name that stands for each of its addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hosts {
    Network(Network),
    Name(String),
}

impl FromStr for Host {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match as_name(text) {
            Some(name) => Ok(Self::Name(name)),
            None => parse_address(text).map(Self::Address),
        }
    }
}

impl FromStr for Hosts {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match as_name(text) {
            Some(name) => Ok(Self::Name(name)),
            None => text.parse().map(Self::Network),
        }
    }
}

/// No name ends in a number, since the resolver would take `192.0.2` for 192.0.0.2, `010.0.0.1`
/// for 8.0.0.1, and `1234` or `0x4d2` for 0.0.4.210.
fn as_name(text: &str) -> Option<String> {
    let text = text.trim();
    let is_well_formed = text.len() <= MAX_HOST_NAME_LEN
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let last = text.trim_end_matches('.').rsplit('.').next()?;
    let is_number = match last.strip_prefix("0x").or(last.strip_prefix("0X")) {
        Some(digits) => digits.chars().all(|c| c.is_ascii_hexdigit()),
        None => last.chars().all(|c| c.is_ascii_digit()),
    };
    (is_well_formed && !is_number).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_address_is_not_a_name() {
        let long = "a".repeat(MAX_HOST_NAME_LEN + 1);
        for text in [
            "192.0.2",
            "192.0.2.",
            "192.0.2.1.",
            "192.0.2.300",
            "192.0.2.1.5",
            "010.0.0.1",
            "1234",
            "0x4d2",
            "192.0.2.0XA",
            "2001:db8:1",
            "oss1:2049",
            "oss1/24",
            "oss 1",
            "-oss",
            "",
            &long,
        ] {
            assert_eq!(text.parse::<Host>(), Err(Invalid::Address), "{text}");
            assert!(!matches!(text.parse(), Ok(Hosts::Name(_))), "{text}");
        }
    }

    #[test]
    fn a_name_may_have_digits_anywhere() {
        for text in ["oss1", "3par", "10.rack.example.", "Oss_1-ib", "0xen"] {
            assert_eq!(text.parse(), Ok(Host::Name(text.to_owned())));
            assert_eq!(text.parse(), Ok(Hosts::Name(text.to_owned())));
        }
    }
}
