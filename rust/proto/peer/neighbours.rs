// SPDX-License-Identifier: GPL-2.0

//! What the network says about a peer's addresses, and asking it.

use super::hops::Hop;
use super::member::{Linked, Member, MemberState, Trying};
use super::{Cx, Health, MemberList, Path, PeerAction, PeerMachine};
use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::settings::Setting;
use crate::time::{Duration, Time};
use crate::transport::{Mac, Transport};
use core::net::IpAddr;

/// How often the link is asked who has a lost address. An unannounced move is
/// found by this, at the cost of one small broadcast.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);

/// How often the neighbour entries of a peer with links are used. An adapter's own
/// traffic does not keep them, and without one an announcement is ignored.
const KEEP_INTERVAL: Duration = Duration::from_secs(10);

/// How long after a change of an interface or an address its RDMA device may lack the GID. A work
/// item of the kernel's updates those, and until then the address seems to have no device.
const GID_DELAY: Duration = Duration::from_secs(2);

fn uses<H>(member: &Member<H>, hop: &Hop) -> bool {
    (member.linked())
        .is_some_and(|link| link.path.ip == hop.ip && link.path.next_hop() == hop.neighbour)
}

impl<R: MemberList> PeerMachine<R> {
    /// A valid neighbour entry says that `ip` on `interface` has `mac`. It may be one of the
    /// peer's addresses, or a gateway on the way to one.
    pub fn neighbour(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, interface: u32, mac: Mac) {
        let neighbour = (ip, interface);
        let outdated = |path: &Path| path.next_hop() == neighbour && path.differs(&mac);
        // On RoCE the connection manager's event says the same and more, to a link that goes there.
        let unwatched = |link @ Linked { path, .. }: &Linked| {
            let is_told = path.transport == Transport::Roce && link.on() == Some(path.server());
            outdated(path) && path.gateway.is_none() && !is_told
        };
        if self.members().filter_map(Member::linked).any(unwatched) {
            return self.moved(cx, neighbour, mac, Cause::Neighbour);
        }
        // An adapter goes on sending to the old hardware address, which may or may not still route.
        for member in self.member_list.all_mut() {
            if let MemberState::Linked(Linked { path, .. }) = &mut member.state {
                if path.gateway.is_some() && outdated(path) {
                    path.mac = Some(mac);
                    member.doubt(cx, Cause::Gateway);
                }
            }
        }
        self.abandon(cx, |trying| trying.path.as_ref().is_some_and(outdated));

        if self.addresses.position(ip).is_some() {
            self.add_hop(Hop { ip, neighbour, mac });
        }
        let (mut found, mut moved) = (None, false);
        for hop in self
            .hops
            .iter_mut()
            .filter(|hop| hop.neighbour == neighbour)
        {
            // Our own ARP requests get answers too, and those must not end a backoff.
            let changed = core::mem::replace(&mut hop.mac, mac) != mac;
            let Some(address) = self.address_states.get_mut(hop.ip) else {
                continue;
            };
            if changed && !hop.is_gateway() {
                // A standby has no entry for us yet. Its connection manager would have to ask,
                // and when it misses the answer our request waits there for a second.
                (cx.out)(PeerAction::AnnounceSelf(ip, interface));
                moved = true;
            }
            if core::mem::take(&mut address.unresolved) || changed {
                found = found.or(Some(*hop));
            }
        }
        let Some(hop) = found else { return };
        self.reset_backoff(cx.now);
        if matches!(self.health, Health::Down { .. }) && !hop.is_gateway() && !self.is_draining() {
            self.current = ip;
            self.abandon(cx, |trying: &Trying| trying.ip != ip);
        }
        if moved {
            self.follow_move(cx, ip);
        }
    }

    /// An attempt has found that `path` leads to its address.
    pub(super) fn follow(&mut self, cx: &mut Cx<'_, R>, path: &Path) {
        let (ip, neighbour) = (path.ip, path.next_hop());
        // The address has moved behind a gateway, or out from behind one.
        self.hops.remove(|hop| {
            (hop.ip, hop.neighbour.1) == path.server() && hop.is_gateway() != path.gateway.is_some()
        });
        if let Some(mac) = path.mac {
            self.add_hop(Hop { ip, neighbour, mac });
            self.neighbour(cx, neighbour.0, neighbour.1, mac);
        }
    }

    pub(super) fn add_hop(&mut self, hop: Hop) {
        let members = self.member_list.all();
        (self.hops).add(hop, |known| {
            members.iter().any(|member| uses(member, known))
        });
    }

    /// A local port or address has come up.
    pub fn network_changed(&mut self, cx: &mut Cx<'_, R>) {
        self.expect_gid(cx.now);
        self.reset_backoff(cx.now);
        for member in self.member_list.all_mut() {
            if let MemberState::Waiting(at) = &mut member.state {
                (*at, member.backoff) = (cx.now.min(*at), Backoff::default());
            }
        }
        if matches!(self.health, Health::Down { .. }) {
            self.abandon(cx, |_| true);
        }
    }

    /// Has attempts that find no device made again, for a while.
    pub(super) fn expect_gid(&mut self, now: Time) {
        self.gid_expected_until = now + GID_DELAY;
    }

    /// Cuts the backoff short.
    pub(super) fn reset_backoff(&mut self, now: Time) {
        self.backoff = Backoff::default();
        self.next_probe = now;
        self.member_list
            .all_mut()
            .iter_mut()
            .for_each(Member::new_round);
    }

    /// Address resolution trusts a stale neighbour entry, and an adapter's own
    /// traffic never makes the kernel doubt it.
    pub(super) fn forget(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        for hop in self.hops.iter().filter(|hop| hop.ip == ip) {
            let (neighbour, interface) = hop.neighbour;
            (cx.out)(match hop.is_gateway() {
                true => PeerAction::Doubt(neighbour, interface),
                false => PeerAction::Forget(neighbour, interface),
            });
        }
    }

    /// Asks afresh who has the address, if `cause` may have come from a node that had it once. That
    /// takes InfiniBand, since elsewhere such a node does not get the request. Returns whether it did.
    pub(super) fn forget_old_holder(
        &mut self,
        cx: &mut Cx<'_, R>,
        path: &Path,
        cause: Cause,
    ) -> bool {
        let served =
            (self.address_states.get(path.ip)).is_some_and(|address| address.served.is_some());
        let refused = matches!(cause, Cause::Refused | Cause::Declined) && served;
        let forgets = path.transport == Transport::InfiniBand
            && (refused || cause == Cause::Absent)
            && cx.now >= self.next_forget;
        if forgets {
            self.next_forget = cx.now + SEARCH_INTERVAL;
            self.forget(cx, path.ip);
        }
        forgets
    }

    #[inline(never)]
    pub(super) fn poll_neighbours(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let searching = match self.health {
            Health::Down { since, refusing } => {
                !refusing
                    && (self.waiters() > 0
                        || cx.now < since + self.settings.duration(Setting::Connect))
            }
            _ => false,
        };
        let interval = match searching {
            true => SEARCH_INTERVAL,
            false if self.members().any(|member| member.linked().is_some()) => KEEP_INTERVAL,
            false => return None,
        };
        if cx.now < self.solicited + interval {
            return Some(self.solicited + interval);
        }
        self.solicited = cx.now;
        for hop in self.hops.iter() {
            // An entry that no link uses may be left over. Each time that it failed to
            // resolve, it would raise `UNREACHABLE` on the links to its address.
            let sought = searching && self.addresses.position(hop.ip).is_some();
            if sought || self.members().any(|member| uses(member, hop)) {
                (cx.out)(PeerAction::Solicit(hop.neighbour.0, hop.neighbour.1));
            }
        }
        Some(cx.now + interval)
    }
}
