// SPDX-License-Identifier: GPL-2.0

//! A local address, and the CM ids that hold it.

use core::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::work::DelayedWork;
use proto::time::Duration;
use rdma::CmId;

/// How often a listener whose device has gone tries to get its address back.
pub(crate) const REBIND_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Binding {
    pub(crate) address: SocketAddr,
    pub(crate) reuse: bool,
    v6_only: bool,
    /// There are none while their device is away, or once a connect has taken the
    /// address over: each attempt binds an id of its own. A wildcard of both families
    /// has one for each, since iWARP cannot accept IPv4 on an IPv6 id.
    ids: [Option<CmId>; 2],
}

impl Binding {
    /// Binds to `address`, with `SO_REUSEADDR` and `IPV6_V6ONLY` as given. The ids' events wake `work`.
    pub(crate) fn new(
        net: &Net,
        work: &Arc<DelayedWork>,
        address: SocketAddr,
        (reuse, v6_only): (bool, bool),
    ) -> Result<Self> {
        if address.is_ipv4() && v6_only {
            return Err(EINVAL);
        }
        let mut binding = Self {
            address,
            reuse,
            v6_only,
            ids: [None, None],
        };
        binding.hold(net, work).map(|()| binding)
    }

    /// Starts to receive requests, with new ids if there are none.
    pub(crate) fn listen(&mut self, net: &Net, work: &Arc<DelayedWork>) -> Result {
        self.hold(net, work)?;
        let listening = self.ids_mut().try_for_each(|id| id.listen(0));
        // One of two may have started, and would take requests that no one answers.
        listening
            .map_err(port_conflict)
            .inspect_err(|_| self.release())
    }

    /// Gives up the ids, and keeps the address in mind.
    pub(crate) fn release(&mut self) {
        self.ids = [None, None];
    }

    fn hold(&mut self, net: &Net, work: &Arc<DelayedWork>) -> Result {
        if self.id().is_some() {
            return Ok(());
        }
        let first = self.bind(net, work, self.address)?;
        let port = first.local().ok_or(EINVAL)?.port();
        let second = (self.address.ip() == Ipv6Addr::UNSPECIFIED && !self.v6_only)
            .then(|| self.bind(net, work, (Ipv4Addr::UNSPECIFIED, port).into()))
            .transpose()?;
        self.address.set_port(port);
        self.ids = [Some(first), second];
        Ok(())
    }

    pub(crate) fn id(&self) -> Option<&CmId> {
        self.ids[0].as_ref()
    }

    pub(crate) fn ids_mut(&mut self) -> impl Iterator<Item = &mut CmId> {
        self.ids.iter_mut().flatten()
    }

    fn bind(&self, net: &Net, work: &Arc<DelayedWork>, address: SocketAddr) -> Result<CmId> {
        let ip = address.ip();
        // The connection manager would take a loopback address for the wildcard.
        if ip.is_loopback() {
            return Err(ENODEV);
        } else if !ip.is_unspecified() && !knet::route::is_local(net, ip) {
            return Err(EADDRNOTAVAIL);
        }
        let mut id = CmId::new(net, work.clone())?;
        id.bind(address, self.reuse, true).map_err(port_conflict)?;
        Ok(id)
    }

    /// Lets go of a device that is being removed, which waits for that.
    pub(crate) fn check_device(&mut self) {
        if self.ids_mut().any(|id| id.event().is_some()) {
            self.release();
        }
    }
}

/// The connection manager's errno for a port that a wildcard has, as TCP's.
fn port_conflict(error: Error) -> Error {
    if error == EADDRNOTAVAIL {
        EADDRINUSE
    } else {
        error
    }
}
