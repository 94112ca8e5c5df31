// SPDX-License-Identifier: GPL-2.0

//! Asking a server for its report.

use super::ping::{failure, route};
use super::{address, ADDRESS};
use crate::checkup::{self, CheckupError};
use crate::peer::Peers;
use kernel::prelude::*;
use knet::genetlink::{Failure, Message, Request, Rule};
use knet::namespace::PerNet;
use proto::cause::Cause;
use proto::checkup::{Report, ReportEntry, Shortage, CHECKUP_PORT};
use proto::wire::Dialect;

static_assert!(Shortage::Backlog as u32 == sys::RDMASOCK_SHORTAGE_BACKLOG);

pub(super) const POLICY: &[(u32, Rule)] = &[(sys::RDMASOCK_A_CHECKUP_ADDRESS, ADDRESS)];

pub(super) fn run(request: &Request<'_>) -> Result<(), Failure> {
    let ip = address(&request.require(sys::RDMASOCK_A_CHECKUP_ADDRESS)?)?;
    let (net, peers) = (&request.net, Peers::of(&request.net)?);
    let mut route = route(net, (ip, CHECKUP_PORT).into())?;
    route.settings.dialect = Some(Dialect::Native);
    let message = checkup::ask(net, peers.node, &route).map_err(explain)?;
    let (report, mut entries) = Report::decode(message.filled()).map_err(|_| {
        Failure::new(
            EPROTO,
            c"another program has the server's port for checkups",
        )
    })?;
    Ok(request.reply(|message| {
        message.address(sys::RDMASOCK_A_CHECKUP_ADDRESS, ip)?;
        message.flag(sys::RDMASOCK_A_CHECKUP_DRAINING, report.draining)?;
        message.u32(sys::RDMASOCK_A_CHECKUP_LISTENERS, report.listeners.into())?;
        entries.try_for_each(|entry| put_entry(message, entry))
    })?)
}

fn put_entry(message: &mut Message<'_>, entry: ReportEntry) -> Result {
    match entry {
        ReportEntry::Carried(ports) => message.bytes(
            sys::RDMASOCK_A_CHECKUP_CARRIED,
            ports.ends().map(u16::to_ne_bytes).as_flattened(),
        ),
        ReportEntry::Full(port, shortage) => message.nest(sys::RDMASOCK_A_CHECKUP_FULL, |nest| {
            nest.bytes(sys::RDMASOCK_A_FULL_PORT, &port.to_ne_bytes())?;
            nest.u32(sys::RDMASOCK_A_FULL_SHORTAGE, shortage as u32)
        }),
    }
}

fn explain(error: CheckupError) -> Failure {
    let (error, message) = match error {
        CheckupError::Forbidden => (EACCES, c"the server's allow-list lacks this node"),
        CheckupError::NoData => (ENOLINK, c"a link is made, but no data passes on it"),
        CheckupError::NoLargeData => (
            EMSGSIZE,
            c"small packets pass, but the path drops large ones",
        ),
        CheckupError::Unlinked(Cause::Busy) => (EBUSY, c"the server is busy with other checkups"),
        CheckupError::Unlinked(Cause::Refused) => {
            (ECONNREFUSED, c"the server does not listen for checkups")
        }
        CheckupError::Unlinked(Cause::Declined) => (
            ECONNRESET,
            c"the server rejects requests before any listener sees them",
        ),
        CheckupError::Unlinked(cause) => return failure(cause),
    };
    Failure::new(error, message)
}
