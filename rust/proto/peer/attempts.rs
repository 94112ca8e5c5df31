// SPDX-License-Identifier: GPL-2.0

//! Who may try to connect, when, and to which address.
//!
//! While the server is sought its waiters are *held*: one at a time makes a
//! real connect on behalf of all. That member tries each address once, which
//! is a round; then the peer pauses, and gives the next port a turn.

use super::member::{Linked, Member, Seat, Trying};
use super::{Action, Change, Cx, Health, MemberId, Order, Path, Peer, Roster};
use crate::cause::{Cause, Outcome};
use crate::time::{earliest, Span, Time};
use crate::tuning::Setting;
use core::net::IpAddr;

/// The most attempts in flight to a server that is not lost. More would only
/// queue there until their deadlines passed.
pub(super) const MAX_ATTEMPTS: usize = 16;

/// After an outage the waiters' attempts are spread over this much for each.
const SPREAD_PER_WAITER: Span = Span::from_millis(2);

fn held<H>(health: Health, member: &Member<H>) -> bool {
    member.patient || matches!(health, Health::Down { refusing, .. } if !refusing)
}

impl<R: Roster> Peer<R> {
    pub(super) fn poll_attempts(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (now, health) = (cx.now, self.health);
        if !self.members().any(Member::connecting) {
            self.most_attempts = MAX_ATTEMPTS;
        }
        let mut trying = self.roster.all().iter().filter(|it| it.trying().is_some());
        let mut ports = [(); MAX_ATTEMPTS].map(|()| trying.next().map(|it| it.port));
        let mut next = None;
        for index in 0..self.roster.all().len() {
            let member = &self.roster.all()[index];
            let Seat::Waiting(at) = member.seat else {
                continue;
            };
            let rivals = ports.iter().filter(|it| **it == Some(member.port)).count();
            match ports.iter_mut().find(|it| it.is_none()) {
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
        let (index, member) = waiters().min_by_key(|(_, it)| {
            let port = it.port.wrapping_sub(self.port).wrapping_sub(1);
            (it.tried == 0, port, it.id.0 <= self.prober.0)
        })?;
        if cx.now < self.next_probe {
            return Some(self.next_probe);
        }
        (self.port, self.prober) = (member.port, member.id);
        self.start(cx, index);
        None
    }

    fn start(&mut self, cx: &mut Cx<'_, R>, index: usize) {
        let member = &mut self.roster.all_mut()[index];
        let ip = (self.addresses.rotation(self.current))
            .find(|ip| member.tried & self.addresses.bit(*ip) == 0)
            .unwrap_or(self.current);
        member.seat = Seat::Trying(Trying {
            ip,
            since: cx.now,
            path: None,
            stale: false,
        });
        member.tell(cx, Order::Attempt(ip));
        self.record.attempts += 1;
    }

    /// A member's attempt has resolved its address.
    pub fn resolved(&mut self, cx: &mut Cx<'_, R>, id: MemberId, path: Path) {
        if let Some(Seat::Trying(trying)) = self.member(id).map(|member| &mut member.seat) {
            trying.path = Some(path);
        }
        if let Some(mac) = path.mac {
            self.neighbour(cx, path.ip, path.interface, mac);
        }
    }

    /// A member's attempt has failed, or, with no cause, was abandoned.
    pub fn attempt_failed(&mut self, cx: &mut Cx<'_, R>, id: MemberId, cause: Option<Cause>) {
        let Some(index) = self.index(id) else { return };
        let member = &mut self.roster.all_mut()[index];
        let Seat::Trying(trying) = member.seat else {
            return;
        };
        (member.seat, member.order) = (Seat::Waiting(cx.now), None);
        let Some(cause) = cause.filter(|_| !trying.stale) else {
            return;
        };
        // Its reason may have passed, so it takes two to make a refusal.
        if cause == Cause::Declined && !core::mem::replace(&mut member.declined, true) {
            return self.pause(cx.now, index);
        }
        let bit = self.addresses.bit(trying.ip);
        match cause.outcome() {
            // Heartbeats judge a server that has links; this may be one lost packet.
            Outcome::Silence if !self.has_link(trying.ip) => {
                self.silence(cx, &trying, cause);
                self.roster.all_mut()[index].tried |= bit;
            }
            Outcome::Refusal => {
                self.answered(trying.ip);
                let member = &mut self.roster.all_mut()[index];
                member.tried |= bit;
                member.refused |= bit;
            }
            Outcome::Silence | Outcome::Again => {
                self.pace(cx.now - trying.since);
                return self.pause(cx.now, index);
            }
        }
        if self.roster.all()[index].tried == self.addresses.all() {
            self.end_round(cx, index, cause);
        }
    }

    /// Keeps a crowd's wait at the server to about half an attempt's time. A slow server
    /// would otherwise spend all its own on requests that had been given up.
    fn pace(&mut self, took: Span) {
        self.most_attempts = match took < self.tuning.attempt_timeout() / 2 {
            true => (self.most_attempts + 1).min(MAX_ATTEMPTS),
            false => (self.most_attempts - 1).max(1),
        };
    }

    fn end_round(&mut self, cx: &mut Cx<'_, R>, index: usize, cause: Cause) {
        let member = &mut self.roster.all_mut()[index];
        let all_refused = member.refused == member.tried;
        member.new_round();
        if let Health::Down { refusing, .. } = &mut self.health {
            *refusing = all_refused;
        }
        if all_refused && !member.patient {
            member.seat = Seat::Leaving;
            return member.tell(cx, Order::Fail(cause));
        }
        match cause {
            Cause::Refused | Cause::Declined if all_refused => self.awaited.refused(cx.now),
            _ => self.awaited.silent(),
        }
        self.pause(cx.now, index);
    }

    fn pause(&mut self, now: Time, index: usize) {
        let member = &mut self.roster.all_mut()[index];
        if held(self.health, member) {
            self.next_probe = now + self.tuning.pause(&mut self.backoff, &mut self.jitter);
        } else {
            let pause = self.tuning.pause(&mut member.backoff, &mut self.jitter);
            member.seat = Seat::Waiting(now + pause);
        }
    }

    /// An address that has no link did not answer an attempt.
    fn silence(&mut self, cx: &mut Cx<'_, R>, trying: &Trying, cause: Cause) {
        if let Some(address) = self.sightings.get_mut(trying.ip) {
            address.unresolved = trying.path.is_none();
            address.unanswered = Span::ZERO;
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

    /// A caller gave up in mid-attempt. Callers that are all less patient than
    /// one attempt must still get past a dead address.
    pub(super) fn given_up(&mut self, cx: &mut Cx<'_, R>, trying: &Trying) {
        let alone = !self.members().any(|member| member.trying().is_some());
        if trying.stale || !alone || self.has_link(trying.ip) {
            return;
        }
        let Some(address) = self.sightings.get_mut(trying.ip) else {
            return;
        };
        address.unanswered = address.unanswered + (cx.now - trying.since);
        if address.unanswered >= self.tuning.attempt_timeout() {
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
            .filter(|it| !it.stale)
            .and_then(|it| Some((it.path?, it.since)))
        else {
            return false;
        };
        let port = member.port;
        member.order = None;
        member.seat = Seat::Linked(Linked {
            path,
            node,
            since: cx.now,
            pinged: None,
        });
        let outdated = |link: &Linked| {
            link.path.server() == path.server()
                && link.node.zip(node).is_some_and(|(old, new)| old != new)
        };
        if self.members().filter_map(Member::linked).any(outdated) {
            self.lose(cx, path.ip, Cause::Replaced, outdated);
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
        let spread = spread.min(self.tuning.span(Setting::BackoffMax));
        for member in self.roster.all_mut() {
            let was_held = held(self.health, member);
            member.patient &= member.port != port;
            if was_held && !member.patient && matches!(member.seat, Seat::Waiting(_)) {
                member.new_round();
                member.seat = Seat::Waiting(now + self.jitter.up_to(spread));
            }
        }
        self.next_probe = now;
    }

    fn go_up(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        let outage = match self.health {
            Health::Down { since, .. } => Some(cx.now - since),
            _ => None,
        };
        self.record.outage = outage.or(self.record.outage);
        self.health = Health::Up;
        if self.addresses.position(ip).is_some() {
            self.current = ip;
        }
        (cx.out)(Action::Report(Change::Up(outage), ip));
    }

    pub(super) fn abandon(&mut self, cx: &mut Cx<'_, R>, outdated: impl Fn(&Trying) -> bool) {
        for member in self.roster.all_mut() {
            if member.trying().is_some_and(&outdated) {
                member.abandon(cx);
            }
        }
    }

    fn answered(&mut self, ip: IpAddr) {
        if let Some(address) = self.sightings.get_mut(ip) {
            address.unanswered = Span::ZERO;
        }
    }

    fn has_link(&self, ip: IpAddr) -> bool {
        (self.members().filter_map(Member::linked)).any(|link| link.path.ip == ip)
    }
}
