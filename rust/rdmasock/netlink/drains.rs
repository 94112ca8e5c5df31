// SPDX-License-Identifier: GPL-2.0

//! Beginning, ending and listing the drains of local addresses.

use super::{address, ADDRESS};
use crate::carry::Carry;
use crate::link::Drains;
use kernel::prelude::*;
use knet::genetlink::{Dump, Failure, Request, Rule};
use knet::namespace::PerNet;

pub(super) const POLICY: &[(u32, Rule)] = &[(sys::RDMASOCK_A_DRAIN_ADDRESS, ADDRESS)];

pub(super) fn add(request: &Request<'_>) -> Result<(), Failure> {
    let (net, ip) = (
        &request.net,
        address(&request.require(sys::RDMASOCK_A_DRAIN_ADDRESS)?)?,
    );
    let drains = Drains::of(net)?;
    let check_local = || {
        let absent = Failure::new(EADDRNOTAVAIL, c"this node does not have that address");
        knet::route::interface_with(net, ip).ok_or(absent)
    };
    check_local()?;
    drains.begin(net, ip).map_err(|error| match error {
        ENOSPC => Failure::new(ENOSPC, c"256 addresses are drained already"),
        other => other.into(),
    })?;
    // An address that was removed just now would not have ended this drain.
    check_local()
        .and_then(|_| Ok(Carry::get(net).map_or(Ok(()), |carry| carry.hold_connects())?))
        .inspect_err(|_| drains.end(net, ip))
}

pub(super) fn delete(request: &Request<'_>) -> Result<(), Failure> {
    let ip = address(&request.require(sys::RDMASOCK_A_DRAIN_ADDRESS)?)?;
    Drains::of(&request.net)?.end(&request.net, ip);
    Ok(())
}

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    let drains = Drains::of(&dump.net)?;
    while let Some(ip) = drains.at(dump.cursor as usize) {
        dump.entry(|message| message.address(sys::RDMASOCK_A_DRAIN_ADDRESS, ip))?;
        dump.cursor += 1;
    }
    Ok(())
}
