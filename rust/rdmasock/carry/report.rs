// SPDX-License-Identifier: GPL-2.0

//! Telling the operator where connections are.

use super::end::TcpEnd;
use crate::event::CHANNEL;
use crate::log::Shown;
use crate::{clock, explain};
use kernel::prelude::*;
use knet::genetlink::Message;
use knet::namespace::Net;
use proto::carry::Reason;
use proto::cause::Cause;
use proto::peer::Name;

static_assert!(Reason::Ended as u32 == sys::RDMASOCK_REASON_ENDED);

/// What a namespace counts, each with its netlink attribute.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    Carried,
    Fallbacks,
    Resets,
    Missed,
}

impl Counter {
    pub(crate) const ALL: [(Self, u32); 4] = [
        (Self::Carried, sys::RDMASOCK_A_INFO_CARRIED),
        (Self::Fallbacks, sys::RDMASOCK_A_INFO_FALLBACKS),
        (Self::Resets, sys::RDMASOCK_A_INFO_RESETS),
        (Self::Missed, sys::RDMASOCK_A_INFO_MISSED),
    ];
}

/// Adds a reason to a netlink message, as the attribute `ids.0` and in words as `ids.1`.
pub(crate) fn put_reason(
    message: &mut Message<'_>,
    ids: (u32, u32),
    reason: Option<Reason>,
) -> Result {
    let Some(reason) = reason else { return Ok(()) };
    message.u32(ids.0, reason as u32)?;
    message.text(ids.1, reason.text())
}

/// Logs and multicasts that connections to the server of `end` are carried, or why they are not.
pub(super) fn announce(net: &Net, end: &TcpEnd, reason: Option<Reason>) {
    let (server, ip) = (end.server(), end.server().ip());
    // In the BeeGFS dialect each port has a listener of its own, or none.
    let whom: &dyn core::fmt::Display = if end.is_relayed { &server } else { &ip };
    match reason {
        _ if !knet::context::may_log() => {}
        Some(reason) => pr_warn!(
            "connections to {} are on TCP: {}\n",
            Shown(whom),
            reason.text()
        ),
        None => pr_info!("connections to {} are carried on RDMA\n", Shown(whom)),
    }
    CHANNEL.send(net, sys::RDMASOCK_CMD_EVENT, |message| {
        let kind = reason.map_or(sys::RDMASOCK_EVENT_KIND_CARRIED, |_| {
            sys::RDMASOCK_EVENT_KIND_ON_TCP
        });
        message.u32(sys::RDMASOCK_A_EVENT_KIND, kind)?;
        message.text(sys::RDMASOCK_A_EVENT_PEER, Name::implicit(ip).as_str())?;
        message.address(sys::RDMASOCK_A_EVENT_ADDRESS, ip)?;
        message.uint(sys::RDMASOCK_A_EVENT_TIME_NS, clock::now().0)?;
        put_reason(
            message,
            (
                sys::RDMASOCK_A_EVENT_REASON,
                sys::RDMASOCK_A_EVENT_REASON_TEXT,
            ),
            reason,
        )
    });
}

/// Why a connection stays on TCP, given why a probe or a link could not reach its server.
pub(super) fn reason_for(cause: Cause) -> Reason {
    match (cause, explain::errno(cause)) {
        (Cause::Busy, _) | (_, ENOMEM | ENOBUFS | EAGAIN | EBUSY) => Reason::NoMemory,
        (_, ECONNREFUSED | EPROTONOSUPPORT) => Reason::Refused,
        (_, ECONNABORTED) => Reason::Aborted,
        (_, ENODEV | ENETDOWN | EADDRNOTAVAIL | ENETUNREACH) => Reason::NoDevice,
        _ => Reason::Unreachable,
    }
}
