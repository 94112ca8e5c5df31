// SPDX-License-Identifier: GPL-2.0

//! What has been seen of each of a peer's addresses.

use super::Addresses;
use crate::cause::Cause;
use crate::time::{Duration, Time};
use crate::transport::Transport;
use core::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AddressState {
    pub(super) ip: IpAddr,
    /// The port and the transport of the last link that was made to it.
    pub(super) served: Option<(u16, Transport)>,
    /// Whether the last that was heard of it was good.
    pub(super) reachable: Option<bool>,
    /// It has been reached since it was last lost.
    pub(super) reached: bool,
    /// How often it was lost after it had been reached, and why it last failed.
    pub(super) losses: u64,
    pub(super) cause: Option<Cause>,
    /// When a probe last found that its connection manager answers.
    pub(super) vouched: Option<Time>,
    /// The last attempt found no neighbour, so any sign of one ends the backoff.
    pub(super) unresolved: bool,
    /// How long callers have waited for it in vain before they gave up.
    pub(super) unanswered: Duration,
}

impl AddressState {
    pub(super) fn note_success(&mut self) {
        (self.reachable, self.reached) = (Some(true), true);
    }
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
                    served: None,
                    reachable: None,
                    reached: false,
                    losses: 0,
                    cause: None,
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
