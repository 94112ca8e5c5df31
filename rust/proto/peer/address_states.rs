// SPDX-License-Identifier: GPL-2.0

//! What has been seen of each of a peer's addresses.

use super::Addresses;
use crate::time::{Duration, Time};
use core::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AddressState {
    pub(super) ip: IpAddr,
    /// A link to it has been made.
    pub(super) served: bool,
    /// When a probe last found that its connection manager answers.
    pub(super) vouched: Option<Time>,
    /// The last attempt found no neighbour, so any sign of one ends the backoff.
    pub(super) unresolved: bool,
    /// How long callers have waited for it in vain before they gave up.
    pub(super) unanswered: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct AddressStates([Option<AddressState>; Addresses::MAX]);

impl AddressStates {
    /// Keeps one for each of `addresses`, and no other.
    pub(super) fn track(&mut self, addresses: &Addresses) {
        for slot in &mut self.0 {
            slot.take_if(|address| addresses.position(address.ip).is_none());
        }
        for ip in addresses.iter() {
            if self.get(ip).is_some() {
                continue;
            }
            if let Some(slot) = self.0.iter_mut().find(|slot| slot.is_none()) {
                *slot = Some(AddressState {
                    ip,
                    served: false,
                    vouched: None,
                    unresolved: false,
                    unanswered: Duration::ZERO,
                });
            }
        }
    }

    pub(super) fn get(&self, ip: IpAddr) -> Option<&AddressState> {
        self.0.iter().flatten().find(|address| address.ip == ip)
    }

    pub(super) fn get_mut(&mut self, ip: IpAddr) -> Option<&mut AddressState> {
        self.0.iter_mut().flatten().find(|address| address.ip == ip)
    }
}
