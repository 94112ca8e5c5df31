// SPDX-License-Identifier: GPL-2.0

//! The values of `--port` and `--net`.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use ipnet::IpNet;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("expected a port from 1 to 65535, or a range such as 9419-9422")]
    Ports,
    #[error("a range of ports starts with the lower one")]
    Backwards,
    #[error("expected an address, or a network such as 192.0.2.0/24")]
    Network,
    #[error("loopback always stays on TCP: RDMA cannot serve it")]
    Loopback,
    #[error("write an IPv4 network in IPv4 form; it matches mapped addresses too")]
    Mapped,
    #[error("{0:?} is not a selector")]
    Word(String),
}

/// An inclusive range of ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    pub(crate) fn contains(&self, port: u16) -> bool {
        (self.first..=self.last).contains(&port)
    }
}

impl FromStr for Ports {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let port = |text: &str| text.parse().map(NonZeroU16::get).map_err(|_| Error::Ports);
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (port(first)?, port(last)?);
        if first > last {
            return Err(Error::Backwards);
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
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }

    pub(crate) fn is_ipv4(&self) -> bool {
        self.0.addr().is_ipv4()
    }
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let single = text.parse::<IpAddr>().map(IpNet::from);
        let network = single
            .or_else(|_| text.parse())
            .map_err(|_| Error::Network)?
            .trunc();
        // Either kind would match nothing, and leave on TCP what the user meant to move.
        if network.addr() != network.addr().to_canonical() {
            return Err(Error::Mapped);
        }
        if network.addr().is_loopback() {
            return Err(Error::Loopback);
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
            assert_eq!(text.parse::<Ports>(), Err(Error::Ports), "{text}");
        }
        assert_eq!("90-80".parse::<Ports>(), Err(Error::Backwards));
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
        assert_eq!("192.0.2.0/33".parse::<Network>(), Err(Error::Network));
        assert_eq!("127.0.0.0/8".parse::<Network>(), Err(Error::Loopback));
        assert_eq!(
            "::ffff:192.0.2.0/120".parse::<Network>(),
            Err(Error::Mapped)
        );
    }
}
