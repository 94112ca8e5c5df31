// SPDX-License-Identifier: GPL-2.0

//! A planned move: the server has said that the current address is about to leave it.
//!
//! Links stay until they end by themselves. Connects wait for the address's next holder, and neither
//! a refusal nor silence sends them to a fallback. Any program can listen and say that it drains,
//! so only the connects to its own port wait.

use super::member::{JoinRequest, Member, MemberState};
use super::{Change, Cx, MemberId, MemberList, PeerAction, PeerMachine};
use crate::cause::{Cause, Outcome};
use crate::settings::Setting;
use crate::time::{earliest, Duration, Time};
use core::net::{IpAddr, SocketAddr};

/// How often the old holder is asked whether it still drains. That is seldom, because soft-RoCE
/// fails for good if it answers just as its address is removed.
const OLD_HOLDER_INTERVAL: Duration = Duration::from_secs(1);
/// How often the new holder is asked whether its service has started.
const NEW_HOLDER_INTERVAL: Duration = Duration::from_millis(100);
/// A node answers for a new address a little before its RDMA device does, and a request that came
/// in between would be lost.
const GID_LAG: Duration = Duration::from_millis(40);
/// How often the network is asked who has the address, while no link hears from it.
const SEARCH_INTERVAL: Duration = Duration::from_millis(200);

/// How many ports are remembered. One that is pushed out is told again when it next asks.
const PORTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Drain {
    ip: IpAddr,
    /// Those that have said so, the latest first.
    ports: [Option<u16>; PORTS],
    /// What the old holder calls itself, if a link has told us.
    node: Option<u64>,
    began: Time,
    /// When the old holder was last known to drain, or the address moved.
    renewed: Time,
    searched: Time,
    /// Another node seems to have the address now.
    moved: bool,
}

impl<R: MemberList> PeerMachine<R> {
    /// Whether connects wait for the current address's next holder.
    pub fn is_draining(&self) -> bool {
        self.drains(self.current)
    }

    /// Whether `call` is one of them.
    pub(super) fn is_drained_for(&self, call: JoinRequest) -> bool {
        call.waits_for_moves()
            && (self.drain).is_some_and(|drain| drain.ports.contains(&Some(call.port)))
    }

    pub(super) fn drains(&self, ip: IpAddr) -> bool {
        self.drain.is_some_and(|drain| drain.ip == ip)
    }

    /// The server has begun to say on a member's link that it drains, or has ceased to.
    pub fn handle_drain_notice(&mut self, cx: &mut Cx<'_, R>, id: MemberId, draining: bool) {
        let Some(Member {
            state: MemberState::Linked(link),
            call,
            ..
        }) = self.member(id)
        else {
            return;
        };
        link.draining = draining;
        let (ip, port, node) = (link.path.ip, call.port, link.node);
        if draining {
            self.begin_drain(cx, (ip, port).into(), node);
        } else if self.drains(ip) && !self.is_told() {
            self.end_drain(cx);
            for member in self.member_list.all_mut() {
                member.awaits_listener = self.awaited.contains(member.call.port);
            }
        }
    }

    /// The listener at `server`, which may have named its `node`, has said that it drains.
    fn begin_drain(&mut self, cx: &mut Cx<'_, R>, server: SocketAddr, node: Option<u64>) {
        let (ip, port) = (server.ip(), server.port());
        if ip != self.current {
            return;
        } else if !self.drains(ip) {
            self.end_drain(cx);
            self.next_probe = cx.now + OLD_HOLDER_INTERVAL;
            (cx.out)(PeerAction::Report(Change::Draining, ip, cx.now));
        }
        let drain = self.drain.get_or_insert(Drain {
            ip,
            ports: [None; PORTS],
            node,
            began: cx.now,
            renewed: cx.now,
            searched: cx.now,
            moved: false,
        });
        (drain.node, drain.renewed, drain.moved) = (node.or(drain.node), cx.now, false);
        if drain.ports.contains(&Some(port)) {
            return;
        }
        drain.ports.rotate_right(1);
        drain.ports[0] = Some(port);
        for member in self.member_list.all_mut() {
            if member.connecting() && member.call.port == port && member.call.waits_for_moves() {
                member.awaits_listener = true;
                member.new_round();
            }
        }
    }

    pub(super) fn end_drain(&mut self, cx: &mut Cx<'_, R>) {
        if let Some(drain) = self.drain.take() {
            self.next_probe = cx.now;
            (cx.out)(PeerAction::Report(Change::DrainEnded, drain.ip, cx.now));
        }
    }

    /// An attempt of `call` to `ip` has failed for `cause`. Returns whether that is to be waited out.
    pub(super) fn awaits_new_holder(
        &mut self,
        cx: &mut Cx<'_, R>,
        (call, ip): (JoinRequest, IpAddr),
        cause: Cause,
    ) -> bool {
        if cause == Cause::Draining {
            self.begin_drain(cx, (ip, call.port).into(), None);
        }
        let (is_told, waits) = (self.is_told(), self.is_drained_for(call));
        let Some(drain) = self.drain.as_mut().filter(|drain| waits && drain.ip == ip) else {
            return false;
        };
        // The old holder would have said that it drains.
        let refused = matches!(cause, Cause::Refused | Cause::Declined);
        drain.moved |= refused && !is_told;
        refused || matches!(cause.outcome(), Outcome::Silence | Outcome::Unasked)
    }

    /// The pause between the attempts of `call`, if a drain sets it.
    pub(super) fn drain_pause(&self, call: JoinRequest) -> Option<Duration> {
        let drain = self.drain.filter(|_| self.is_drained_for(call))?;
        Some(match drain.moved {
            true => NEW_HOLDER_INTERVAL,
            false => OLD_HOLDER_INTERVAL,
        })
    }

    /// `ip` has another hardware address.
    pub(super) fn follow_move(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        if let Some(drain) = self.drain.as_mut().filter(|drain| drain.ip == ip) {
            (drain.moved, drain.renewed) = (true, cx.now);
            self.next_probe = cx.now + GID_LAG;
            self.abandon(cx, |trying| trying.ip == ip);
        }
    }

    /// A link has been made to `ip`, whose server may have named itself `node`. The old holder makes
    /// none for a member that `waited`.
    pub(super) fn judge_holder(
        &mut self,
        cx: &mut Cx<'_, R>,
        ip: IpAddr,
        node: Option<u64>,
        waited: bool,
    ) {
        // With no link that says so, an undo was not heard. This link will say if the drain goes on.
        let is_over = || waited || !self.is_told();
        if (self.drain).is_some_and(|drain| drain.ip == ip && (drain.node != node || is_over())) {
            self.end_drain(cx);
        }
    }

    /// Whether a link still says that the address drains.
    fn is_told(&self) -> bool {
        (self.members().filter_map(Member::linked))
            .any(|link| link.draining && self.drains(link.path.ip))
    }

    #[inline(never)]
    pub(super) fn poll_drain(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (mut drain, patience) = (self.drain?, self.settings.duration(Setting::Connect));
        if self.is_told() {
            drain.renewed = cx.now;
        }
        // If no holder comes, a waiting connect has the other half of its time for the fallbacks.
        let lapse = drain.renewed + patience / 2;
        if drain.ip != self.current || lapse <= cx.now {
            self.end_drain(cx);
            return None;
        }
        let heard = (self.members())
            .filter(|member| member.linked().is_some_and(|link| link.path.ip == drain.ip))
            .map(|member| super::Handle::heard(&member.handle))
            .max();
        let searches = !drain.moved
            && (self.waiters() > 0 || (heard.is_some() && cx.now < drain.began + patience));
        let mut search =
            heard.map_or(drain.searched, |at| at.max(drain.searched)) + SEARCH_INTERVAL;
        if searches && search <= cx.now {
            (drain.searched, search) = (cx.now, cx.now + SEARCH_INTERVAL);
            self.forget(cx, drain.ip);
        }
        self.drain = Some(drain);
        // A link's notice is renewed well before it would lapse.
        let look = lapse.min(cx.now + OLD_HOLDER_INTERVAL.min(patience / 4));
        earliest([Some(look), searches.then_some(search)])
    }
}
