// SPDX-License-Identifier: GPL-2.0

//! What a resumable stream has besides its link.

use crate::link::{Handshake, HomeWatch, Link, Succession};
use crate::memory::MemoryCharge;
use core::net::SocketAddr;
use kernel::prelude::*;
use proto::connection::LinkProtocol;
use proto::peer::Destination;
use proto::wire::{Side, StreamKey};
use rdma::Chunk;

/// The link that is to take the place of a stream's own.
#[derive(Default)]
#[expect(
    clippy::large_enum_variant,
    reason = "a link that is ready must not need memory"
)]
pub(super) enum Successor {
    #[default]
    Absent,
    /// It has been taken out, for a call that sleeps.
    Out,
    Handshake(Handshake),
    /// The old link may keep every chunk until it is destroyed, so this brings one more.
    Ready(KBox<Link>, LinkProtocol, Chunk<MemoryCharge>),
}

impl Successor {
    /// Takes its link, unless that is out.
    pub(super) fn take_link(&mut self) -> Option<KBox<Link>> {
        match core::mem::take(self) {
            Self::Handshake(Handshake { link, .. }) | Self::Ready(link, ..) => Some(link),
            other => {
                *self = other;
                None
            }
        }
    }
}

pub(super) struct Roaming {
    pub(super) home: SocketAddr,
    pub(super) key: StreamKey,
    /// That of the last link which was asked for.
    pub(super) number: u32,
    pub(super) successor: Successor,
    pub(super) role: RoamingRole,
}

pub(super) enum RoamingRole {
    Connector {
        /// That of the successor.
        destination: Option<Destination>,
        /// The largest `enum ib_mtu` that the last one was told it may have.
        mtu: Option<u8>,
    },
    Acceptor {
        watch: HomeWatch,
        /// The listener's type of service.
        tos: u8,
    },
}

impl Roaming {
    pub(super) fn new(home: SocketAddr, key: StreamKey, role: RoamingRole) -> Result<KBox<Self>> {
        let roaming = Self {
            home,
            key,
            number: 0,
            successor: Successor::Absent,
            role,
        };
        Ok(KBox::new(roaming, GFP_KERNEL_ACCOUNT)?)
    }

    pub(super) fn succession(&self, number: u32) -> Succession {
        Succession {
            home: self.home.ip(),
            key: self.key,
            number,
            side: match self.role {
                RoamingRole::Connector { .. } => Side::Connector,
                RoamingRole::Acceptor { .. } => Side::Acceptor,
            },
        }
    }

    /// Where its successor goes, if it is a connector's and has one.
    pub(super) fn destination(&self) -> Option<Destination> {
        match (&self.role, &self.successor) {
            (_, Successor::Absent) | (RoamingRole::Acceptor { .. }, _) => None,
            (RoamingRole::Connector { destination, .. }, _) => *destination,
        }
    }
}
