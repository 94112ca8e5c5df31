// SPDX-License-Identifier: GPL-2.0

//! Whose turn it is to make an attempt.
//!
//! While the server is sought its waiters are *held*: one at a time makes a real connect on behalf
//! of all. That member tries each address once, which is a round; then the peer pauses, and gives
//! the next port a turn. Any user can connect to ports that never answer, so each caller has
//! turns of its own.

use super::member::{Member, MemberState, Trying};
use super::{Cx, Health, JoinRequest, MemberList, PeerAction, PeerCommand, PeerMachine};
use crate::share::Caller;
use crate::time::{earliest, Time};

/// The most attempts of one caller in flight to a server that is not lost. More would only queue
/// there until their deadlines passed.
pub(super) const MAX_ATTEMPTS: usize = 16;

/// The most of all callers. The last eight places are the kernel's, and the sixteen before them
/// for users who have no other.
const PLACES: usize = 64;
const USERS_PLACES: usize = PLACES - 8;
const SHARED_PLACES: usize = USERS_PLACES - 16;

/// How many users may seek a lost server at once.
const MAX_SEEKERS: usize = 8;

pub(super) fn held<H>(health: Health, member: &Member<H>) -> bool {
    member.awaits_listener || matches!(health, Health::Down { refusing, .. } if !refusing)
}

/// The callers and the ports of some attempts.
struct InFlight {
    attempts: [(Caller, u16); PLACES],
    len: usize,
}

impl InFlight {
    fn of<'a, H: 'a>(members: impl Iterator<Item = &'a Member<H>>) -> Self {
        let mut in_flight = Self {
            attempts: [(Caller::Kernel, 0); PLACES],
            len: 0,
        };
        (members.filter(|member| member.trying().is_some()))
            .for_each(|member| in_flight.add(member));
        in_flight
    }

    fn add<H>(&mut self, member: &Member<H>) {
        if let Some(place) = self.attempts.get_mut(self.len) {
            *place = (member.call.caller, member.call.port);
            self.len += 1;
        }
    }

    fn ports_of(&self, caller: Caller) -> impl Iterator<Item = u16> + '_ {
        let attempts = self.attempts.iter().take(self.len);
        attempts.filter_map(move |(other, port)| (*other == caller).then_some(*port))
    }

    /// Whether `member` may add one, if its caller may have `most` to each port.
    fn has_room_for<H>(&self, member: &Member<H>, most: usize) -> bool {
        let ports = || self.ports_of(member.call.caller);
        let places = match (member.call.caller, ports().count()) {
            (_, MAX_ATTEMPTS..) => return false,
            (Caller::Kernel, _) => PLACES,
            (Caller::User(_), 0) => USERS_PLACES,
            (Caller::User(_), _) => SHARED_PLACES,
        };
        self.len < places && ports().filter(|port| *port == member.call.port).count() < most
    }
}

impl<R: MemberList> PeerMachine<R> {
    pub(super) fn poll_attempts(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        self.next_in_line = None;
        if !self.members().any(Member::connecting) {
            self.most_attempts = MAX_ATTEMPTS;
            return None;
        }
        earliest([self.poll_waiters(cx), self.poll_seekers(cx)])
    }

    #[inline(never)]
    fn poll_waiters(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (mut in_flight, mut next) = (InFlight::of(self.members()), None);
        for index in 0..self.member_list.all().len() {
            let member = &self.member_list.all()[index];
            let due = match member.state {
                MemberState::Trying(trying) => self.poll_unanswered(cx, &trying),
                MemberState::Waiting(_) if held(self.health, member) => None,
                MemberState::Waiting(at) if !in_flight.has_room_for(member, self.most_attempts) => {
                    if at <= cx.now && self.most_attempts == MAX_ATTEMPTS {
                        self.next_in_line.get_or_insert(member.id);
                    }
                    None
                }
                MemberState::Waiting(at) if at > cx.now => Some(at),
                MemberState::Waiting(_) => {
                    in_flight.add(member);
                    self.start(cx, index);
                    None
                }
                _ => None,
            };
            next = earliest([next, due]);
        }
        next
    }

    /// Gives the place of an attempt for `call`, which has ended, to the next in line.
    ///
    /// A crowd's polls are far apart, and each fills the places only once. Only a waiter of the
    /// same caller and port may take this one, so no limit needs to be counted again.
    pub(super) fn pass_turn(&mut self, cx: &mut Cx<'_, R>, call: JoinRequest) {
        let Some(next) = self.next_in_line.take() else {
            return;
        };
        let members = self.member_list.all();
        let older = members.partition_point(|member| member.id.0 < next.0);
        let is_due = |member: &Member<R::Handle>| {
            matches!(member.state, MemberState::Waiting(at) if at <= cx.now)
                && !held(self.health, member)
        };
        let mut line = members.iter().enumerate().skip(older);
        let Some((index, member)) = line.find(|(_, member)| is_due(member)) else {
            return;
        };
        self.next_in_line = Some(member.id);
        if (member.call.caller, member.call.port) == (call.caller, call.port)
            && self.most_attempts == MAX_ATTEMPTS
        {
            self.start(cx, index);
        }
    }

    fn poll_unanswered(&mut self, cx: &mut Cx<'_, R>, trying: &Trying) -> Option<Time> {
        let due = trying.since + self.settings.attempt_timeout() / 4;
        match trying.path {
            Some(path) if cx.now >= due => self.ask_for_life(cx, &path),
            Some(_) => Some(due),
            None => None,
        }
    }

    #[inline(never)]
    fn poll_seekers(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let health = self.health;
        let is_seeking = |member: &Member<R::Handle>| member.connecting() && held(health, member);
        let mut in_flight = InFlight::of(self.members().filter(|member| is_seeking(member)));
        loop {
            let has_turn = |caller| {
                in_flight.ports_of(caller).next().is_none()
                    && (caller == Caller::Kernel || in_flight.len < MAX_SEEKERS)
            };
            // A round that has begun is finished. Otherwise ports take turns, and so do
            // members, since one may keep failing for a reason of its own.
            let (index, member) = (self.members().enumerate())
                .filter(|(_, member)| is_seeking(member) && member.trying().is_none())
                .filter(|(_, member)| has_turn(member.call.caller))
                .min_by_key(|(_, member)| {
                    let port = member.call.port.wrapping_sub(self.port).wrapping_sub(1);
                    (member.round.tried == 0, port, member.id.0 <= self.prober.0)
                })?;
            if cx.now < self.next_probe {
                return Some(self.next_probe);
            }
            in_flight.add(member);
            (self.port, self.prober) = (member.call.port, member.id);
            self.start(cx, index);
        }
    }

    fn start(&mut self, cx: &mut Cx<'_, R>, index: usize) {
        let member = &mut self.member_list.all_mut()[index];
        let untried = (self.addresses.rotation(self.current))
            .find(|ip| member.round.tried & self.addresses.bit(*ip) == 0);
        let ip = member.call.only.or(untried).unwrap_or(self.current);
        member.state = MemberState::Trying(Trying {
            ip,
            since: cx.now,
            path: None,
            stale: false,
            is_placed: false,
            way: None,
        });
        member.send_command(cx, PeerCommand::Attempt(ip));
        (cx.out)(PeerAction::TimeScheduler);
        self.stats.attempts += 1;
    }
}
