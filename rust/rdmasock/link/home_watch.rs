// SPDX-License-Identifier: GPL-2.0

//! Following the address that an accepted stream was connected to, whichever its link has.

use super::address_watch::AddressWatch;
use super::{Drains, LinkNews};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::{Net, WeakNet};
use knet::work::DelayedWork;
use proto::cause::Cause;

/// Dropping it may sleep.
pub(crate) struct HomeWatch {
    watch: AddressWatch,
    ip: IpAddr,
}

impl HomeWatch {
    /// Has `work` woken when `ip` is removed or drained.
    pub(crate) fn new(net: &Net, ip: IpAddr, work: Arc<DelayedWork>) -> Result<Self> {
        Ok(Self {
            watch: AddressWatch::new(net, ip, work)?,
            ip,
        })
    }

    /// What may have changed since the last call.
    pub(crate) fn news(&self, net: &WeakNet) -> Option<LinkNews> {
        let net = self.watch.take_notice().then(|| net.get())??;
        Some(match knet::route::interface_with(&net, self.ip) {
            None => LinkNews::Fault(Cause::AddressRemoved),
            Some(_) => LinkNews::Drained(Drains::is_drained(&net, self.ip)),
        })
    }
}
