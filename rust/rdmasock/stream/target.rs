// SPDX-License-Identifier: GPL-2.0

//! Where a connect goes, and how.

use crate::dialect::DialectOption;
use crate::link::{Route, TypeOfService};
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use knet::namespace::Net;
use proto::peer::{Addresses, Way};
use proto::settings::PeerSettings;
use proto::wire::{Dialect, RAIL_PORT};

/// The socket options that bear on each link that is made for it.
#[derive(Clone, Copy, Default)]
pub(crate) struct LinkOptions {
    /// The interface that the link must use, or zero.
    pub(crate) interface: u32,
    /// The user whose routes it takes.
    pub(crate) uid: u32,
    pub(crate) tos: TypeOfService,
    pub(crate) dialect: DialectOption,
    pub(crate) buffers: Option<u32>,
    pub(crate) buffer_size: Option<u32>,
}

pub(crate) struct ConnectTarget {
    /// The address that the caller asked for.
    pub(crate) remote: SocketAddr,
    /// What the socket is bound to.
    pub(crate) bound: Option<SocketAddr>,
    pub(crate) options: LinkOptions,
    /// No fallback address will do.
    pub(crate) confined: bool,
    /// Its caller has chosen a source address or a device, so its links keep to those.
    pub(crate) pinned: bool,
    /// That of its caller, or -1.
    pub(crate) numa_node: i32,
}

impl ConnectTarget {
    /// The route of an attempt to `ip`, which is one of the peer's addresses. The socket's options
    /// go before the peer's `settings`. `named` says that an operator has defined the peer.
    pub(super) fn route(
        &self,
        ip: IpAddr,
        mut settings: PeerSettings,
        named: bool,
    ) -> Result<Route> {
        let options = &self.options;
        settings.dialect = options.dialect.proposal(settings.dialect, named);
        let sizes = settings.sizes.with(options.buffers, options.buffer_size);
        settings.sizes = sizes.ok_or(EINVAL)?;
        // The caller's own address may have a scope.
        let destination = match self.remote.ip() == ip {
            true => self.remote,
            false => SocketAddr::new(ip, self.remote.port()),
        };
        Ok(Route {
            bound: self.bound,
            interface: options.interface,
            uid: options.uid,
            tos: options.tos.of(ip),
            ..Route::new(destination, &settings)
        })
    }

    /// The route of a request to the rail port at the end of `way`.
    pub(super) fn rail_route(&self, way: Way, mut settings: PeerSettings) -> Route {
        settings.dialect = Some(Dialect::Native);
        Route {
            uid: self.options.uid,
            tos: self.options.tos.of(way.remote),
            rails: Some(true),
            ..Route::new((way.remote, RAIL_PORT).into(), &settings).by(way)
        }
    }

    /// Whether its links to `ip` may take other paths than that of the route.
    pub(super) fn uses_rails(&self, net: &Net, ip: IpAddr, settings: &PeerSettings) -> bool {
        !self.pinned
            && settings.uses_rails()
            && Addresses::usable(ip).is_ok()
            && !knet::route::is_local(net, ip, 0)
    }
}
