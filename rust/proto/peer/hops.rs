// SPDX-License-Identifier: GPL-2.0

//! The neighbours by which a peer's addresses have been reached.

use super::Addresses;
use crate::transport::Mac;
use core::net::IpAddr;

/// Room for each address on two interfaces.
const MAX_HOPS: usize = 2 * Addresses::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Hop {
    /// The server's address.
    pub(super) ip: IpAddr,
    /// That of the neighbour entry, which is the same or a gateway's, and its interface.
    pub(super) neighbour: (IpAddr, u32),
    /// The hardware address that the entry last had.
    pub(super) mac: Mac,
}

impl Hop {
    pub(super) fn is_gateway(&self) -> bool {
        self.ip != self.neighbour.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Hops([Option<Hop>; MAX_HOPS]);

impl Hops {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Hop> {
        self.0.iter().flatten()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Hop> {
        self.0.iter_mut().flatten()
    }

    /// Adds `hop`, unless it is known. If there is no room, it replaces one that is not `in_use`.
    pub(super) fn add(&mut self, hop: Hop, in_use: impl Fn(&Hop) -> bool) {
        if (self.iter()).any(|known| (known.ip, known.neighbour) == (hop.ip, hop.neighbour)) {
            return;
        }
        let free = self.0.iter().position(Option::is_none);
        if let Some(place) = free.or_else(|| self.iter().position(|known| !in_use(known))) {
            self.0[place] = Some(hop);
        }
    }

    pub(super) fn remove(&mut self, outdated: impl Fn(&Hop) -> bool) {
        for slot in &mut self.0 {
            slot.take_if(|hop| outdated(hop));
        }
    }
}
