// SPDX-License-Identifier: GPL-2.0

//! This node's RDMA ports, and an operator's choice among them.

use crate::wire::Survey;
use core::net::IpAddr;

/// The name of a network interface, padded with zeros.
pub type InterfaceName = [u8; 16];

/// One network that one of this node's RDMA ports is attached to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalPort {
    /// It is the same for all the interfaces and networks of one port.
    pub id: u32,
    /// The index of the interface.
    pub interface: u32,
    /// Its name.
    pub name: InterfaceName,
    /// Its first address in the network.
    pub address: IpAddr,
    /// How many of that address's bits are the network's.
    pub prefix_len: u8,
    /// In Mb/s, or zero if it is not known.
    pub speed: u32,
    /// That of the adapter, or -1.
    pub numa_node: i32,
}

impl LocalPort {
    /// The most that are used.
    pub const MAX: usize = 16;

    /// Whether `ip` is in its network.
    pub fn is_attached_to(&self, ip: IpAddr) -> bool {
        let same_bits = match (self.address, ip) {
            (IpAddr::V4(ours), IpAddr::V4(ip)) => (ours.to_bits() ^ ip.to_bits()).leading_zeros(),
            (IpAddr::V6(ours), IpAddr::V6(ip)) => (ours.to_bits() ^ ip.to_bits()).leading_zeros(),
            _ => return false,
        };
        same_bits >= self.prefix_len.into()
    }

    /// Whether more than one of `ports` has an address of the family of `ip`.
    pub fn are_several(ports: &[Self], ip: IpAddr) -> bool {
        let mut ids = ports
            .iter()
            .filter(|port| port.address.is_ipv4() == ip.is_ipv4())
            .map(|port| port.id);
        ids.next().is_some_and(|first| ids.any(|id| id != first))
    }

    /// What the node `node`, which has `ports`, answers to a survey about `home` that has come by the
    /// interface `arrival`. `holder` is the interface that has that address, if one does.
    pub fn survey(
        ports: &[Self],
        node: u64,
        arrival: u32,
        (home, holder): (IpAddr, Option<u32>),
    ) -> Survey {
        let port_of = |interface| ports.iter().find(|port| port.interface == interface);
        let home_port = holder.and_then(port_of).map(|port| port.id);
        let family = || {
            ports
                .iter()
                .filter(|port| port.address.is_ipv4() == home.is_ipv4())
        };
        let mut others = family()
            .filter(|port| Some(port.id) != home_port && port.address != home)
            .filter(|port| family().find(|first| first.id == port.id) == Some(port));
        Survey {
            node,
            speed: port_of(arrival).map_or(0, |port| port.speed),
            has_home: holder.is_some(),
            others: core::array::from_fn(|_| others.next().map(|port| port.address)),
        }
    }
}

/// Which local ports a peer's links use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RailChoice {
    /// All that have a path which answers.
    Auto,
    /// Only that of the route, and no stream resumes.
    Off,
    /// Those of these interfaces.
    Listed([Option<InterfaceName>; Self::MAX_LISTED]),
}

impl RailChoice {
    /// The longest list.
    pub const MAX_LISTED: usize = 8;

    /// `text` as the name of an interface, if the kernel would take it for one.
    pub fn interface_name(text: &[u8]) -> Option<InterfaceName> {
        let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"/:".contains(byte);
        let is_name = (1..size_of::<InterfaceName>()).contains(&text.len())
            && text.iter().all(is_plain)
            && !matches!(text, b"." | b"..");
        is_name.then(|| crate::wire::concatenate(&[text]))
    }

    /// Whether links may use this interface.
    pub fn allows(&self, name: &InterfaceName) -> bool {
        match self {
            Self::Auto => true,
            Self::Off => false,
            Self::Listed(names) => names.contains(&Some(*name)),
        }
    }
}
