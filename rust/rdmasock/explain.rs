// SPDX-License-Identifier: GPL-2.0

//! A cause as callers, programs and people get it.

use core::fmt;
use kernel::prelude::*;
use knet::genetlink::Message;
use proto::cause::{cm, wc, Cause};
use proto::wire::Violation;

/// The cause for a call on this node that failed.
pub(crate) fn local(error: Error) -> Cause {
    Cause::Local(error.to_errno())
}

/// What a caller gets.
pub(crate) fn errno(cause: Cause) -> Error {
    match cause {
        Cause::Cm { event, status } => match event {
            cm::ADDR_ERROR | cm::ROUTE_ERROR if status < 0 => Error::from_errno(status),
            cm::UNREACHABLE => ETIMEDOUT,
            cm::DEVICE_REMOVAL => ENETDOWN,
            cm::ADDR_CHANGE => ENETRESET,
            _ => ECONNRESET,
        },
        Cause::Completion(status) => match status {
            wc::RETRY_EXCEEDED => ETIMEDOUT,
            wc::LOCAL_LENGTH
            | wc::LOCAL_QP_OPERATION
            | wc::RNR_RETRY_EXCEEDED
            | wc::REMOTE_INVALID_REQUEST => EPROTO,
            wc::FLUSHED | wc::REMOTE_OPERATION => ECONNRESET,
            _ => EIO,
        },
        Cause::Heartbeat | Cause::Stalled | Cause::Timeout => ETIMEDOUT,
        Cause::Absent => EHOSTUNREACH,
        Cause::PortDown => ENETDOWN,
        Cause::AddressRemoved | Cause::Gateway => ENETRESET,
        Cause::Neighbour | Cause::Replaced | Cause::Reset | Cause::Gone | Cause::Failover => {
            ECONNRESET
        }
        Cause::Refused | Cause::Declined | Cause::Busy | Cause::Draining | Cause::Mtu(_) => {
            ECONNREFUSED
        }
        Cause::Protocol(Violation::Dialect | Violation::BeegfsOnly | Violation::HelloRejected) => {
            EPROTONOSUPPORT
        }
        Cause::Protocol(_) => EPROTO,
        Cause::Local(errno) => Error::from_errno(errno),
        Cause::Abort => ECONNABORTED,
    }
}

/// Its `enum rdmasock_cause_kind`.
pub(crate) fn kind(cause: Cause) -> u32 {
    match cause {
        Cause::Cm { .. } => sys::RDMASOCK_CAUSE_KIND_CM_EVENT,
        Cause::Completion(_) => sys::RDMASOCK_CAUSE_KIND_COMPLETION,
        Cause::Heartbeat => sys::RDMASOCK_CAUSE_KIND_HEARTBEAT,
        Cause::Neighbour | Cause::Absent | Cause::Gateway => sys::RDMASOCK_CAUSE_KIND_NEIGHBOUR,
        Cause::Replaced => sys::RDMASOCK_CAUSE_KIND_REPLACED,
        Cause::Stalled => sys::RDMASOCK_CAUSE_KIND_STALLED,
        Cause::Timeout => sys::RDMASOCK_CAUSE_KIND_TIMEOUT,
        Cause::Refused | Cause::Declined | Cause::Mtu(_) => sys::RDMASOCK_CAUSE_KIND_REFUSED,
        Cause::Busy | Cause::Draining => sys::RDMASOCK_CAUSE_KIND_BUSY,
        Cause::Reset | Cause::Gone => sys::RDMASOCK_CAUSE_KIND_RESET,
        Cause::Protocol(_) => sys::RDMASOCK_CAUSE_KIND_PROTOCOL,
        Cause::Local(_) | Cause::PortDown | Cause::AddressRemoved => sys::RDMASOCK_CAUSE_KIND_LOCAL,
        Cause::Failover => sys::RDMASOCK_CAUSE_KIND_FAILOVER,
        Cause::Abort => sys::RDMASOCK_CAUSE_KIND_ABORT,
    }
}

/// Adds the nested attribute `id` to a netlink message, if there is a cause.
pub(crate) fn put_cause(message: &mut Message<'_>, id: u32, cause: Option<Cause>) -> Result {
    let Some(cause) = cause else { return Ok(()) };
    message.nest(id, |nest| {
        nest.u32(sys::RDMASOCK_A_CAUSE_KIND, kind(cause))?;
        if let Cause::Cm { event, status } = cause {
            nest.u32(sys::RDMASOCK_A_CAUSE_CM_EVENT, event)?;
            nest.bytes(sys::RDMASOCK_A_CAUSE_CM_STATUS, &status.to_ne_bytes())?;
        } else if let Cause::Completion(status) = cause {
            nest.u32(sys::RDMASOCK_A_CAUSE_WC_STATUS, status)?;
        }
        let errno = errno(cause).to_errno().unsigned_abs();
        nest.u32(sys::RDMASOCK_A_CAUSE_ERRNO, errno)?;
        nest.text(sys::RDMASOCK_A_CAUSE_TEXT, CauseText(cause))
    })
}

fn event_words(event: u32) -> &'static str {
    match event {
        cm::UNREACHABLE => "the address moved to another server",
        cm::ADDR_ERROR => "nothing on the network has the address",
        cm::ROUTE_ERROR => "the fabric has no path to the address",
        cm::CONNECT_ERROR => "the handshake failed",
        cm::REJECTED => "the other end rejected the request",
        cm::DISCONNECTED => "the other end disconnected",
        cm::DEVICE_REMOVAL => "this node's RDMA device was removed",
        cm::ADDR_CHANGE => "this node's address moved to another port",
        _ => "the connection manager ended the link",
    }
}

fn completion_words(status: u32) -> &'static str {
    match status {
        wc::RETRY_EXCEEDED => "the other end acknowledged nothing",
        wc::RNR_RETRY_EXCEEDED => "the other end had no buffer ready",
        wc::FLUSHED => "the link was shut down",
        _ => "the adapter failed a transfer",
    }
}

/// Shows a cause in words.
pub(crate) struct CauseText(pub(crate) Cause);

impl fmt::Display for CauseText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Cause::Cm { event, status } => {
                let name = rdma::event_name(event);
                let words = event_words(event);
                return write!(f, "{words}: CM event {event} ({name}), status {status}");
            }
            Cause::Completion(status) => {
                let name = rdma::completion_name(status);
                let words = completion_words(status);
                return write!(f, "{words}: completion status {status} ({name})");
            }
            Cause::Local(_) => return write!(f, "local error {:?}", errno(self.0)),
            Cause::Protocol(violation) => return write!(f, "protocol error: {}", violation.text()),
            Cause::Heartbeat => "no answer to a heartbeat",
            Cause::Neighbour => "the address moved to another server",
            Cause::Replaced => "another server answers at its address",
            Cause::Absent => "the node that answered no longer has the address",
            Cause::Gateway => "the gateway's hardware address changed",
            Cause::PortDown => "this node's RDMA port is down",
            Cause::AddressRemoved => "this node's address was removed",
            Cause::Mtu(_) => "the listener's MTU is smaller",
            Cause::Stalled => "sends stalled",
            Cause::Timeout => "no answer to a connect",
            Cause::Refused => "nothing listens on the port",
            Cause::Declined => "the request was rejected with no reason",
            Cause::Gone => "the server no longer has the stream",
            Cause::Busy => "the listener has no room",
            Cause::Draining => "the server is draining the address",
            Cause::Reset => "connection reset",
            Cause::Failover => "failover ordered by an operator",
            Cause::Abort => "aborted by an operator",
        })
    }
}
