// SPDX-License-Identifier: GPL-2.0

//! What the network says about a peer's addresses, and asking it.

use super::member::{Linked, Member, Trying};
use super::{Action, Cx, Health, Mac, Peer, Roster};
use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::time::{Span, Time};
use crate::tuning::Setting;
use core::net::IpAddr;

/// How often the link is asked who has a lost address. An unannounced move is
/// found by this, at the cost of one small broadcast.
const SEARCH_INTERVAL: Span = Span::from_millis(500);

/// How often the neighbour entries of a peer with links are used. An adapter's own
/// traffic does not keep them, and without one an announcement is ignored.
const KEEP_INTERVAL: Span = Span::from_secs(10);

impl<R: Roster> Peer<R> {
    /// A valid neighbour entry says that `ip` on `interface` has `mac`.
    pub fn neighbour(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, interface: u32, mac: Mac) {
        let server = (ip, interface);
        // Where the connection manager watches, its event says the same and more.
        let unwatched = |link: &Linked| {
            link.path.server() == server && !link.path.watched && link.path.moved(&mac)
        };
        if self.members().filter_map(Member::linked).any(unwatched) {
            return self.moved(cx, server, mac, Cause::Neighbour);
        }
        self.abandon(cx, |trying| {
            (trying.path).is_some_and(|path| path.server() == server && path.moved(&mac))
        });
        let Some(address) = self.sightings.get_mut(ip) else {
            return;
        };
        // Our own questions draw answers too, and those must not end a backoff.
        let known = address.neighbour.replace((interface, mac));
        let changed = known.is_some_and(|known| known.0 == interface && known.1 != mac);
        if !(core::mem::take(&mut address.unresolved) || changed) {
            return;
        }
        if changed {
            // A standby has no entry for us yet. Its connection manager would have to ask,
            // and when it misses the answer our request waits there for a second.
            (cx.out)(Action::Greet(ip, interface));
        }
        self.hurry(cx.now);
        if matches!(self.health, Health::Down { .. }) {
            self.current = ip;
            self.abandon(cx, |trying: &Trying| trying.ip != ip);
        }
    }

    /// A local port or address has come up.
    pub fn network_changed(&mut self, cx: &mut Cx<'_, R>) {
        self.hurry(cx.now);
        if matches!(self.health, Health::Down { .. }) {
            self.abandon(cx, |_| true);
        }
    }

    /// Cuts the backoff short.
    pub(super) fn hurry(&mut self, now: Time) {
        self.backoff = Backoff::default();
        self.next_probe = now;
        self.roster.all_mut().iter_mut().for_each(Member::new_round);
    }

    /// Address resolution trusts a stale neighbour entry, and an adapter's own
    /// traffic never makes the kernel doubt it.
    pub(super) fn forget(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        if let Some((interface, _)) = self.sightings.get_mut(ip).and_then(|it| it.neighbour) {
            (cx.out)(Action::Forget(ip, interface));
        }
    }

    pub(super) fn poll_neighbours(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let searching = match self.health {
            Health::Down { since, refusing } => {
                !refusing
                    && (self.waiters() > 0 || cx.now < since + self.tuning.span(Setting::Connect))
            }
            _ => false,
        };
        let interval = match searching {
            true => SEARCH_INTERVAL,
            false if self.links() > 0 => KEEP_INTERVAL,
            false => return None,
        };
        if cx.now < self.solicited + interval {
            return Some(self.solicited + interval);
        }
        self.solicited = cx.now;
        for address in self.sightings.iter_mut() {
            // An entry that no link uses may be left over. Each time that it failed to
            // resolve, it would raise event 7 on the links to its address.
            let used = (self.roster.all().iter().filter_map(Member::linked))
                .any(|link| link.path.ip == address.ip && link.path.mac.is_some());
            if let (Some((interface, _)), true) = (address.neighbour, searching || used) {
                (cx.out)(Action::Solicit(address.ip, interface));
            }
        }
        Some(cx.now + interval)
    }
}
