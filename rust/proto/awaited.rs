// SPDX-License-Identifier: GPL-2.0

//! The ports whose listeners are expected back.
//!
//! A VIP is often up before its service. A refusal is therefore waited out on
//! a port that had a link when the server was lost, and on no other.

use crate::share::Caller;
use crate::time::{Duration, Time};

/// More ports than this are refused promptly, as TCP would refuse them.
const MAX_PORTS: usize = 64;

/// A caller that has fewer than this takes a place from one that has more.
const OWN_PORTS: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Awaited {
    ports: [Option<(u16, Caller)>; MAX_PORTS],
    /// Since when the server has been there and refusing.
    refusing: Option<Time>,
}

impl Awaited {
    pub(crate) const NONE: Self = Self {
        ports: [None; MAX_PORTS],
        refusing: None,
    };

    pub(crate) fn contains(&self, port: u16) -> bool {
        self.ports.iter().flatten().any(|(other, _)| *other == port)
    }

    pub(crate) fn insert(&mut self, port: u16, caller: Caller) {
        self.refusing = None;
        if self.contains(port) {
            return;
        }
        let held = |caller| {
            (self.ports.iter().flatten())
                .filter(|(_, by)| *by == caller)
                .count()
        };
        let place = self.ports.iter().position(Option::is_none).or_else(|| {
            (held(caller) < OWN_PORTS).then_some(())?;
            (self.ports.iter()).position(|slot| slot.is_some_and(|(_, by)| held(by) > OWN_PORTS))
        });
        if let Some(place) = place {
            self.ports[place] = Some((port, caller));
        }
    }

    pub(crate) fn remove(&mut self, port: u16) {
        for slot in &mut self.ports {
            slot.take_if(|(other, _)| *other == port);
        }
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
}
