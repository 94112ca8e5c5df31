// SPDX-License-Identifier: GPL-2.0

//! The values of `--port` and `--net`.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Serialize, Serializer};

use super::Invalid;
use crate::netlink::Decode;

/// Values with commas between them. clap's own splitting takes far more memory for each.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr> FromStr for List<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.split(',')
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// An inclusive range of ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    pub const fn new(first: u16, last: u16) -> Self {
        Self { first, last }
    }

    pub const fn one(port: u16) -> Self {
        Self::new(port, port)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// The first port and the last.
    pub fn ends(&self) -> [u16; 2] {
        [self.first, self.last]
    }

    /// Sorts the ranges, and joins those that overlap or touch.
    pub fn normalise(ranges: &mut Vec<Self>) {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let joins = next.first <= kept.last.saturating_add(1);
            if joins {
                kept.last = kept.last.max(next.last);
            }
            joins
        });
    }

    pub fn encode(&self) -> Vec<u8> {
        [self.first.to_ne_bytes(), self.last.to_ne_bytes()].concat()
    }
}

impl Decode for Ports {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let [a, b, c, d] = bytes.try_into().ok()?;
        Some(Self::new(
            u16::from_ne_bytes([a, b]),
            u16::from_ne_bytes([c, d]),
        ))
    }
}

impl Serialize for Ports {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Ports {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let port = |text: &str| {
            text.trim()
                .parse()
                .map(NonZeroU16::get)
                .map_err(|_| Invalid::Ports)
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (port(first)?, port(last)?);
        if first > last {
            return Err(Invalid::Backwards);
        }
        Ok(Self { first, last })
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.first == self.last {
            write!(f, "{}", self.first)
        } else {
            write!(f, "{}-{}", self.first, self.last)
        }
    }
}

/// A network, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(IpNet);

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }

    /// Sorts the networks, and drops each that another contains.
    pub fn normalise(networks: &mut Vec<Self>) {
        networks.sort_unstable_by_key(|network| (network.0.addr(), network.0.prefix_len()));
        networks.dedup_by(|next, kept| kept.0.contains(&next.0));
    }

    pub fn encode(&self) -> Vec<u8> {
        let prefix = [self.0.prefix_len()];
        match self.0.addr() {
            IpAddr::V4(address) => [&address.octets()[..], &prefix].concat(),
            IpAddr::V6(address) => [&address.octets()[..], &prefix].concat(),
        }
    }
}

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        Self(address.into())
    }
}

impl Decode for Network {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&prefix, address) = bytes.split_last()?;
        let network = IpNet::new(IpAddr::decode(address)?, prefix).ok()?;
        Some(Self(network.trunc()))
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let single = text.parse::<IpAddr>().map(IpNet::from);
        let network = single
            .or_else(|_| text.parse())
            .map_err(|_| Invalid::Network)?
            .trunc();
        // Either kind would match nothing, and leave on TCP what the user meant to move.
        if network.addr() != network.addr().to_canonical() {
            return Err(Invalid::Mapped);
        }
        if network.addr().is_loopback() {
            return Err(Invalid::Loopback);
        }
        Ok(Self(network))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_ports_are_refused() {
        for text in ["", "0", "65536", "http", "80-", "-80", "1-2-3"] {
            assert_eq!(text.parse::<Ports>(), Err(Invalid::Ports), "{text}");
        }
        assert_eq!("90-80".parse::<Ports>(), Err(Invalid::Backwards));
    }

    #[test]
    fn a_network_may_be_written_with_one_of_its_hosts() {
        assert_eq!(
            "192.0.2.7/24".parse::<Network>().unwrap().to_string(),
            "192.0.2.0/24"
        );
        assert_eq!(
            "192.0.2.7".parse::<Network>().unwrap().to_string(),
            "192.0.2.7/32"
        );
    }

    #[test]
    fn a_network_that_could_match_nothing_is_refused() {
        assert_eq!("192.0.2.0/33".parse::<Network>(), Err(Invalid::Network));
        assert_eq!("127.0.0.0/8".parse::<Network>(), Err(Invalid::Loopback));
        assert_eq!(
            "::ffff:192.0.2.0/120".parse::<Network>(),
            Err(Invalid::Mapped)
        );
    }
}
