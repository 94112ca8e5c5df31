// SPDX-License-Identifier: GPL-2.0

//! What has been seen of each of a peer's addresses.

use super::{Addresses, Mac};
use crate::time::Span;
use core::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sighting {
    pub(super) ip: IpAddr,
    /// The interface and hardware address that it was last seen with.
    pub(super) neighbour: Option<(u32, Mac)>,
    /// The last attempt found no neighbour, so any sign of one is news.
    pub(super) unresolved: bool,
    /// How long callers have waited for it in vain before they gave up.
    pub(super) unanswered: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Sightings([Option<Sighting>; Addresses::MAX]);

impl Sightings {
    /// Keeps one for each of `addresses`, and no other.
    pub(super) fn track(&mut self, addresses: &Addresses) {
        for slot in &mut self.0 {
            slot.take_if(|it| addresses.position(it.ip).is_none());
        }
        for ip in addresses.iter() {
            if self.get_mut(ip).is_some() {
                continue;
            }
            if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_none()) {
                *slot = Some(Sighting {
                    ip,
                    neighbour: None,
                    unresolved: false,
                    unanswered: Span::ZERO,
                });
            }
        }
    }

    pub(super) fn get_mut(&mut self, ip: IpAddr) -> Option<&mut Sighting> {
        self.iter_mut().find(|it| it.ip == ip)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Sighting> {
        self.0.iter_mut().flatten()
    }
}
