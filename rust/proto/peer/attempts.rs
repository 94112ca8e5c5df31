// SPDX-License-Identifier: GPL-2.0

//! Who may try to connect, when, and to which address.
//!
//! While the server is sought its waiters are *held*: one at a time makes a
//! real connect on behalf of all. That member tries each address once, which
//! is a round; then the peer pauses, and gives the next port a turn.

use super::member::{Linked, Member, MemberState, Trying};
use super::{Change, Cx, Health, MemberId, MemberList, Path, PeerAction, PeerCommand, PeerMachine};
use crate::cause::{Cause, Outcome};
use crate::settings::Setting;
use crate::time::{earliest, Duration, Time};
use core::net::IpAddr;

/// The most attempts in flight to a server that is not lost. More would only
/// queue there until their deadlines passed.
pub(super) const MAX_ATTEMPTS: usize = 16;

/// After an outage the waiters' attempts are spread over this much for each.
const SPREAD_PER_WAITER: Duration = Duration::from_millis(2);

fn held<H>(health: Health, member: &Member<H>) -> bool {
    member.awaits_listener || matches!(health, Health::Down { refusing, .. } if !refusing)
}

impl<R: MemberList> PeerMachine<R> {
    pub(super) fn poll_attempts(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (now, health) = (cx.now, self.health);
        if !self.members().any(Member::connecting) {
            self.most_attempts = MAX_ATTEMPTS;
        }
        let mut trying = self
            .member_list
            .all()
            .iter()
            .filter(|member| member.trying().is_some());
        let mut ports = [(); MAX_ATTEMPTS].map(|()| trying.next().map(|member| member.port));
        let mut next = None;
        for index in 0..self.member_list.all().len() {
            let member = &self.member_list.all()[index];
            let MemberState::Waiting(at) = member.state else {
                continue;
            };
            let rivals = ports
                .iter()
                .filter(|port| **port == Some(member.port))
                .count();
            match ports.iter_mut().find(|place| place.is_none()) {
                None => break,
                _ if held(health, member) || rivals >= self.most_attempts => {}
                _ if at > now => next = earliest([next, Some(at)]),
                Some(place) => {
                    *place = Some(member.port);
                    self.start(cx, index);
                }
            }
        }
        earliest([next, self.poll_probe(cx)])
    }

    fn poll_probe(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let waiters = || {
            (self.members().enumerate())
                .filter(|(_, member)| member.connecting() && held(self.health, member))
        };
        if waiters().any(|(_, member)| member.trying().is_some()) {
            return None;
        }
        // A round that has begun is finished. Otherwise ports take turns, and so do
        // members, since one may keep failing for a reason of its own.
        let (index, member) = waiters().min_by_key(|(_, member)| {
            let port = member.port.wrapping_sub(self.port).wrapping_sub(1);
            (member.tried == 0, port, member.id.0 <= self.prober.0)
        })?;
        if cx.now < self.next_probe {
            return Some(self.next_probe);
        }
        (self.port, self.prober) = (member.port, member.id);
        self.start(cx, index);
        None
    }

    fn start(&mut self, cx: &mut Cx<'_, R>, index: usize) {
        let member = &mut self.member_list.all_mut()[index];
        let untried = (self.addresses.rotation(self.current))
            .find(|ip| member.tried & self.addresses.bit(*ip) == 0);
        let ip = member.only.or(untried).unwrap_or(self.current);
        member.state = MemberState::Trying(Trying {
            ip,
            since: cx.now,
            path: None,
            stale: false,
        });
        member.send_command(cx, PeerCommand::Attempt(ip));
        self.stats.attempts += 1;
    }

    /// A member's attempt has resolved its address.
    pub fn resolved(&mut self, cx: &mut Cx<'_, R>, id: MemberId, path: Path) {
        if let Some(MemberState::Trying(trying)) = self.member(id).map(|member| &mut member.state) {
            trying.path = Some(path);
        }
        if let Some(mac) = path.mac {
            self.neighbour(cx, path.ip, path.interface, mac);
        }
    }

    /// A member's attempt has failed, or, with no cause, was abandoned.
    pub fn attempt_failed(&mut self, cx: &mut Cx<'_, R>, id: MemberId, cause: Option<Cause>) {
        let Some(index) = self.index(id) else { return };
        let member = &mut self.member_list.all_mut()[index];
        let MemberState::Trying(trying) = member.state else {
            return;
        };
        (member.state, member.command) = (MemberState::Waiting(cx.now), None);
        let Some(cause) = cause.filter(|_| !trying.stale) else {
            return;
        };
        // Its reason may have passed, so it takes two to make a refusal.
        if cause == Cause::Declined && !core::mem::replace(&mut member.declined, true) {
            return self.pause(cx.now, index);
        }
        let bit = match member.only {
            Some(_) => self.addresses.all(),
            None => self.addresses.bit(trying.ip),
        };
        match cause.outcome() {
            // Heartbeats judge a server that has links; this may be one lost packet.
            Outcome::Silence if !self.has_link(trying.ip) => {
                self.silence(cx, &trying, cause);
                self.member_list.all_mut()[index].tried |= bit;
            }
            Outcome::Refusal => {
                self.answered(trying.ip);
                let member = &mut self.member_list.all_mut()[index];
                member.tried |= bit;
                member.refused |= bit;
            }
            Outcome::Silence | Outcome::Again => {
                self.pace(cx.now - trying.since);
                return self.pause(cx.now, index);
            }
        }
        if self.member_list.all()[index].tried == self.addresses.all() {
            self.end_round(cx, index, cause);
        }
    }

    /// Keeps a crowd's wait at the server to about half an attempt's time. A slow server
    /// would otherwise spend all its own on requests that had been given up.
    fn pace(&mut self, took: Duration) {
        self.most_attempts = match took < self.settings.attempt_timeout() / 2 {
            true => (self.most_attempts + 1).min(MAX_ATTEMPTS),
            false => (self.most_attempts - 1).max(1),
        };
    }

    fn end_round(&mut self, cx: &mut Cx<'_, R>, index: usize, cause: Cause) {
        let member = &mut self.member_list.all_mut()[index];
        let all_refused = member.refused == member.tried;
        member.new_round();
        if let Health::Down { refusing, .. } = &mut self.health {
            *refusing = all_refused;
        }
        if all_refused && !member.awaits_listener {
            member.state = MemberState::Leaving;
            return member.send_command(cx, PeerCommand::Fail(cause));
        }
        match cause {
            Cause::Refused | Cause::Declined if all_refused => self.awaited.refused(cx.now),
            _ => self.awaited.silent(),
        }
        self.pause(cx.now, index);
    }

    fn pause(&mut self, now: Time, index: usize) {
        let member = &mut self.member_list.all_mut()[index];
        if held(self.health, member) {
            self.next_probe = now + self.settings.pause(&mut self.backoff, &mut self.jitter);
        } else {
            let pause = self.settings.pause(&mut member.backoff, &mut self.jitter);
            member.state = MemberState::Waiting(now + pause);
        }
    }

    /// An address that has no link did not answer an attempt.
    fn silence(&mut self, cx: &mut Cx<'_, R>, trying: &Trying, cause: Cause) {
        if let Some(address) = self.address_states.get_mut(trying.ip) {
            address.unresolved = trying.path.is_none();
            address.unanswered = Duration::ZERO;
        }
        if trying.path.is_some() {
            self.forget(cx, trying.ip);
        }
        if trying.ip == self.current {
            self.go_down(cx, trying.ip, cause);
            self.current = self.addresses.after(trying.ip);
            self.abandon(cx, |other| other.ip == trying.ip);
        }
    }

    /// A caller gave up in mid-attempt. Callers whose timeouts are all shorter than
    /// one attempt must still get past a dead address.
    pub(super) fn given_up(&mut self, cx: &mut Cx<'_, R>, trying: &Trying) {
        let alone = !self.members().any(|member| member.trying().is_some());
        if trying.stale || !alone || self.has_link(trying.ip) {
            return;
        }
        let Some(address) = self.address_states.get_mut(trying.ip) else {
            return;
        };
        address.unanswered = address.unanswered + (cx.now - trying.since);
        if address.unanswered >= self.settings.attempt_timeout() {
            self.silence(cx, trying, Cause::Timeout);
        }
    }

    /// A member's attempt has made a link, to a server that may have named itself `node`.
    /// Returns false if the attempt has been called off, and must be abandoned.
    pub fn linked(&mut self, cx: &mut Cx<'_, R>, id: MemberId, node: Option<u64>) -> bool {
        let Some(member) = self.member(id) else {
            return false;
        };
        let Some((path, since)) = member
            .trying()
            .filter(|trying| !trying.stale)
            .and_then(|trying| Some((trying.path?, trying.since)))
        else {
            return false;
        };
        let port = member.port;
        member.command = None;
        member.state = MemberState::Linked(Linked {
            path,
            node,
            since: cx.now,
            pinged: None,
            doubted: None,
        });
        if let Some(node) = node {
            self.check_identity(cx, path.server(), port, node);
        }
        self.answered(path.ip);
        self.pace(cx.now - since);
        self.awaited.remove(port);
        self.port = port;
        self.release(cx.now, port);
        if self.health != Health::Up {
            self.go_up(cx, path.ip);
        }
        true
    }

    /// Lets go the waiters that a link to `port` speaks for, a few at a time.
    fn release(&mut self, now: Time, port: u16) {
        let spread = SPREAD_PER_WAITER * self.waiters() as u64;
        let spread = spread.min(self.settings.duration(Setting::BackoffMax));
        for member in self.member_list.all_mut() {
            let was_held = held(self.health, member);
            member.awaits_listener &= member.port != port;
            if was_held
                && !member.awaits_listener
                && matches!(member.state, MemberState::Waiting(_))
            {
                member.new_round();
                member.state = MemberState::Waiting(now + self.jitter.up_to(spread));
            }
        }
        self.next_probe = now;
    }

    fn go_up(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        let outage = match self.health {
            Health::Down { since, .. } => Some(cx.now - since),
            _ => None,
        };
        self.stats.outage = outage.or(self.stats.outage);
        self.health = Health::Up;
        if self.addresses.position(ip).is_some() {
            self.current = ip;
        }
        (cx.out)(PeerAction::Report(Change::Up(outage), ip));
    }

    pub(super) fn abandon(&mut self, cx: &mut Cx<'_, R>, outdated: impl Fn(&Trying) -> bool) {
        for member in self.member_list.all_mut() {
            if member.trying().is_some_and(&outdated) {
                member.abandon(cx);
            }
        }
    }

    fn answered(&mut self, ip: IpAddr) {
        if let Some(address) = self.address_states.get_mut(ip) {
            address.unanswered = Duration::ZERO;
        }
    }

    fn has_link(&self, ip: IpAddr) -> bool {
        (self.members().filter_map(Member::linked)).any(|link| link.path.ip == ip)
    }
}
