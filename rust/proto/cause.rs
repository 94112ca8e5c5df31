// SPDX-License-Identifier: GPL-2.0

//! Why a link or an attempt failed, and what that says about the server.

use crate::transport::Transport;
use crate::wire::{Rejection, Violation};

/// The values of `enum rdma_cm_event_type` that are told apart.
pub mod cm {
    /// The address could not be resolved.
    pub const ADDR_ERROR: u32 = 1;
    /// The route could not be resolved.
    pub const ROUTE_ERROR: u32 = 3;
    /// The request could not be sent, or its reply not be used.
    pub const CONNECT_ERROR: u32 = 6;
    /// No answer, or the neighbour's hardware address changed.
    pub const UNREACHABLE: u32 = 7;
    /// The other end rejected the connection.
    pub const REJECTED: u32 = 8;
    /// The other end disconnected.
    pub const DISCONNECTED: u32 = 10;
    /// The device is going away.
    pub const DEVICE_REMOVAL: u32 = 11;
    /// A bond failed over.
    pub const ADDR_CHANGE: u32 = 14;
}

/// The values of `enum ib_wc_status` that are told apart.
pub mod wc {
    /// A message was longer than the receive that it landed in.
    pub const LOCAL_LENGTH: u32 = 1;
    /// What rxe reports for such a message.
    pub const LOCAL_QP_OPERATION: u32 = 2;
    /// The queue pair had already failed.
    pub const FLUSHED: u32 = 5;
    /// The other end could not take a request.
    pub const REMOTE_INVALID_REQUEST: u32 = 9;
    /// The other end could not complete a request.
    pub const REMOTE_OPERATION: u32 = 11;
    /// A send was never acknowledged.
    pub const RETRY_EXCEEDED: u32 = 12;
    /// The other end granted a credit with no receive behind it.
    pub const RNR_RETRY_EXCEEDED: u32 = 13;
}

/// The values of `enum ib_event_type` that end a link.
pub mod event {
    /// The completion queue has overrun.
    pub const CQ_ERR: u32 = 0;
    /// The queue pair has failed, and no completion may say so.
    pub const QP_FATAL: u32 = 1;
    /// The other end has sent a request that is not valid.
    pub const QP_REQ_ERR: u32 = 2;
    /// The other end has reached for memory that it may not.
    pub const QP_ACCESS_ERR: u32 = 3;
    /// The adapter has failed.
    pub const DEVICE_FATAL: u32 = 8;
    /// The port is down.
    pub const PORT_ERR: u32 = 10;
}

const IB_REJECT_INVALID_SERVICE: i32 = 8;
const IB_REJECT_CONSUMER: i32 = 28;

// These are the generic values, which x86 and arm64 have.
const EIO: i32 = 5;
const EAGAIN: i32 = 11;
const ENOMEM: i32 = 12;
pub(crate) const ENODEV: i32 = 19;
const ENFILE: i32 = 23;
const ENETDOWN: i32 = 100;
const ECONNRESET: i32 = 104;
const ETIMEDOUT: i32 = 110;
const ECONNREFUSED: i32 = 111;
const EHOSTUNREACH: i32 = 113;

/// Why a link or an attempt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// An event of the connection manager.
    Cm {
        /// See [`cm`].
        event: u32,
        /// A negative errno, or a reject reason.
        status: i32,
    },
    /// An error completion; see [`wc`].
    Completion(u32),
    /// No link to the server answered a heartbeat.
    Heartbeat,
    /// The server's address has another hardware address.
    Neighbour,
    /// Another server answers at the address.
    Replaced,
    /// The node that the request reached no longer has the address.
    Absent,
    /// The gateway has another hardware address, and the link went silent with the old one.
    Gateway,
    /// This link made no progress, whatever the others did.
    Stalled,
    /// A connect was not answered in time.
    Timeout,
    /// Nothing listens on the port.
    Refused,
    /// The request was rejected with no reason: as by a listener that is closing, a
    /// connection manager that is out of memory, or a BeeGFS server.
    Declined,
    /// The server has no such stream, or no such listener, for a request by another path.
    Gone,
    /// The listener has no room at present.
    Busy,
    /// The server's address is about to move to another.
    Draining,
    /// The listener's interface takes no more than this `enum ib_mtu`.
    Mtu(u8),
    /// One end gave the connection up.
    Reset,
    /// The other end broke the wire format.
    Protocol(Violation),
    /// A call on this node failed with this negative errno.
    Local(i32),
    /// This node's port is down.
    PortDown,
    /// This node no longer has the link's address.
    AddressRemoved,
    /// An operator asked for the next address.
    Failover,
    /// An operator aborted the peer.
    Abort,
}

/// Why a link, or the wait for one, has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The attempt has failed, and the connect goes on.
    Retry(Cause),
    /// The attempt is out of date, and the connect goes on.
    Abandoned,
    /// The connect has failed.
    GaveUp(Cause),
    /// The link of an open stream has failed, and the stream waits for another.
    Suspended(Cause),
    /// The link of an open stream has failed.
    Failed(Cause),
    /// Both ends have said all that they had to.
    Clean,
}

/// What a failed attempt says about the address that it was made to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing answered.
    Silence,
    /// The answer was no.
    Refusal,
    /// Nothing: this node will not ask, as for lack of a route.
    Obstacle,
    /// Nothing: it cannot be asked just now, and the next address had better be tried.
    Unasked,
    /// Nothing: the same attempt may work next time.
    Again,
}

impl Cause {
    /// The cause for a connection manager's event that ends a link. `data` is
    /// the private data of a rejection.
    pub fn from_cm(event: u32, status: i32, data: &[u8]) -> Self {
        match (event, status) {
            (cm::REJECTED, IB_REJECT_INVALID_SERVICE) => Self::Refused,
            // The two errnos are iWARP's.
            (cm::REJECTED, _)
                if [IB_REJECT_CONSUMER, -ECONNREFUSED, -ECONNRESET].contains(&status) =>
            {
                match Rejection::decode(data) {
                    Some(Rejection::Busy) => Self::Busy,
                    Some(Rejection::Draining) => Self::Draining,
                    Some(Rejection::Unacceptable) => Self::Protocol(Violation::HelloRejected),
                    Some(Rejection::Absent) => Self::Absent,
                    Some(Rejection::Mtu(mtu)) => Self::Mtu(mtu),
                    None if status != -ECONNREFUSED => Self::Declined,
                    Some(Rejection::Stranger) => Self::Replaced,
                    Some(Rejection::Gone) => Self::Gone,
                    Some(Rejection::Listening(_) | Rejection::Forbidden) | None => Self::Refused,
                }
            }
            _ => Self::Cm { event, status },
        }
    }

    /// The cause for an [`event`] of the device, if it ends the links that it is about.
    pub fn from_device(event: u32, transport: Transport) -> Option<Self> {
        Some(match (event, transport) {
            (event::PORT_ERR, _) => Self::PortDown,
            // iWARP raises the first when its TCP connection is reset.
            (event::QP_FATAL, Transport::Iwarp) | (event::QP_REQ_ERR | event::QP_ACCESS_ERR, _) => {
                Self::Completion(wc::FLUSHED)
            }
            (event::QP_FATAL | event::CQ_ERR | event::DEVICE_FATAL, _) => Self::Local(-EIO),
            _ => return None,
        })
    }

    /// What this says about an address when it ends an attempt.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Timeout | Self::Absent => Outcome::Silence,
            Self::PortDown | Self::Draining => Outcome::Unasked,
            Self::Cm { event, status } => match event {
                // It is the subnet administrator that has not answered, or has said no.
                cm::ROUTE_ERROR => Outcome::Unasked,
                // The second is iWARP's TCP giving up. Not `UNREACHABLE`: our deadline is shorter
                // than the connection manager's, so that event can only be about the neighbour.
                cm::ADDR_ERROR | cm::CONNECT_ERROR
                    if [-ETIMEDOUT, -EHOSTUNREACH].contains(&status) =>
                {
                    Outcome::Silence
                }
                cm::ADDR_ERROR => Self::Local(status).outcome(),
                _ => Outcome::Again,
            },
            // The last is what a driver gets that has no memory for a socket of its own.
            Self::Local(errno) if [-EAGAIN, -ENOMEM, -ENFILE].contains(&errno) => Outcome::Again,
            Self::Local(_) => Outcome::Obstacle,
            Self::Refused | Self::Declined | Self::Gone | Self::Protocol(_) => Outcome::Refusal,
            _ => Outcome::Again,
        }
    }

    /// Whether this is a listener's answer to a request.
    pub(crate) fn is_rejection(self) -> bool {
        matches!(self, Self::Refused | Self::Declined | Self::Busy)
    }

    /// Whether the other end can have caused this merely by disconnecting. A listener whose
    /// handshake has yet to end disconnects with a rejection.
    pub(crate) fn is_disconnect(self) -> bool {
        match self {
            Self::Cm { event, .. } => event == cm::DISCONNECTED,
            _ => [Self::Completion(wc::FLUSHED), Self::Refused, Self::Declined].contains(&self),
        }
    }

    /// Whether the other end has broken the wire format, which another link would not mend.
    pub fn is_breach(self) -> bool {
        matches!(
            self,
            Self::Protocol(_)
                | Self::Completion(
                    wc::LOCAL_LENGTH | wc::RNR_RETRY_EXCEEDED | wc::REMOTE_INVALID_REQUEST
                )
        )
    }

    /// Whether the local port is of no use for now, to any link.
    pub(crate) fn is_port_fault(self) -> bool {
        match self {
            Self::Cm { event, .. } => event == cm::DEVICE_REMOVAL,
            Self::Local(errno) => [-ENETDOWN, -ENODEV, -EIO].contains(&errno),
            _ => matches!(self, Self::PortDown | Self::AddressRemoved),
        }
    }

    /// Whether the server that a link led to has died, has moved or has been given up.
    pub fn loses_server(self) -> bool {
        self.suspects_server()
            || matches!(
                self,
                Self::Heartbeat | Self::Neighbour | Self::Replaced | Self::Failover | Self::Abort
            )
    }

    /// Whether this is how a link hears that its server's hardware address has changed.
    pub fn is_move(self) -> bool {
        matches!(
            self,
            Self::Neighbour
                | Self::Cm {
                    event: cm::UNREACHABLE,
                    ..
                }
        )
    }

    /// Whether a dead server could be behind this failure of one link.
    pub fn suspects_server(self) -> bool {
        matches!(
            self,
            Self::Cm {
                event: cm::UNREACHABLE,
                ..
            } | Self::Completion(wc::RETRY_EXCEEDED)
                | Self::Stalled
        )
    }
}
