// SPDX-License-Identifier: GPL-2.0

//! When two sockets may have one port, as on TCP.

use core::net::SocketAddr;

/// A socket's use of a local address and port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortUse {
    /// What it is bound to.
    pub local: SocketAddr,
    /// `IPV6_V6ONLY`, which a bind to one IPv6 address turns on.
    pub v6_only: bool,
    /// `SO_REUSEADDR`.
    pub reuse: bool,
    /// What it does with the port.
    pub purpose: PortPurpose,
}

/// See [`PortUse`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PortPurpose {
    /// Nothing yet, or nothing any more.
    Bound,
    /// It listens.
    Listening,
    /// It connects, or has connected, to this address.
    Connected(SocketAddr),
    /// The socket has let go of it. Only its links that wait to be destroyed still have the port.
    Released,
}

impl PortUse {
    /// Whether a socket may not begin this use while another has `other`, of the same port.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        match (self.purpose, other.purpose) {
            (_, PortPurpose::Released) | (PortPurpose::Released, _) => false,
            (PortPurpose::Connected(_), _) => self.purpose == other.purpose && self.overlaps(other),
            (_, PortPurpose::Listening) => self.overlaps(other),
            _ => self.overlaps(other) && !(self.reuse && other.reuse),
        }
    }

    /// Whether some local address belongs to both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let covers = |wide: &Self, narrow: &Self| {
            let both_families = [wide, narrow]
                .iter()
                .any(|port| port.local.is_ipv6() && !port.v6_only);
            wide.local.ip().is_unspecified()
                && (both_families || wide.local.is_ipv4() == narrow.local.is_ipv4())
        };
        self.local == other.local || covers(self, other) || covers(other, self)
    }
}
