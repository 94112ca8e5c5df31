// SPDX-License-Identifier: GPL-2.0

//! What a rule matches, and what it demands.

use std::fmt;
use std::net::IpAddr;

use super::{Hosts, Invalid, List, Network, Ports};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::rule;

#[derive(clap::Args)]
#[group(skip)]
pub struct SelectionArguments {
    /// The server's ports; repeat the option, or put commas between them
    #[arg(short, long = "port", value_name = "N[-M]")]
    pub ports: Vec<List<Ports>>,
    /// The networks that the server's address is in; a peer's or a host's name means its addresses
    #[arg(short, long = "net", value_name = "CIDR")]
    pub nets: Vec<List<Hosts>>,
    /// Reset a connection that cannot be carried, and send none of its data over TCP
    #[arg(long)]
    pub require: bool,
}

/// The server must match one of the ports and one of the networks. An empty list matches all.
///
/// The lists are always normalised, so two ways to write the same rule compare equal.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Selection {
    ports: Vec<Ports>,
    nets: Vec<Network>,
    pub require: bool,
}

impl Selection {
    pub fn new(mut ports: Vec<Ports>, mut nets: Vec<Network>, require: bool) -> Self {
        Ports::normalise(&mut ports);
        Network::normalise(&mut nets);
        Self {
            ports,
            nets,
            require,
        }
    }

    pub fn ports(&self) -> &[Ports] {
        &self.ports
    }

    pub fn nets(&self) -> &[Network] {
        &self.nets
    }

    /// Whether it matches some port of `address`.
    pub fn has_address(&self, address: IpAddr) -> bool {
        self.nets.is_empty() || self.nets.iter().any(|net| net.contains(address))
    }

    /// Whether the ports that are listed include all of `wanted`.
    pub fn lists(&self, wanted: &Ports) -> bool {
        self.ports.iter().any(|ports| ports.contains(wanted))
    }

    pub fn check(&self, limit: usize) -> Result<(), Invalid> {
        if self.ports.len() > limit {
            return Err(Invalid::TooMany("ranges of ports", limit));
        }
        if self.nets.len() > limit {
            return Err(Invalid::TooMany("networks", limit));
        }
        Ok(())
    }

    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self::new(
            attributes.all(rule::PORTS)?,
            attributes.all(rule::NETWORK)?,
            attributes.flag(rule::REQUIRE),
        ))
    }

    pub fn encode(&self, mut request: Request) -> Request {
        for ports in &self.ports {
            request = request.bytes(rule::PORTS, ports.encode());
        }
        for network in &self.nets {
            request = request.bytes(rule::NETWORK, network.encode());
        }
        request.optional(rule::REQUIRE, self.require.then_some([]))
    }
}

/// The options, each after a space.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ports in &self.ports {
            write!(f, " --port {ports}")?;
        }
        for network in &self.nets {
            write!(f, " --net {network}")?;
        }
        f.write_str(if self.require { " --require" } else { "" })
    }
}
