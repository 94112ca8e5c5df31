// SPDX-License-Identifier: GPL-2.0

//! The first step of every attempt: a fresh CM id, aimed at an address.

use super::transport;
use crate::explain::local;
use core::net::{IpAddr, SocketAddr, SocketAddrV6};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::route::RouteKey;
use knet::work::DelayedWork;
use proto::cause::Cause;
use proto::peer::Way;
use proto::settings::PeerSettings;
use proto::time::Duration;
use rdma::{CmId, Device};

/// A socket's `IP_TOS` and `IPV6_TCLASS`.
#[derive(Clone, Copy, Default)]
pub(crate) struct TypeOfService {
    pub(crate) ipv4: u8,
    pub(crate) ipv6: u8,
}

impl TypeOfService {
    /// That of the family of `ip`, or else the other.
    pub(crate) fn of(self, ip: IpAddr) -> u8 {
        match (self.ipv4, self.ipv6) {
            (only, 0) | (0, only) => only,
            (ipv4, _) if ip.is_ipv4() => ipv4,
            (_, ipv6) => ipv6,
        }
    }
}

/// Where an attempt goes, and from where.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) destination: SocketAddr,
    /// What the socket is bound to.
    pub(crate) bound: Option<SocketAddr>,
    /// The interface or the VRF that it must use, or zero.
    pub(crate) interface: u32,
    /// The socket's user, and its `IP_TOS`.
    pub(crate) uid: u32,
    pub(crate) tos: u8,
    pub(crate) settings: PeerSettings,
    /// How long each step may take.
    pub(crate) timeout: Duration,
    /// If the stream may be resumable, whether this node has several ports.
    pub(crate) rails: Option<bool>,
}

impl Route {
    pub(crate) fn new(destination: SocketAddr, settings: &PeerSettings) -> Self {
        Self {
            destination,
            bound: None,
            interface: 0,
            uid: 0,
            tos: 0,
            settings: *settings,
            timeout: settings.attempt_timeout(),
            rails: None,
        }
    }

    /// The same, from the local end of `way`.
    pub(crate) fn by(self, way: Way) -> Self {
        let port = self.bound.map_or(0, |bound| bound.port());
        Self {
            bound: Some((way.local, port).into()),
            interface: way.interface,
            ..self
        }
    }

    pub(crate) fn timeout_ms(&self) -> usize {
        self.timeout.as_millis() as usize
    }

    /// Makes an id and starts to resolve the address.
    ///
    /// The source address is chosen first, so that a route with no RDMA device
    /// fails at once, and not after a wait for a neighbour.
    pub(crate) fn resolve(&self, net: &Net, work: Arc<DelayedWork>) -> Result<CmId, Cause> {
        let mut id = self.bind(net, work).map_err(local)?;
        if id.device().is_some_and(Device::is_down) {
            return Err(Cause::PortDown);
        }
        id.set_type_of_service(transport(&id).type_of_service(self.settings.tos, self.tos));
        id.resolve_addr(self.destination, self.timeout_ms())
            .map_err(local)?;
        Ok(id)
    }

    fn bind(&self, net: &Net, work: Arc<DelayedWork>) -> Result<CmId> {
        let mut flow = RouteKey {
            destination: self.destination.ip(),
            source: self.given_source()?,
            interface: match self.destination {
                SocketAddr::V6(address) if address.scope_id() != 0 => address.scope_id(),
                _ => self.interface,
            },
            uid: self.uid,
        };
        let port = self.bound.map_or(0, |bound| bound.port());
        let source = match flow.source.map_or_else(|| flow.source(net), Ok)? {
            // The connection manager would take these two for the wildcard.
            ip if ip.is_loopback() || ip.is_unspecified() => return Err(ENODEV),
            IpAddr::V6(ip) => {
                let scope = match self.bound {
                    Some(SocketAddr::V6(bound)) if bound.scope_id() != 0 => bound.scope_id(),
                    _ => flow.interface,
                };
                // For IPv6, this is where InfiniBand looks for the class of the path.
                let traffic_class = u32::from(self.settings.tos) << 20;
                SocketAddrV6::new(ip, port, traffic_class, scope).into()
            }
            ip => SocketAddr::new(ip, port),
        };

        let mut id = CmId::new(net, work)?;
        id.set_timeouts(self.settings.ack_exponent())?;
        id.bind(source, port != 0, true)?;
        let interface = id.interface().ok_or(ENODEV)?;
        if self.interface != 0 && !knet::interface::is_served(net, self.interface, interface) {
            return Err(ENODEV);
        }
        // The connection manager routes as root, so the user's own rules are applied here.
        if flow.source.is_some() {
            if flow.interface == 0 {
                flow.interface = knet::interface::vrf(net, interface);
            }
            flow.source(net)?;
        }
        Ok(id)
    }

    /// The socket's own address, or else the peer's `source`.
    fn given_source(&self) -> Result<Option<IpAddr>> {
        let same_family = |ip: &IpAddr| ip.is_ipv4() == self.destination.is_ipv4();
        match self
            .bound
            .map(|bound| bound.ip())
            .filter(|ip| !ip.is_unspecified())
        {
            Some(ip) => same_family(&ip).then_some(Some(ip)).ok_or(ENETUNREACH),
            None => Ok(self.settings.source.filter(same_family)),
        }
    }
}
