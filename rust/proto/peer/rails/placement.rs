// SPDX-License-Identifier: GPL-2.0

//! Which path each link should take.
//!
//! A native stream starts by the route that TCP would take, so both programs see the addresses that
//! they expect, and is then moved. A link in the BeeGFS dialect cannot move, so it starts in its place.

use super::chart::{PathHealth, RailPath, Rails, MAX_PATHS};
use crate::backoff::Backoff;
use crate::cause::{Cause, Outcome};
use crate::local_port::RailChoice;
use crate::peer::member::{Linked, Member, MemberState, Mobility, Server, Trying, Way};
use crate::peer::{Cx, Handle, Health, MemberId, MemberList, PeerAction, PeerCommand, PeerMachine};
use crate::settings::Setting;
use crate::time::{earliest, Duration, Time};
use crate::transport::Mac;
use core::net::IpAddr;

/// How many streams may be moving at once: in all, and merely to even the load.
const MAX_MOVES: usize = 16;
const MAX_OPTIONAL_MOVES: usize = 4;
/// How long a stream is left where it is: after its connect, after a move, and after a failed one.
const NEW_FOR: Duration = Duration::from_millis(100);
const REST: Duration = Duration::from_secs(2);
const LONG_REST: Duration = Duration::from_secs(10);
/// How lately a path must have answered, for a working link to move there and for a connect to take
/// it. A server listens for longer than the second after its last stream.
const FRESH_FOR_MOVE: Duration = Duration::from_secs(1);
const FRESH_FOR_CONNECT: Duration = Duration::from_secs(7);
/// How long connects that cannot move later wait for the first answers of the paths.
const FIRST_ANSWERS: Duration = Duration::from_millis(250);
/// A link is *busy* if it has moved this much in the last interval, and a sixteenth of what the
/// busiest has.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(400);
const BUSY_BYTES: u64 = 32 << 10;
/// The speed in Mb/s of a port that does not know its own.
const USUAL_SPEED: u32 = 10_000;

/// What a connect that has chosen no source or device says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// It may speak the BeeGFS dialect.
    pub is_final: bool,
    /// That of its caller, or -1.
    pub numa_node: i32,
}

/// How an attempt is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayChoice {
    /// By the routing table.
    Route,
    /// From this port to the home.
    Direct(Way),
    /// As an open, to the rail port of this node.
    Indirect(Way, u64),
    /// Not yet.
    Wait,
}

/// See [`PeerMachine::destination`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The path.
    pub way: Way,
    /// The node that must be at its end.
    pub node: u64,
    /// It tells one try from the next.
    since: Time,
}

/// How many links each path has or is about to have: in all, and busy ones.
struct Loads([[u32; 2]; MAX_PATHS]);

impl Loads {
    fn add(&mut self, place: Option<usize>, is_busy: bool, links: i32) {
        let Some(place) = place else { return };
        for count in &mut self.0[place][..=usize::from(is_busy)] {
            *count = count.saturating_add_signed(links);
        }
    }

    /// What one more link would cost on `path`: its share of the port at each end. A busy link
    /// counts only others like it. A port on another NUMA node costs half a link more.
    fn cost(&self, rails: &Rails, path: &RailPath, is_busy: bool, numa_node: i32) -> u64 {
        const LINK: u64 = 1 << 32;
        let links = |shares: &dyn Fn(&RailPath) -> bool| {
            let sharing = rails.to(path.home).filter(|(_, other)| shares(other));
            1 + sharing
                .map(|(place, _)| u64::from(self.0[place][usize::from(is_busy)]))
                .sum::<u64>()
        };
        let is_far = path.is_far_from(numa_node);
        let local = links(&|other| other.port == path.port) + u64::from(is_far);
        let remote = links(&|other| other.way.remote == path.way.remote);
        let known = |speed: u32, or: u32| if speed == 0 { or } else { speed };
        let local_speed = known(path.local_speed, USUAL_SPEED);
        let bias = u64::from(path.bias) * (LINK >> 9);
        (local * LINK + bias) / u64::from(local_speed)
            + remote * LINK / u64::from(known(path.remote_speed, local_speed))
    }
}

/// Connecting.
impl<R: MemberList> PeerMachine<R> {
    /// How the attempt that a member has been told to make is to go.
    pub fn choose_way(
        &mut self,
        cx: &mut Cx<'_, R>,
        id: MemberId,
        placement: Placement,
    ) -> WayChoice {
        let Some(ip) = self.member(id).and_then(|member| Some(member.trying()?.ip)) else {
            return WayChoice::Route;
        };
        self.add_home(cx.now, ip);
        let choice = self
            .best_way(cx.now, (id, ip), placement)
            .unwrap_or(WayChoice::Route);
        let route = self.rails.as_ref().and_then(|rails| rails.home(ip)?.route);
        if let Some(MemberState::Trying(trying)) = self.member(id).map(|member| &mut member.state) {
            trying.is_placed = choice != WayChoice::Wait;
            match choice {
                WayChoice::Direct(way) => trying.way = Some(way),
                // The home is what may move, whichever path the link takes.
                WayChoice::Indirect(way, _) => (trying.way, trying.path) = (Some(way), route),
                WayChoice::Route | WayChoice::Wait => {}
            }
        }
        choice
    }

    fn best_way(
        &self,
        now: Time,
        (id, ip): (MemberId, IpAddr),
        placement: Placement,
    ) -> Option<WayChoice> {
        let rails = self.rails.as_deref()?;
        let (home, paths) = (rails.home(ip)?, || rails.to(ip).map(|(_, path)| path));
        let direct = || paths().filter(|path| path.is_direct());
        let is_listed = matches!(self.settings.rails, RailChoice::Listed(_));
        let is_spread = placement.is_final && direct().count() > 1;
        let is_broken =
            |path: &RailPath| path.is_unplugged() || matches!(path.health, PathHealth::Down(_));
        if !(is_spread || is_listed || direct().any(is_broken)) {
            return None;
        }
        let is_new = |path: &RailPath| {
            path.misses == 0
                && matches!(path.health, PathHealth::Untried(since) if now < since + FIRST_ANSWERS)
        };
        let is_first = !(self.members()).any(|member| {
            member.id != id
                && member.home() == Some(ip)
                && member.trying().is_none_or(|trying| trying.is_placed)
        });
        if is_spread
            && direct().any(is_new)
            && !is_first
            && !matches!(self.health, Health::Down { .. })
        {
            return Some(WayChoice::Wait);
        }
        let node = home
            .node
            .filter(|_| !placement.is_final && home.route.is_some());
        let loads = self.loads();
        let is_fresh = |path: &RailPath| path.is_up() && now < path.answered + FRESH_FOR_CONNECT;
        let best = paths()
            .filter(|path| path.is_allowed && (path.is_direct() || node.is_some()))
            .filter(|path| is_fresh(path) || (is_listed && path.is_direct()))
            .min_by_key(|path| {
                let cost = loads.cost(rails, path, false, placement.numa_node);
                (
                    is_broken(path),
                    !is_fresh(path),
                    self.is_suspect(path),
                    now < path.shunned_until,
                    !path.is_direct(),
                    cost,
                )
            })?;
        Some(match best.is_direct() {
            true => WayChoice::Direct(best.way),
            false => WayChoice::Indirect(best.way, node?),
        })
    }

    fn add_home(&mut self, now: Time, ip: IpAddr) {
        let members = self.member_list.all();
        let in_use = |other| members.iter().any(|member| member.home() == Some(other));
        if let Some(rails) = self
            .rails
            .as_deref_mut()
            .filter(|rails| rails.home(ip).is_none())
        {
            rails.add_home(ip, in_use);
            self.chart(now);
        }
    }

    /// Returns whether the failure of an attempt was only that of its path, and another can be tried.
    pub(in crate::peer) fn is_path_failure(
        &mut self,
        cx: &mut Cx<'_, R>,
        trying: &Trying,
        cause: Cause,
    ) -> bool {
        let ends = self.ends_of(trying);
        let Some(place) = ends.and_then(|ends| self.find_path(trying.ip, ends)) else {
            return false;
        };
        let is_direct = ends.is_some_and(|(remote, _)| remote == trying.ip);
        match cause {
            _ if cause.is_port_fault() => self.lose_path(cx, place, cause).is_some() || !is_direct,
            _ if is_direct => false,
            Cause::Absent => {
                self.lose_home(cx, trying.ip);
                true
            }
            // These are the listener's own answers.
            Cause::Gone | Cause::Busy | Cause::Draining | Cause::Mtu(_) | Cause::Protocol(_) => {
                false
            }
            Cause::Local(_) => false,
            // One packet has been lost, or the listener is slow.
            Cause::Timeout
                if self
                    .path(place)
                    .is_some_and(|path| path.answered > trying.since) =>
            {
                true
            }
            _ => {
                self.lose_path(cx, place, cause);
                true
            }
        }
    }

    /// `link` has just been made, by a member that was free to choose its path.
    pub(in crate::peer) fn note_link(&mut self, cx: &mut Cx<'_, R>, link: &Linked) -> Option<()> {
        let ip = link.path.ip;
        self.add_home(cx.now, ip);
        let home = self.rails.as_mut()?.home_mut(ip)?;
        let is_route = home
            .route
            .is_none_or(|route| route.server() == link.path.server());
        if is_route && home.route.replace(link.path).is_none() {
            self.chart(cx.now);
        }
        self.path_answered(cx, self.find_path(ip, link.ends)?)
    }

    /// The stream of a member that has just [`Self::linked`] is resumable. Its caller is on `numa_node`.
    pub fn make_movable(&mut self, cx: &mut Cx<'_, R>, id: MemberId, numa_node: i32) -> Option<()> {
        let MemberState::Linked(link) = &mut self.member(id)?.state else {
            return None;
        };
        link.mobility = Some(Mobility::new(numa_node, cx.now + NEW_FOR));
        let link = *link;
        self.note_link(cx, &link);
        self.survey_for(&link)
    }

    /// Has the server of a resumable stream surveyed, unless one has named its node.
    fn survey_for(&mut self, link: &Linked) -> Option<()> {
        let is_news = self.rails.as_ref()?.home(link.path.ip)?.node != link.node;
        let place = self.find_path(link.path.ip, link.path.server())?;
        self.path_mut(place)?.is_doubted |= is_news;
        Some(())
    }

    /// A link has been made to `ip`, whose server may have named its `node`. Forgets the paths of an
    /// earlier one there, which its streams have all left.
    pub(in crate::peer) fn forget_last_holder(
        &mut self,
        ip: IpAddr,
        node: Option<u64>,
    ) -> Option<()> {
        let known = self
            .rails
            .as_ref()?
            .home(ip)?
            .node
            .filter(|known| node.is_some_and(|node| node != *known))?;
        let is_in_use = (self.members().filter_map(Member::linked))
            .any(|link| (link.path.ip, link.node) == (ip, Some(known)));
        self.rails
            .as_mut()
            .filter(|_| !is_in_use)
            .map(|rails| rails.forget(ip))
    }

    /// Forgets the other ports of each server whose links cannot use them, once those are out of date.
    pub(super) fn forget_surveys(&mut self, now: Time) -> Option<()> {
        let homes = self.rails.as_ref()?.homes.each_ref();
        let surveyed =
            homes.map(|home| home.as_ref().and_then(|home| home.node.and(Some(home.ip))));
        for ip in surveyed.into_iter().flatten() {
            if !self.has_link(ip) || self.answers_surveys(ip) {
                continue;
            }
            let rails = self.rails.as_mut()?;
            if rails
                .to(ip)
                .all(|(_, path)| path.is_direct() || now >= path.answered + FRESH_FOR_CONNECT)
            {
                rails.forget_survey(ip);
            }
        }
        Some(())
    }

    /// Charts the paths of resumable streams that have none, as after the setting has been off.
    pub(super) fn chart_streams(&mut self, cx: &mut Cx<'_, R>) {
        for index in 0..self.size() * usize::from(self.settings.rails != RailChoice::Off) {
            let link = self.member_list.all()[index]
                .linked()
                .filter(|link| link.mobility.is_some());
            let is_charted = |link: &Linked| {
                self.rails
                    .iter()
                    .any(|rails| rails.home(link.path.ip).is_some())
            };
            if let Some(link) = link.filter(|link| !is_charted(link)).copied() {
                self.note_link(cx, &link);
                self.survey_for(&link);
            }
        }
    }
}

/// Moving.
impl<R: MemberList> PeerMachine<R> {
    /// Where a member's stream should get a new link. It is woken when that changes, and calls
    /// [`Self::handle_move`] with the result.
    pub fn destination(&self, id: MemberId) -> Option<Destination> {
        let link = self.member_list.all().get(self.index(id)?)?.linked()?;
        let (way, since) = link.mobility?.destination?;
        Some(Destination {
            way,
            node: link.node?,
            since,
        })
    }

    /// Whether `member` has a stream that some other path could take.
    pub(super) fn can_move(&self, member: &Member<R::Handle>) -> bool {
        (member.linked().zip(self.rails.as_deref())).is_some_and(|(link, rails)| {
            let is_other = |path: &RailPath| {
                path.is_allowed && path.is_proven() && path.way.ends() != link.ends
            };
            link.mobility.is_some()
                && rails
                    .home(link.path.ip)
                    .is_some_and(|home| home.node == link.node)
                && rails.to(link.path.ip).any(|(_, path)| is_other(path))
        })
    }

    /// The link of a member's resumable stream has failed. See [`Self::link_failed`] for `neighbour`.
    pub(in crate::peer) fn link_suspended(
        &mut self,
        cx: &mut Cx<'_, R>,
        id: MemberId,
        cause: Cause,
        neighbour: Option<Mac>,
    ) -> Option<()> {
        let index = self.index(id)?;
        let member = &self.member_list.all()[index];
        let link = *member.linked()?;
        let has_moved =
            cause.suspects_server() && neighbour.is_some_and(|mac| link.has_moved(&mac));
        if has_moved || !self.can_move(member) {
            self.link_failed(cx, id, cause, neighbour);
            let member = &mut self.member_list.all_mut()[index];
            if member.state == MemberState::Leaving {
                member.send_command(cx, PeerCommand::Fail(cause));
            }
            return None;
        }
        let member = &mut self.member_list.all_mut()[index];
        // A stream whose every new link fails must not keep the node busy.
        if cause.is_port_fault() || cx.now >= link.since + REST {
            member.backoff = Backoff::default();
        }
        let pause = self.settings.pause(&mut member.backoff, &mut self.jitter);
        let mobility = member.mobility_mut()?;
        (mobility.adrift, mobility.retry_at, mobility.failed) =
            (Some(cause), cx.now + pause, Some(link.ends));
        let place = self.find_path(link.path.ip, link.ends)?;
        if cause.is_port_fault() {
            return self.lose_port(cx, place, cause);
        }
        self.path_mut(place)?.is_doubted |= !cause.is_disconnect();
        Some(())
    }

    /// Gives up each path that starts where the one at `place` does.
    fn lose_port(&mut self, cx: &mut Cx<'_, R>, place: usize, cause: Cause) -> Option<()> {
        let interface = self.path(place)?.way.interface;
        for other in 0..MAX_PATHS {
            if self
                .path(other)
                .is_some_and(|path| path.way.interface == interface)
            {
                self.lose_path(cx, other, cause);
            }
        }
        Some(())
    }

    /// A member's stream has a new link by `way`, or has failed to get one.
    pub fn handle_move(
        &mut self,
        cx: &mut Cx<'_, R>,
        id: MemberId,
        way: Way,
        result: Result<(), Cause>,
    ) -> Option<()> {
        let index = self.index(id)?;
        let link = *self.member_list.all()[index].linked()?;
        let (ip, before) = (link.path.ip, link.mobility?);
        // The disconnect of the old link can overtake the reply, so that alone is no failure.
        let has_failed = self
            .find_path(ip, link.ends)
            .and_then(|place| self.path(place))
            .is_some_and(|path| !path.is_up());
        let (place, member) = (
            self.find_path(ip, way.ends()),
            &mut self.member_list.all_mut()[index],
        );
        let MemberState::Linked(link) = &mut member.state else {
            return None;
        };
        let Err(cause) = result else {
            let mobility = Mobility {
                sampled: before.sampled,
                is_busy: before.is_busy,
                ..Mobility::new(before.numa_node, cx.now + REST)
            };
            (link.ends, link.since, link.doubted, link.mobility) =
                (way.ends(), cx.now, None, Some(mobility));
            self.stats.resumptions += u64::from(before.is_forced || has_failed);
            return self.path_answered(cx, place?);
        };
        before.destination.filter(|(wanted, _)| *wanted == way)?;
        let pause = self.settings.pause(&mut member.backoff, &mut self.jitter);
        link.mobility = Some(Mobility {
            destination: None,
            failed: Some(way.ends()).filter(|_| !matches!(cause, Cause::Mtu(_))),
            retry_at: cx.now + pause,
            rests_until: cx.now
                + if cause.outcome() == Outcome::Again {
                    pause.max(NEW_FOR)
                } else {
                    LONG_REST
                },
            ..before
        });
        match cause {
            Cause::Absent => self.lose_home(cx, ip),
            Cause::Gone if before.adrift.is_some() || has_failed => {
                member.state = MemberState::Leaving;
                let is_own = |cause: &Cause| cause.is_disconnect();
                member.send_command(
                    cx,
                    PeerCommand::Fail(before.adrift.filter(is_own).unwrap_or(Cause::Reset)),
                );
                None
            }
            // Its link will say how it has ended.
            Cause::Gone => link.mobility.take().map(drop),
            _ if cause.is_port_fault() => self.lose_port(cx, place?, cause),
            Cause::Busy => self.path_answered(cx, place?),
            _ => self.path_mut(place?).map(|path| path.is_doubted = true),
        }
    }

    /// Cuts short the pauses of the streams that must move.
    pub(super) fn retry_moves(&mut self, now: Time) {
        for mobility in self
            .member_list
            .all_mut()
            .iter_mut()
            .filter_map(Member::mobility_mut)
        {
            mobility.retry_at = mobility.retry_at.min(now);
        }
    }

    #[inline(never)]
    pub(super) fn poll_moves(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        self.sample(cx.now);
        let (mut loads, mut next) = (self.loads(), None);
        let is_moving = |member: &&Member<R::Handle>| {
            member.linked().is_some() && self.attempt_of(member).is_some()
        };
        let mut moving = self.members().filter(is_moving).count();
        // Links that are on another NUMA node than their callers choose first.
        let size = self.size();
        for (wants_far, index) in [true, false]
            .into_iter()
            .flat_map(|wants_far| (0..size).map(move |index| (wants_far, index)))
        {
            let member = &self.member_list.all()[index];
            let Some((link, mobility)) = member
                .linked()
                .and_then(|link| Some((*link, link.mobility?)))
            else {
                continue;
            };
            let path = self.place_of(&link).and_then(|place| self.path(place));
            let is_far = path.is_some_and(|path| path.is_far_from(mobility.numa_node));
            if is_far != wants_far {
                continue;
            } else if let Some((way, since)) = mobility.destination {
                next = earliest([next, self.poll_move(cx, index, (link.path.ip, way), since)]);
                continue;
            } else if moving >= MAX_MOVES || !self.can_move(member) {
                continue;
            }
            let own = self.place_of(&link);
            loads.add(own, mobility.is_busy, -1);
            let mut place = own;
            match self.next_place(cx.now, &loads, (&link, &mobility), moving) {
                Some((better, due)) if cx.now < due => {
                    next = earliest([next, Some(due)]);
                    // Its place is kept for it, or a link that is near its caller would take it.
                    place = Some(better).filter(|_| is_far).or(own);
                }
                Some((better, _)) => {
                    place = self.begin_move(cx, index, better).and(Some(better)).or(own);
                    moving += usize::from(place == Some(better));
                    next = earliest([next, Some(cx.now + self.settings.attempt_timeout() / 4)]);
                }
                None => {}
            }
            loads.add(place, mobility.is_busy, 1);
        }
        next
    }

    /// Calls off a move that has had its time, or that tries a failed path while another works.
    fn poll_move(
        &mut self,
        cx: &mut Cx<'_, R>,
        index: usize,
        (ip, way): (IpAddr, Way),
        since: Time,
    ) -> Option<Time> {
        let is_up = |ends: Option<Server>| {
            let mut paths = self.rails.iter().flat_map(|rails| rails.to(ip));
            paths.any(|(_, path)| {
                path.is_up() && path.is_allowed && ends.is_none_or(|ends| ends == path.way.ends())
            })
        };
        let deadline = since + self.settings.attempt_timeout();
        if cx.now < deadline && (is_up(Some(way.ends())) || !is_up(None)) {
            return Some(deadline);
        }
        let member = &mut self.member_list.all_mut()[index];
        member.stay(cx);
        let mobility = member.mobility_mut()?;
        (mobility.failed, mobility.rests_until) = (Some(way.ends()), cx.now + LONG_REST);
        Some(cx.now)
    }

    /// The path to which a link should move, and when it may. `loads` are those of the others.
    fn next_place(
        &self,
        now: Time,
        loads: &Loads,
        (link, mobility): (&Linked, &Mobility),
        moving: usize,
    ) -> Option<(usize, Time)> {
        let rails = self.rails.as_deref()?;
        let cost = |path: &RailPath| loads.cost(rails, path, mobility.is_busy, mobility.numa_node);
        let usable = rails
            .to(link.path.ip)
            .filter(|(_, path)| path.is_allowed && path.is_proven());
        let own = self.place_of(link).and_then(|place| self.path(place));
        if mobility.adrift.is_some() || own.is_some_and(|own| !own.is_up() || !own.is_allowed) {
            // With no link at all, even a path that has failed is worth a try.
            let (place, _) = usable
                .filter(|(_, path)| path.is_up() || mobility.adrift.is_some())
                .min_by_key(|(_, path)| {
                    let has_failed = mobility.failed == Some(path.way.ends());
                    (
                        !path.is_up(),
                        path.is_unplugged(),
                        self.is_suspect(path),
                        has_failed,
                        now < path.shunned_until,
                        cost(path),
                    )
                })?;
            return Some((place, mobility.retry_at));
        }
        let usable = usable.filter(|(_, path)| path.is_up() && now >= path.shunned_until);
        let (place, best) = usable.min_by_key(|(_, path)| cost(path))?;
        (moving < MAX_OPTIONAL_MOVES && cost(best) < cost(own?))
            .then_some((place, mobility.rests_until))
    }

    /// Sends the member at `index` to the path at `place`. One whose link works goes only once that
    /// has been heard from again.
    fn begin_move(&mut self, cx: &mut Cx<'_, R>, index: usize, place: usize) -> Option<()> {
        let own = self.member_list.all()[index]
            .linked()
            .and_then(|link| self.path(self.place_of(link)?));
        let (works, path) = (own.is_some_and(RailPath::is_up), self.path_mut(place)?);
        if works && cx.now >= path.answered + FRESH_FOR_MOVE {
            path.is_doubted = true;
            return None;
        }
        let (way, member) = (path.way, &mut self.member_list.all_mut()[index]);
        let mobility = member.mobility_mut()?;
        (mobility.destination, mobility.is_forced) = (Some((way, cx.now)), !works);
        (cx.out)(PeerAction::Wake(&member.handle));
        Some(())
    }

    fn is_suspect(&self, path: &RailPath) -> bool {
        let patience = self.settings.duration(Setting::Death) / 2;
        (self.rails.iter()).any(|rails| rails.is_suspect(path, patience))
    }

    /// That of the path on which `link` is, unless it has failed.
    fn place_of(&self, link: &Linked) -> Option<usize> {
        self.find_path(link.path.ip, link.on()?)
    }

    fn loads(&self) -> Loads {
        let mut loads = Loads([[0; 2]; MAX_PATHS]);
        for member in self.members() {
            let link = member.linked();
            let ends = self
                .attempt_of(member)
                .map(|(ends, _)| ends)
                .or(link.and_then(Linked::on));
            let is_busy = link
                .and_then(|link| link.mobility)
                .is_some_and(|mobility| mobility.is_busy);
            loads.add(
                member
                    .home()
                    .zip(ends)
                    .and_then(|(ip, ends)| self.find_path(ip, ends)),
                is_busy,
                1,
            );
        }
        loads
    }

    /// Judges which links are busy, if that is due.
    fn sample(&mut self, now: Time) -> Option<()> {
        let rails = self
            .rails
            .as_deref_mut()
            .filter(|rails| now >= rails.sampled + SAMPLE_INTERVAL)?;
        rails.sampled = now;
        let growth = |member: &Member<R::Handle>| {
            Some(
                member
                    .handle
                    .bytes_moved()
                    .saturating_sub(member.linked()?.mobility?.sampled),
            )
        };
        let least = BUSY_BYTES.max(self.members().filter_map(growth).max()? / 16);
        for member in self.member_list.all_mut() {
            let (is_busy, bytes) = (growth(member) >= Some(least), member.handle.bytes_moved());
            if let Some(mobility) = member.mobility_mut() {
                (mobility.is_busy, mobility.sampled) = (is_busy, bytes);
            }
        }
        Some(())
    }
}
