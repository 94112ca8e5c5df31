// SPDX-License-Identifier: GPL-2.0

//! The three RDMA transports, and what each makes of the same setting or sign.

use crate::settings::{PeerSettings, ACK_EXPONENTS};
use crate::wire::Terms;

/// The bits of a type of service that are for congestion notification.
const ECN: u8 = 3;

/// An IPoIB hardware address starts with so many bytes of flags and queue-pair number. The GID
/// of the port follows.
const IPOIB_PREFIX_LEN: usize = 4;

/// A hardware address, padded with zeros.
pub type Mac = [u8; 32];

/// What a port speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    /// InfiniBand's packets on Ethernet. Only here does the connection manager raise an event when
    /// the server's hardware address changes.
    Roce,
    /// Its requests go to a port's GID, whatever addresses that port has by now.
    InfiniBand,
    /// RDMA on a TCP connection that the adapter makes.
    Iwarp,
}

impl Transport {
    /// Whether two hardware addresses lead to one port. IPoIB's own queue pair, which a reload of
    /// that driver renumbers, carries none of a link's traffic.
    pub fn same_port(self, one: &Mac, other: &Mac) -> bool {
        match self {
            Self::InfiniBand => one[IPOIB_PREFIX_LEN..] == other[IPOIB_PREFIX_LEN..],
            Self::Roce | Self::Iwarp => one == other,
        }
    }

    /// What to tell the connection manager, given the `tos` of the peer and the socket's `IP_TOS`.
    /// Zero is no choice, in all three.
    pub fn type_of_service(self, of_peer: u8, of_socket: u8) -> u8 {
        let dscp = [of_socket, of_peer].map(|tos| tos & !ECN);
        let dscp = dscp.into_iter().find(|dscp| *dscp != 0).unwrap_or(0);
        match self {
            // The operator's ECN bits turn congestion control on, which a program must not undo.
            Self::Roce => dscp | (of_peer & ECN),
            // The adapter's TCP sets them for each packet.
            Self::Iwarp => dscp,
            // The number is a class of the subnet manager's, and so means nothing to a program.
            Self::InfiniBand => of_peer,
        }
    }

    /// The ack timeout that an acceptor must set for itself. On RoCE the request's path brings the
    /// connector's, and iWARP has none. On InfiniBand the path has the subnet's packet lifetime.
    pub fn acceptor_ack_exponent(self, terms: &Terms, defaults: &PeerSettings) -> Option<u8> {
        (self == Self::InfiniBand).then(|| match terms {
            Terms::Native(hello) if ACK_EXPONENTS.contains(&hello.ack_exponent) => {
                hello.ack_exponent
            }
            _ => defaults.ack_exponent(),
        })
    }
}
