// SPDX-License-Identifier: GPL-2.0

//! What the result of an attempt means for its member and for the peer.

use super::liveness::LONGEST_CONTENTION;
use super::member::{Linked, Member, MemberState, Trying};
use super::turns::{held, MAX_ATTEMPTS};
use super::{Cx, Health, MemberId, MemberList, Path, PeerCommand, PeerMachine};
use crate::cause::{Cause, Outcome, ENODEV};
use crate::settings::Setting;
use crate::time::{Duration, Time};
use core::net::IpAddr;

/// After an outage the waiters' attempts are spread over this much for each.
const SPREAD_PER_WAITER: Duration = Duration::from_millis(2);

impl<R: MemberList> PeerMachine<R> {
    /// A member's attempt has resolved its address.
    pub fn resolved(&mut self, cx: &mut Cx<'_, R>, id: MemberId, path: Path) {
        if let Some(MemberState::Trying(trying)) = self.member(id).map(|member| &mut member.state) {
            trying.path = Some(path);
        }
        self.follow(cx, &path);
    }

    /// A member's attempt has failed, or, with no cause, was abandoned.
    pub fn attempt_failed(&mut self, cx: &mut Cx<'_, R>, id: MemberId, cause: Option<Cause>) {
        let Some(index) = self.index(id) else { return };
        let member = &mut self.member_list.all_mut()[index];
        let MemberState::Trying(trying) = member.state else {
            return;
        };
        (member.state, member.command) = (MemberState::Waiting(cx.now), None);
        let call = member.call;
        if let Some(cause) = cause.filter(|_| !trying.stale) {
            self.judge_failure(cx, index, trying, cause);
            self.pass_turn(cx, call);
        }
    }

    fn judge_failure(&mut self, cx: &mut Cx<'_, R>, index: usize, trying: Trying, cause: Cause) {
        if self.is_path_failure(cx, &trying, cause) {
            return self.pause(cx.now, index);
        }
        let cause = if cause == Cause::Gone {
            Cause::Refused
        } else {
            cause
        };
        let forgot = (trying.path).is_some_and(|path| self.forget_old_holder(cx, &path, cause));
        let call = self.member_list.all()[index].call;
        if self.awaits_new_holder(cx, (call, trying.ip), cause) {
            let member = &mut self.member_list.all_mut()[index];
            member.awaits_listener = true;
            member.new_round();
            return self.pause(cx.now, index);
        }
        let outcome = self.outcome_of(cx.now, &trying, cause);
        let member = &mut self.member_list.all_mut()[index];
        // Its reason may have passed, so it takes two to make a refusal.
        if outcome == Outcome::Refusal
            && (cause == Cause::Declined || forgot)
            && !core::mem::replace(&mut member.reprieved, true)
        {
            return self.pause(cx.now, index);
        }

        let bit = match member.call.only {
            Some(_) => self.addresses.all(),
            None => self.addresses.bit(trying.ip),
        };
        match outcome {
            Outcome::Silence => self.silence(cx, &trying, cause),
            Outcome::Refusal => self.answered(trying.ip),
            // The subnet administrator has no path to a port that has died.
            Outcome::Unasked if matches!(cause, Cause::Cm { .. }) => self.forget(cx, trying.ip),
            // That may last, and the address may have moved meanwhile.
            Outcome::Unasked if cause == Cause::Timeout && self.was_contended(cx.now, &trying) => {
                self.forget(cx, trying.ip);
            }
            Outcome::Unasked | Outcome::Obstacle => {}
            Outcome::Again => {
                self.pace(cx.now - trying.since);
                return self.pause(cx.now, index);
            }
        }
        let round = &mut self.member_list.all_mut()[index].round;
        round.tried |= bit;
        if trying.ip == self.current {
            round.passed_over = Some((trying.ip, cause));
        }
        round.asked |= matches!(outcome, Outcome::Silence | Outcome::Refusal);
        if matches!(outcome, Outcome::Refusal | Outcome::Obstacle) {
            round.refused |= bit;
        }
        if round.tried == self.addresses.all() {
            self.end_round(cx, index, cause);
        }
    }

    /// What `cause` says, in the light of all else that is known.
    fn outcome_of(&self, now: Time, trying: &Trying, cause: Cause) -> Outcome {
        match cause.outcome() {
            // Heartbeats judge a server that has links; this may be one lost packet.
            Outcome::Silence if self.has_link(trying.ip) => Outcome::Again,
            Outcome::Silence if self.excuses(now, trying) => Outcome::Unasked,
            _ if cause == Cause::Local(-ENODEV) && now < self.gid_expected_until => Outcome::Again,
            outcome => outcome,
        }
    }

    /// Whether the silence that met an attempt may be this node's, or only that of one port.
    fn excuses(&self, now: Time, trying: &Trying) -> bool {
        self.starved.is_some_and(|at| at > trying.since)
            || self.is_vouched_for(now, trying.ip)
            || self.was_contended(now, trying)
    }

    fn was_contended(&self, now: Time, trying: &Trying) -> bool {
        self.contended.is_some_and(|at| at > trying.since)
            && !matches!(self.health, Health::Down { .. })
            && (self.unanswered_since).is_some_and(|since| now < since + LONGEST_CONTENTION)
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
        let round = core::mem::take(&mut member.round);
        let all_refused = round.refused == round.tried;
        if let (true, Health::Down { refusing, .. }) = (round.asked, &mut self.health) {
            *refusing = all_refused;
        }
        if all_refused && !member.awaits_listener {
            member.state = MemberState::Leaving;
            return member.send_command(cx, PeerCommand::Fail(cause));
        }
        match cause {
            Cause::Refused | Cause::Declined if all_refused => self.awaited.refused(cx.now),
            _ if round.asked => self.awaited.silent(),
            _ => {}
        }
        self.pause(cx.now, index);
    }

    fn pause(&mut self, now: Time, index: usize) {
        let drain_pause = self.drain_pause(self.member_list.all()[index].call);
        let member = &mut self.member_list.all_mut()[index];
        if held(self.health, member) {
            let backoff = || self.settings.pause(&mut self.backoff, &mut self.jitter);
            self.next_probe = now + drain_pause.unwrap_or_else(backoff);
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
            self.pass_over_current(cx);
        }
        self.note_failure(trying.ip, cause);
    }

    /// The current address is lost, so the next is tried first.
    pub(super) fn pass_over_current(&mut self, cx: &mut Cx<'_, R>) {
        let lost = self.current;
        self.current = self.addresses.after(lost);
        self.abandon(cx, |trying| trying.ip == lost);
        self.fall_back_on_links(cx, lost);
    }

    /// A caller gave up in mid-attempt. Callers whose timeouts are all shorter than
    /// one attempt must still get past a dead address.
    pub(super) fn given_up(&mut self, cx: &mut Cx<'_, R>, trying: &Trying) {
        let alone = !self.members().any(|member| member.trying().is_some());
        if trying.stale || !alone || self.has_link(trying.ip) || self.excuses(cx.now, trying) {
            return;
        }
        let Some(address) = self.address_states.get_mut(trying.ip) else {
            return;
        };
        address.unanswered = address.unanswered + (cx.now - trying.since);
        if address.unanswered >= self.settings.attempt_timeout() {
            self.silence(cx, trying, Cause::Timeout);
        } else if address.unanswered >= self.settings.attempt_timeout() / 4 {
            trying.path.and_then(|path| self.ask_for_life(cx, &path));
        }
    }

    /// A member's attempt has made a link, to a server that may have named itself `node`.
    /// Returns false if the attempt has been called off, and must be abandoned.
    pub fn linked(&mut self, cx: &mut Cx<'_, R>, id: MemberId, node: Option<u64>) -> bool {
        let Some(member) = self.member(id) else {
            return false;
        };
        let Some((path, trying)) = member
            .trying()
            .filter(|trying| !trying.stale)
            .and_then(|trying| Some((trying.path?, *trying)))
        else {
            return false;
        };
        let (call, passed_over) = (member.call, member.round.passed_over);
        let (port, waited) = (call.port, call.waits_for_moves());
        member.command = None;
        let link = Linked {
            path,
            ends: trying.way.map_or(path.server(), |way| way.ends()),
            mobility: None,
            node,
            since: cx.now,
            pinged: None,
            doubted: None,
            draining: false,
            alarm: None,
        };
        member.state = MemberState::Linked(link);
        self.unanswered_since = None;
        self.judge_holder(cx, path.ip, node, waited);
        if let Some(node) = node {
            self.check_identity(cx, path.server(), port, node);
        }
        if let Some(address) = self.address_states.get_mut(path.ip) {
            (address.served, address.unanswered) = (Some((port, path.transport)), Duration::ZERO);
        }
        self.forget_last_holder(path.ip, node);
        if trying.is_placed {
            self.note_link(cx, &link);
        }
        self.pace(cx.now - trying.since);
        self.awaited.remove(port);
        self.port = port;
        self.release(cx.now, port);
        self.identify(cx, path.ip, node);
        if let Some(address) = self.address_states.get_mut(path.ip) {
            address.note_success();
            if let Some((_, cause)) =
                passed_over.filter(|(ip, _)| *ip == self.current && *ip != path.ip)
            {
                self.follow_connect(cx, path.ip, port, cause);
            }
        }
        if self.health != Health::Up {
            self.go_up(cx, path.ip);
        }
        self.pass_turn(cx, call);
        true
    }

    /// Lets go the waiters that a link to `port` speaks for, a few at a time.
    fn release(&mut self, now: Time, port: u16) {
        self.next_probe = now;
        if !self.members().any(|member| held(self.health, member)) {
            return;
        }
        let spread = SPREAD_PER_WAITER * self.waiters() as u64;
        let spread = spread.min(self.settings.duration(Setting::BackoffMax));
        for member in self.member_list.all_mut() {
            let was_held = held(self.health, member);
            member.awaits_listener &= member.call.port != port;
            if was_held
                && !member.awaits_listener
                && matches!(member.state, MemberState::Waiting(_))
            {
                member.new_round();
                member.state = MemberState::Waiting(now + self.jitter.up_to(spread));
            }
        }
    }

    pub(super) fn abandon(&mut self, cx: &mut Cx<'_, R>, outdated: impl Fn(&Trying) -> bool) {
        for member in self.member_list.all_mut() {
            if member.trying().is_some_and(&outdated) {
                member.abandon(cx);
            }
        }
    }

    fn answered(&mut self, ip: IpAddr) {
        self.unanswered_since = None;
        if let Some(address) = self.address_states.get_mut(ip) {
            address.unanswered = Duration::ZERO;
        }
    }

    pub(super) fn has_link(&self, ip: IpAddr) -> bool {
        (self.members().filter_map(Member::linked)).any(|link| link.path.ip == ip)
    }
}
