// SPDX-License-Identifier: GPL-2.0

//! Why a connection that a rule matches is on TCP.

/// See [the module](self). The order is that of `enum rdmasock_reason`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "`text` explains each")]
pub enum Reason {
    Connecting,
    New,
    Linking,
    Unclaimed,
    Local,
    Signed,
    Ipsec,
    Translated,
    Tunnelled,
    IpOptions,
    Offloaded,
    Older,
    NoDevice,
    Unreachable,
    Refused,
    NoListener,
    Unmatched,
    NoMemory,
    Released,
    LinkFailed,
    Aborted,
    Resetting,
    Ended,
}

impl Reason {
    /// The reason, for people.
    pub fn text(self) -> &'static str {
        match self {
            Self::Connecting => "TCP's handshake has not ended",
            Self::New => "the connection is new, and may end within moments",
            Self::Linking => "a link is being made",
            Self::Unclaimed => "the client has not asked; it may have no rule or no rdmasock",
            Self::Local => "the address is a loopback one",
            Self::Signed => "the connection is signed with TCP-MD5 or TCP-AO",
            Self::Ipsec => "an IPsec policy covers the connection",
            Self::Translated => "NAT translates the connection",
            Self::Tunnelled => "the route is a tunnel, or is not by the RDMA device's interface",
            Self::IpOptions => "the packets have IP options, such as a security label",
            Self::Offloaded => "the network adapter encrypts the connection",
            Self::Older => "it is older than its rule, which takes only new connections",
            Self::NoDevice => "no RDMA device here serves the route",
            Self::Unreachable => "the server does not answer over RDMA",
            Self::Refused => "the server has no rule for the port, or no rdmasock",
            Self::NoListener => "the server does not take the BeeGFS dialect at the port",
            Self::Unmatched => "the server cannot carry this connection; see its own list",
            Self::NoMemory => "there is no memory for a link",
            Self::Released => "the other end has gone back to TCP",
            Self::LinkFailed => "the link has failed",
            Self::Aborted => "an operator has aborted the peer",
            Self::Resetting => "its link is lost, and it is going to be reset",
            Self::Ended => "the connection has closed, or its rule has gone",
        }
    }

    /// Whether a connection that is on TCP for this reason has missed being carried. The others are
    /// on their way to a link, need none, or are ending.
    pub fn is_fallback(self) -> bool {
        !matches!(
            self,
            Self::Connecting
                | Self::New
                | Self::Linking
                | Self::Unclaimed
                | Self::Local
                | Self::Resetting
                | Self::Ended
        )
    }
}
