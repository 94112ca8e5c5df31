// SPDX-License-Identifier: GPL-2.0

//! A socket's local address, and the CM id that holds it.

use super::stream::Phase;
use super::{Inner, Socket};
use core::net::SocketAddr;
use kernel::prelude::*;
use rdma::CmId;

pub(super) struct Binding {
    pub(super) address: SocketAddr,
    pub(super) reuse: bool,
    v6_only: bool,
    /// There is none while its device is away, or once a connect has taken the
    /// address over: each attempt binds an id of its own.
    pub(super) id: Option<CmId>,
}

impl Binding {
    /// The id, which is made and bound if there is none.
    pub(super) fn hold(&mut self, socket: &Socket) -> Result<&mut CmId> {
        let id = match self.id.take() {
            Some(id) => id,
            None => self.bind(socket)?,
        };
        self.address.set_port(id.local().ok_or(EINVAL)?.port());
        Ok(self.id.insert(id))
    }

    fn bind(&self, socket: &Socket) -> Result<CmId> {
        let (net, ip) = (socket.namespace.net()?, self.address.ip());
        // The connection manager would take a loopback address for the wildcard.
        if ip.is_loopback() {
            return Err(ENODEV);
        } else if !ip.is_unspecified() && !knet::route::is_local(&net, ip) {
            return Err(EADDRNOTAVAIL);
        }
        let mut id = CmId::new(&net, socket.task().clone())?;
        id.bind(self.address, self.reuse, self.v6_only)
            .map_err(port_conflict)?;
        Ok(id)
    }

    /// Lets go of a device that is being removed, which waits for that.
    pub(super) fn check_device(&mut self) {
        if self.id.as_mut().and_then(CmId::event).is_some() {
            self.id = None;
        }
    }
}

/// The connection manager's errno for a port that a wildcard has, as TCP's.
pub(super) fn port_conflict(error: Error) -> Error {
    if error == EADDRNOTAVAIL {
        EADDRINUSE
    } else {
        error
    }
}

impl Inner {
    /// Gives up the id, and keeps the address in mind.
    pub(super) fn release_address(&mut self) {
        if let Some(binding) = &mut self.binding {
            binding.id = None;
        }
    }
    pub(super) fn bind(&mut self, socket: &Socket, address: SocketAddr) -> Result {
        let stream = &self.connection.stream;
        let mapped = address.is_ipv4() && self.options.v6_only;
        if self.binding.is_some() || stream.phase != Phase::Unconnected || mapped {
            return Err(EINVAL);
        }
        let mut binding = Binding {
            address,
            reuse: self.options.reuse_address,
            v6_only: self.options.v6_only,
            id: None,
        };
        binding.hold(socket)?;
        self.binding = Some(binding);
        Ok(())
    }
}
