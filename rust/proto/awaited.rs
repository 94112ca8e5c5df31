// SPDX-License-Identifier: GPL-2.0

//! The ports whose listeners are expected back.
//!
//! A VIP is often up before its service. A refusal is therefore waited out on
//! a port that had a link when the server was lost, and on no other.

use crate::time::{Duration, Time};

/// More ports than this are refused promptly, as TCP would refuse them.
const MAX_PORTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Awaited {
    ports: [Option<u16>; MAX_PORTS],
    /// Since when the server has been there and refusing.
    refusing: Option<Time>,
}

impl Awaited {
    pub(crate) const NONE: Self = Self {
        ports: [None; MAX_PORTS],
        refusing: None,
    };

    pub(crate) fn contains(&self, port: u16) -> bool {
        self.ports.contains(&Some(port))
    }

    pub(crate) fn insert(&mut self, port: u16) {
        self.refusing = None;
        if !self.contains(port) {
            self.replace(None, Some(port));
        }
    }

    pub(crate) fn remove(&mut self, port: u16) {
        self.replace(Some(port), None);
    }

    /// Notes that the server refuses an awaited port.
    pub(crate) fn refused(&mut self, now: Time) {
        self.refusing.get_or_insert(now);
    }

    /// Notes that the server does not answer at all.
    pub(crate) fn silent(&mut self) {
        self.refusing = None;
    }

    /// Stops waiting for a service that has stayed away for `limit`.
    pub(crate) fn expire(&mut self, now: Time, limit: Duration) {
        if self.refusing.is_some_and(|since| now >= since + limit) {
            *self = Self::NONE;
        }
    }

    fn replace(&mut self, old: Option<u16>, new: Option<u16>) {
        if let Some(slot) = self.ports.iter_mut().find(|slot| **slot == old) {
            *slot = new;
        }
    }
}
