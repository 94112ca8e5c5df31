// SPDX-License-Identifier: GPL-2.0

//! Heartbeats, and the fate that the links to one server share.
//!
//! A message on any link shows that their server lives. After an interval of
//! silence one link is asked for a heartbeat, and after each further interval
//! one more, so that a single broken link cannot condemn the others.

use super::member::{Member, MemberState, Server};
use super::{Cx, Handle, Health, MemberId, MemberList, PeerAction, PeerCommand, PeerMachine};
use crate::backoff::Backoff;
use crate::cause::{cm, Cause};
use crate::settings::Setting;
use crate::time::{earliest, Duration, Time};
use crate::transport::Mac;
use core::net::IpAddr;

/// Contention can last for ever on a node that is merely busy, so it excuses no more silence than this.
pub(super) const LONGEST_CONTENTION: Duration = Duration::from_secs(30);

impl<R: MemberList> PeerMachine<R> {
    #[inline(never)]
    pub(super) fn poll_heartbeats(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let interval = self.settings.enabled(Setting::Heartbeat);
        // If this node was not running, the silence is not the server's.
        let grace = self.settings.heartbeat_timeout() / 4;
        let overdue = self.overdue(cx.now);
        if overdue > grace || interval.is_none() {
            self.clear_pings(|_, _| true);
        }
        // The server may have given our links up meanwhile, and its word been lost.
        if overdue > self.death() {
            let beat =
                self.settings.duration(Setting::Heartbeat) + self.settings.heartbeat_timeout();
            self.grace_until = cx.now + beat * 2;
        }
        self.next_beat = None;
        let interval = interval?;
        self.note_answers();
        let mut last = None;
        while let Some(server) = self.server_after(last) {
            self.next_beat = earliest([self.next_beat, self.beat(cx, server, interval)]);
            last = Some(server);
        }
        self.next_beat
    }

    fn beat(&mut self, cx: &mut Cx<'_, R>, server: Server, interval: Duration) -> Option<Time> {
        let pings = || {
            self.members()
                .filter_map(|member| member.linked_to(server)?.pinged)
        };
        let (first, last) = (pings().min(), pings().max());
        let asked = first.map_or(cx.now, self.excuse());
        let deadline = asked + self.settings.heartbeat_timeout();
        let cut_off = self
            .rails
            .as_ref()
            .and_then(|rails| rails.cut_off_by(server.0));
        if cx.now >= deadline && (cx.now < self.grace_until || cut_off.is_some()) {
            self.drop_links(cx, server, cut_off.unwrap_or(Cause::Heartbeat));
            return None;
        } else if cx.now >= deadline {
            self.lose(cx, server.0, Cause::Heartbeat, |member| {
                member.linked_to(server).is_some()
            });
            return None;
        }
        let due = last.or(self.heard(server))? + interval;
        // A little early saves a second wake-up just after the last answer's.
        if cx.now + interval / 8 < due {
            return Some(due.min(deadline));
        }
        if first.is_some() {
            (cx.out)(PeerAction::TimeScheduler);
            let mut links = self.members().filter_map(|member| member.linked_to(server));
            if links.any(|link| link.path.preemptible) {
                (cx.out)(PeerAction::TimeBusyThread);
            }
        }
        self.ping(cx, server);
        Some((cx.now + interval).min(deadline))
    }

    /// Since when a heartbeat had gone unanswered, the last time that one did for a quarter of the
    /// death timeout. Only a carried connection's member is told, which can then ask over TCP.
    pub fn alarm(&self, id: MemberId) -> Option<Time> {
        self.member_list.all().get(self.index(id)?)?.linked()?.alarm
    }

    pub(super) fn alarm_patience(&self) -> Duration {
        self.death() / 4
    }

    #[inline(never)]
    pub(super) fn poll_alarms(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (mut next, mut last, patience) = (None, None, self.alarm_patience());
        while let Some(server) = self.server_after(last) {
            last = Some(server);
            let pings = self
                .members()
                .filter_map(|member| member.linked_to(server)?.pinged);
            let Some(first) = pings.min() else { continue };
            for member in self.member_list.all_mut() {
                let MemberState::Linked(link) = &mut member.state else {
                    continue;
                };
                if member.call.only.is_none() || link.path.server() != server {
                    continue;
                } else if cx.now < first + patience {
                    next = earliest([next, Some(first + patience)]);
                } else if link.alarm.replace(first) != Some(first) {
                    (cx.out)(PeerAction::Wake(&member.handle));
                }
            }
        }
        next
    }

    /// Fails the links to `server`, and leaves it to the next connect to judge it.
    fn drop_links(&mut self, cx: &mut Cx<'_, R>, server: Server, cause: Cause) {
        for member in self.member_list.all_mut() {
            if member.linked_to(server).is_some() {
                member.state = MemberState::Leaving;
                member.send_command(cx, PeerCommand::Fail(cause));
                self.awaited.insert(member.call.port, member.call.caller);
            }
        }
        self.mark_awaiting();
    }

    /// Asks the liveliest link that has not been asked yet.
    fn ping(&mut self, cx: &mut Cx<'_, R>, server: Server) {
        let member = (self.member_list.all_mut().iter_mut())
            .filter(|member| {
                member
                    .linked_to(server)
                    .is_some_and(|link| link.pinged.is_none())
            })
            .max_by_key(|member| member.handle.heard());
        if let Some(member) = member {
            if let MemberState::Linked(link) = &mut member.state {
                link.pinged = Some(cx.now);
            }
            member.send_command(cx, PeerCommand::Ping);
        }
    }

    /// Forgets the heartbeats that some link of their server has answered.
    pub(super) fn note_answers(&mut self) {
        let mut last = None;
        while let Some(server) = self.server_after(last) {
            let heard = self.heard(server);
            self.clear_pings(|other, pinged| other == server && Some(pinged) <= heard);
            last = Some(server);
        }
    }

    fn clear_pings(&mut self, answered: impl Fn(Server, Time) -> bool) {
        for member in self.member_list.all_mut() {
            if let MemberState::Linked(link) = &mut member.state {
                link.pinged = link.pinged.filter(|at| !answered(link.path.server(), *at));
            }
        }
    }

    fn server_after(&self, last: Option<Server>) -> Option<Server> {
        (self.members().filter_map(Member::linked))
            .map(|link| link.path.server())
            .filter(|server| Some(*server) > last)
            .min()
    }

    fn heard(&self, server: Server) -> Option<Time> {
        let links = (self.members())
            .filter_map(|member| Some(member.handle.heard().max(member.linked_to(server)?.since)));
        let paths = self.rails.as_ref().and_then(|rails| rails.heard(server.0));
        links
            .max()
            .map(|heard| heard.max(paths.unwrap_or_default()))
    }

    /// A member's link has failed. `neighbour` is the hardware address that its
    /// server's address has now, if a valid neighbour entry gives one.
    pub fn link_failed(
        &mut self,
        cx: &mut Cx<'_, R>,
        id: MemberId,
        cause: Cause,
        neighbour: Option<Mac>,
    ) {
        let linked = |member: &mut Member<_>| Some((*member.linked()?, member.call));
        let Some((link, call)) = self.member(id).and_then(linked) else {
            return;
        };
        let (path, server) = (link.path, link.path.server());
        if cause.suspects_server() {
            // `UNREACHABLE` can come from another namespace's neighbour, at any time.
            let in_grace = self.overdue(cx.now) > self.death() || cx.now < self.grace_until;
            let waited = match cause {
                Cause::Cm { .. } => false,
                // A socket sets that deadline for itself. Without heartbeats no one else has asked.
                Cause::Stalled => self.settings.enabled(Setting::Heartbeat).is_some(),
                _ => true,
            };
            let silent_since = match cause {
                // The driver has run often enough to spend its retries, contended or not.
                Cause::Completion(_) => self.heard(server).max(self.starved),
                _ => self.heard(server).map(self.excuse()),
            };
            let silent =
                waited && !in_grace && silent_since.is_some_and(|at| cx.now - at > self.death());
            if let Some(mac) = neighbour.filter(|mac| link.has_moved(mac)) {
                return self.moved(cx, server, mac, cause);
            } else if silent {
                return self.lose(cx, path.ip, cause, |member| {
                    member.linked_to(server).is_some()
                });
            }
        }
        if matches!(
            cause,
            Cause::Cm {
                event: cm::ADDR_CHANGE,
                ..
            } | Cause::AddressRemoved
        ) {
            self.expect_gid(cx.now);
        }
        // The next connect waits for the way to this port to open again, at whichever end it closed.
        if cause.suspects_server()
            || matches!(cause, Cause::PortDown | Cause::AddressRemoved)
            || self.is_drained_for(call)
        {
            self.awaited.insert(call.port, call.caller);
            self.mark_awaiting();
        }
        self.note_answers();
        if let Some(member) = self.member(id) {
            member.state = MemberState::Leaving;
        }
        if cause.suspects_server() && self.settings.enabled(Setting::Heartbeat).is_some() {
            self.ping(cx, server);
        }
    }

    /// A link to `port` at `server` has been made, to a listener that calls itself `node`.
    ///
    /// Any program can listen, and say what it likes. So another name ends only the links to its
    /// own port. Each other link must have a heartbeat of its own answered.
    pub(super) fn check_identity(
        &mut self,
        cx: &mut Cx<'_, R>,
        server: Server,
        port: u16,
        node: u64,
    ) {
        let differs = |member: &Member<R::Handle>| {
            (member.linked_to(server)).is_some_and(|link| link.node.is_some_and(|old| old != node))
        };
        if !self.members().any(differs) {
            return;
        }
        let replaced = |member: &Member<R::Handle>| differs(member) && member.call.port == port;
        if self.members().any(replaced) {
            self.lose(cx, server.0, Cause::Replaced, replaced);
        }
        for member in self.member_list.all_mut() {
            if differs(member) {
                member.doubt(cx, Cause::Replaced);
            }
        }
    }

    /// Fails the links that were doubted, and have been asked in vain.
    #[inline(never)]
    pub(super) fn poll_doubts(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (mut next, excuse) = (None, self.excuse());
        for member in self.member_list.all_mut() {
            let MemberState::Linked(link) = &mut member.state else {
                continue;
            };
            link.doubted
                .take_if(|(since, _)| member.handle.heard() >= *since);
            let Some((since, cause)) = link.doubted else {
                continue;
            };
            let deadline =
                (excuse(since) + self.settings.heartbeat_timeout()).max(self.grace_until);
            if deadline <= cx.now {
                member.state = MemberState::Leaving;
                member.send_command(cx, PeerCommand::Fail(cause));
            } else {
                next = earliest([next, Some(deadline)]);
            }
        }
        next
    }

    /// The server's address has gone to the hardware address `mac`.
    pub(super) fn moved(&mut self, cx: &mut Cx<'_, R>, server: Server, mac: Mac, cause: Cause) {
        let (ip, interface) = server;
        let in_use = ip == self.current;
        let left_behind = |member: &Member<R::Handle>| {
            (member.linked_to(server)).is_some_and(|link| link.path.moved(&mac))
        };
        let named = (self.members().filter(|member| left_behind(member)))
            .find_map(|member| Some((member.call.port, member.linked()?.node?)))
            .filter(|_| in_use && self.health == Health::Up);
        if named.is_some() {
            self.seek(cx.now);
        }
        self.moved_within_node = false;
        if self.fail_lost_links(cx, ip, cause, left_behind) && named.is_none() {
            self.report_address_loss(cx, ip, cause);
        }
        if in_use {
            self.reset_backoff(cx.now);
        }
        self.neighbour(cx, ip, interface, mac);
        self.follow_move(cx, ip);
        if let Some((port, node)) = named {
            self.suspect(cx, ((ip, port).into(), interface), node, cause);
        }
    }

    /// The server at `ip`, whose linked members are those that `lost` picks, is gone.
    pub(super) fn lose(
        &mut self,
        cx: &mut Cx<'_, R>,
        ip: IpAddr,
        cause: Cause,
        lost: impl Fn(&Member<R::Handle>) -> bool,
    ) {
        // A link that has outlived a death timeout was more than a connect.
        let proven = |member: &Member<R::Handle>| {
            (member.linked()).is_some_and(|link| member.handle.heard() >= link.since + self.death())
        };
        if cause == Cause::Failover || self.members().any(proven) {
            self.backoff = Backoff::default();
        }
        if self.fail_lost_links(cx, ip, cause, lost) {
            self.report_address_loss(cx, ip, cause);
        }
        if cause == Cause::Replaced {
            return;
        }
        self.forget(cx, ip);
        // A drained address falls silent on its way to the next holder.
        if ip == self.current && !self.drains(ip) {
            let due = cx.now + self.settings.pause(&mut self.backoff, &mut self.jitter);
            // A pause that has begun is not made longer.
            self.next_probe = match self.next_probe > cx.now {
                true => self.next_probe.min(due),
                false => due,
            };
            self.pass_over_current(cx);
        }
    }

    /// Returns whether there were any.
    pub(super) fn fail_lost_links(
        &mut self,
        cx: &mut Cx<'_, R>,
        ip: IpAddr,
        cause: Cause,
        lost: impl Fn(&Member<R::Handle>) -> bool,
    ) -> bool {
        // The loss of an address that new connects have left is not the peer's.
        let (in_use, any) = (ip == self.current, self.members().any(&lost));
        if in_use {
            self.go_down(cx, ip, cause);
        }
        for member in self.member_list.all_mut() {
            if lost(member) {
                member.state = MemberState::Lost;
                member.send_command(cx, PeerCommand::Fail(cause));
                if in_use {
                    self.tearing_down = Some(ip);
                    self.awaited.insert(member.call.port, member.call.caller);
                }
            }
        }
        self.mark_awaiting();
        if let (false, Some(rails)) = (self.has_link(ip), &mut self.rails) {
            rails.forget(ip);
        }
        any
    }

    fn mark_awaiting(&mut self) {
        for member in self.member_list.all_mut() {
            member.awaits_listener |= self.awaited.contains(member.call.port);
        }
    }

    /// Until `at`, this node's kernel threads of normal priority had to wait long for a processor.
    /// The connection manager has such threads, and so has soft-RoCE. So the silence until then may
    /// be this node's own. See [`PeerAction::TimeScheduler`].
    pub fn handle_starvation(&mut self, at: Time) {
        self.starved = Some(at);
    }

    /// Until `at`, those that had been preempted had to. See [`PeerAction::TimeBusyThread`].
    pub fn handle_contention(&mut self, at: Time) {
        self.contended = Some(at);
    }

    /// From when a silence counts, given when it began.
    fn excuse(&self) -> impl Fn(Time) -> Time {
        let (starved, contended) = (self.starved, self.contended);
        move |since| {
            let contended = contended.unwrap_or(since).min(since + LONGEST_CONTENTION);
            since.max(contended).max(starved.unwrap_or(since))
        }
    }

    /// For how long the heartbeats have been overdue.
    fn overdue(&self, now: Time) -> Duration {
        self.next_beat.map_or(Duration::ZERO, |due| now - due)
    }

    fn death(&self) -> Duration {
        self.settings.duration(Setting::Death)
    }
}
