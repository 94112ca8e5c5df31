// SPDX-License-Identifier: GPL-2.0

//! Which paths work. One that has links is asked with heartbeats, and any other with probes.

use super::chart::{PathHealth, Probing, RailPath, MAX_PATHS};
use crate::cause::{Cause, Outcome};
use crate::local_port::{InterfaceName, LocalPort};
use crate::peer::member::{Member, MemberState, Server, Trying, Way};
use crate::peer::{Change, Cx, Handle, MemberList, PeerAction, PeerCommand, PeerMachine};
use crate::settings::Setting;
use crate::time::{earliest, Duration, Time};
use crate::wire::Survey;
use core::net::IpAddr;

/// The pauses between the probes of a path that fails them: the first, and the longest for one that
/// has answered before.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const DOWN_PAUSE: Duration = Duration::from_secs(1);
/// The pause for one that answers and has no link.
const SPARE_PAUSE: Duration = Duration::from_secs(5);
/// That for any other, after which a port that the server has gained is found.
const LONG_PAUSE: Duration = Duration::from_secs(30);
/// A path has relapsed if it answers a probe this soon after its links fell silent.
const AT_ONCE: Duration = Duration::from_millis(200);
/// How long a path is shunned after its first relapse. That doubles, so many times.
const SHUNNED: Duration = Duration::from_secs(1);
const MAX_RELAPSES: u8 = 10;

/// See [`PeerMachine::take_path_probe`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PathProbe {
    /// The address whose server the path leads to.
    pub home: IpAddr,
    /// The path.
    pub way: Way,
    /// It is to be a survey. Otherwise any answer of the connection manager will do.
    pub is_survey: bool,
    /// When it was sent.
    pub sent: Time,
    /// How long it may take.
    pub timeout: Duration,
}

/// What a [`PathProbe`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathFinding {
    /// One that is no survey has been answered.
    Answer,
    /// A survey has.
    Survey(Survey),
    /// Neither.
    Failure(Cause),
}

/// How one path is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathStatus {
    /// The address whose server it leads to.
    pub home: IpAddr,
    /// Its ends.
    pub way: Way,
    /// That of the local interface.
    pub name: InterfaceName,
    /// Whether it works, once it has answered.
    pub reachable: Option<bool>,
    /// How many links it has.
    pub links: usize,
    /// That of its slower end, in Mb/s, if either is known.
    pub speed: Option<u32>,
    /// How often it has failed after it had answered.
    pub losses: u64,
    /// Why it last failed.
    pub cause: Option<Cause>,
}

/// What the members are doing on one path.
#[derive(Clone, Copy, Default)]
struct PathUse {
    /// When its links were last heard, if it has any.
    heard: Option<Time>,
    /// When the oldest attempt on it began.
    attempt: Option<Time>,
}

/// The chart.
impl<R: MemberList> PeerMachine<R> {
    /// Whether it has been given its [`super::Rails`].
    pub fn has_rails(&self) -> bool {
        self.rails.is_some()
    }

    /// Takes this node's ports. `room` is taken too, unless the peer has its own already.
    pub fn handle_ports(&mut self, now: Time, ports: &[LocalPort], room: &mut Option<R::Rails>) {
        if self.rails.is_none() {
            self.rails = room.take();
        }
        if let Some(rails) = self
            .rails
            .as_deref_mut()
            .filter(|rails| rails.ports.iter().flatten().ne(ports))
        {
            for (index, place) in rails.ports.iter_mut().enumerate() {
                *place = ports.get(index).copied();
            }
            self.chart(now);
        }
    }

    pub(in crate::peer) fn chart(&mut self, now: Time) {
        if let Some(rails) = &mut self.rails {
            let random = || self.jitter.up_to(Duration(u8::MAX.into())).0 as u8;
            rails.chart(now, &self.settings.rails, random);
        }
    }

    /// A local port has come up or gone down, so every path is asked again.
    pub fn ports_changed(&mut self, now: Time) {
        for path in self
            .rails
            .iter_mut()
            .flat_map(|rails| rails.paths.iter_mut().flatten())
        {
            path.is_doubted = true;
        }
        self.retry_moves(now);
    }

    /// That of each path to a server that has several.
    pub fn path_statuses(&self) -> impl Iterator<Item = PathStatus> + '_ {
        (0..MAX_PATHS).filter_map(move |place| {
            let (rails, path) = (self.rails.as_ref()?, self.path(place)?);
            let links = self.members().filter(|member| is_on(member, path)).count();
            let speeds = [path.local_speed, path.remote_speed].into_iter();
            let is_shown = (path.is_allowed || links > 0) && rails.to(path.home).count() > 1;
            is_shown.then_some(PathStatus {
                home: path.home,
                way: path.way,
                name: path.name,
                reachable: path.is_proven().then(|| path.is_up()),
                links,
                speed: speeds.filter(|speed| *speed != 0).min(),
                losses: path.losses,
                cause: path.cause,
            })
        })
    }

    pub(super) fn path(&self, place: usize) -> Option<&RailPath> {
        self.rails.as_ref()?.paths.get(place)?.as_ref()
    }

    pub(super) fn path_mut(&mut self, place: usize) -> Option<&mut RailPath> {
        self.rails.as_mut()?.paths.get_mut(place)?.as_mut()
    }

    pub(super) fn find_path(&self, home: IpAddr, ends: Server) -> Option<usize> {
        self.rails.as_ref()?.find(home, ends)
    }

    /// A server listens for them only while it has a resumable stream.
    pub(super) fn answers_surveys(&self, ip: IpAddr) -> bool {
        (self.members().filter_map(Member::linked))
            .any(|link| link.path.ip == ip && link.mobility.is_some())
    }

    /// Whether a member has a stream at `ip`, or is trying for one.
    pub(super) fn is_wanted(&self, ip: IpAddr) -> bool {
        self.members().any(|member| member.home() == Some(ip))
    }
}

/// Whether `member` has a link on `path`.
fn is_on<H>(member: &Member<H>, path: &RailPath) -> bool {
    (member.linked())
        .is_some_and(|link| link.path.ip == path.home && link.on() == Some(path.way.ends()))
}

/// Judging.
impl<R: MemberList> PeerMachine<R> {
    pub(in crate::peer) fn poll_paths(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        self.rails.as_ref()?;
        self.poll_rails(cx)
    }

    #[inline(never)] // Its large frame stays off the stack of a peer with one path.
    fn poll_rails(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        self.chart_streams(cx);
        self.forget_surveys(cx.now);
        let uses = self.path_uses();
        for (place, heard) in uses.iter().map(|usage| usage.heard).enumerate() {
            if let Some(path) = self.path_mut(place) {
                path.answered = path.answered.max(heard.unwrap_or_default());
                path.asked = path
                    .asked
                    .filter(|asked| heard.is_some_and(|heard| heard < *asked));
            }
        }
        let mut next = None;
        for (place, usage) in uses.iter().enumerate() {
            next = earliest([
                next,
                self.beat_path(cx, place, usage),
                self.judge_path(cx, place, usage),
            ]);
        }
        next = earliest([next, self.poll_moves(cx)]);
        for (place, usage) in uses.iter().enumerate() {
            next = earliest([next, self.poll_probe(cx, place, usage)]);
        }
        next
    }

    #[inline(never)]
    fn path_uses(&self) -> [PathUse; MAX_PATHS] {
        let mut uses = [PathUse::default(); MAX_PATHS];
        for member in self.members() {
            let place = |ends: Option<Server>| self.find_path(member.home()?, ends?);
            if let Some((link, place)) = member
                .linked()
                .and_then(|link| Some((link, place(link.on())?)))
            {
                uses[place].heard = uses[place]
                    .heard
                    .max(Some(member.handle.heard().max(link.since)));
            }
            if let Some((place, since)) = self
                .attempt_of(member)
                .and_then(|(ends, since)| Some((place(Some(ends))?, since)))
            {
                uses[place].attempt = earliest([uses[place].attempt, Some(since)]);
            }
        }
        uses
    }

    /// The ends of the link that `member` is trying to make, and since when.
    pub(super) fn attempt_of(&self, member: &Member<R::Handle>) -> Option<(Server, Time)> {
        match &member.state {
            MemberState::Linked(link) => link
                .mobility?
                .destination
                .map(|(way, since)| (way.ends(), since)),
            MemberState::Trying(trying) if !trying.stale => {
                Some((self.ends_of(trying)?, trying.since))
            }
            _ => None,
        }
    }

    /// Those of a connect's attempt, if it was free to choose them.
    pub(super) fn ends_of(&self, trying: &Trying) -> Option<Server> {
        let home = self
            .rails
            .as_ref()?
            .home(trying.ip)
            .filter(|_| trying.is_placed)?;
        let route = trying.path.or(home.route).map(|route| route.server());
        trying.way.map(|way| way.ends()).or(route)
    }

    /// Sends a heartbeat on a path whose links have been silent, by each of them in turn.
    #[inline(never)]
    fn beat_path(&mut self, cx: &mut Cx<'_, R>, place: usize, usage: &PathUse) -> Option<Time> {
        let (interval, heard) = (self.settings.enabled(Setting::Heartbeat)?, usage.heard?);
        let path = *self.path(place)?;
        self.rails
            .as_ref()
            .filter(|rails| rails.is_redundant(path.home))?;
        let due = heard.max(path.pinged.0) + interval;
        if cx.now + interval / 8 < due {
            return Some(due);
        }
        let member = (self.member_list.all_mut().iter_mut())
            .filter(|member| is_on(member, &path))
            .min_by_key(|member| member.id.0 <= path.pinged.1 .0)?;
        member.send_command(cx, PeerCommand::Ping);
        let (pinged, path) = ((cx.now, member.id), self.path_mut(place)?);
        (path.pinged, path.asked) = (pinged, path.asked.or(Some(cx.now)));
        Some(cx.now + interval)
    }

    /// Gives a path up that has left a question unanswered for half the death timeout, if the server
    /// has answered by another since a quarter of it.
    #[inline(never)]
    fn judge_path(&mut self, cx: &mut Cx<'_, R>, place: usize, usage: &PathUse) -> Option<Time> {
        let quarter = self.settings.duration(Setting::Death) / 4;
        let path = *self.path(place).filter(|path| path.is_up())?;
        let asked = earliest([
            path.asked,
            usage.attempt.map(|since| since.max(path.answered)),
        ])?;
        let rails = self
            .rails
            .as_deref_mut()
            .filter(|rails| rails.is_redundant(path.home))?;
        let (suspected, due) = (asked + quarter, asked + quarter * 2);
        if cx.now < suspected {
            return Some(suspected);
        }
        let is_alive = (rails.to(path.home))
            .any(|(other, sibling)| other != place && sibling.answered >= suspected);
        for other in rails
            .paths
            .iter_mut()
            .flatten()
            .filter(|other| other.home == path.home && other.is_proven())
        {
            // A listener may be all that keeps an attempt waiting, so its own path is asked too.
            other.is_doubted |= match other.way == path.way {
                true => path.asked.is_none(),
                false => !is_alive,
            };
        }
        if cx.now < due {
            return Some(due);
        } else if is_alive {
            self.lose_path(
                cx,
                place,
                path.asked.map_or(Cause::Timeout, |_| Cause::Heartbeat),
            );
        }
        None
    }

    #[inline(never)]
    fn poll_probe(&mut self, cx: &mut Cx<'_, R>, place: usize, usage: &PathUse) -> Option<Time> {
        let (rails, path) = (self.rails.as_ref()?, self.path(place)?);
        let (home, Probing::Idle(ended)) = (rails.home(path.home)?, path.probing) else {
            return None;
        };
        let is_route = home
            .route
            .is_some_and(|route| route.server() == path.way.ends());
        let has_use = match self.answers_surveys(home.ip) {
            true => path.is_allowed || is_route,
            false => path.is_allowed && path.is_direct() && rails.to(home.ip).count() > 1,
        };
        let doubling = FIRST_PAUSE * (1 << path.misses.min(16));
        let due = ended
            + match (path.health, usage.heard) {
                _ if path.is_doubted => FIRST_PAUSE,
                (PathHealth::Down(_), _) => doubling.min(DOWN_PAUSE),
                _ if path.misses > 0 => doubling.min(LONG_PAUSE),
                (PathHealth::Up, None) => SPARE_PAUSE,
                _ => LONG_PAUSE,
            };
        if !has_use || !self.is_wanted(home.ip) {
            return None;
        } else if cx.now < due {
            return Some(due);
        }
        self.path_mut(place)?.probing = Probing::Wanted;
        (cx.out)(PeerAction::ProbePaths);
        None
    }

    /// The next probe to send, for [`Self::handle_path_finding`]. See [`PeerAction::ProbePaths`].
    pub fn take_path_probe(&mut self, now: Time) -> Option<PathProbe> {
        let rails = self.rails.as_deref_mut()?;
        let path =
            (rails.paths.iter_mut().flatten()).find(|path| path.probing == Probing::Wanted)?;
        path.probing = Probing::Out(now);
        path.is_doubted = false;
        let path = *path;
        let (home, way) = (path.home, path.way);
        let is_survey = self.answers_surveys(home);
        // It may have to wait behind the data of links, which judge that path by themselves.
        let is_loaded = path.is_up() && self.members().any(|member| is_on(member, &path));
        Some(PathProbe {
            home,
            way,
            is_survey,
            sent: now,
            timeout: self.settings.attempt_timeout() * if is_loaded { 4 } else { 1 } / 2,
        })
    }

    /// The result of a probe.
    pub fn handle_path_finding(
        &mut self,
        cx: &mut Cx<'_, R>,
        probe: PathProbe,
        finding: PathFinding,
    ) -> Option<()> {
        let place = self.find_path(probe.home, probe.way.ends())?;
        // Otherwise the path has been lost since, or its server forgotten.
        let path =
            (self.path_mut(place)).filter(|path| path.probing == Probing::Out(probe.sent))?;
        path.probing = Probing::Idle(cx.now);
        match finding {
            PathFinding::Answer => self.path_answered(cx, place),
            PathFinding::Survey(survey) => self.handle_survey(cx, place, survey),
            PathFinding::Failure(cause) => self.probe_failed(cx, place, probe.sent, cause),
        }
    }

    fn handle_survey(&mut self, cx: &mut Cx<'_, R>, place: usize, survey: Survey) -> Option<()> {
        let (ip, is_direct) = self.path(place).map(|path| (path.home, path.is_direct()))?;
        let known = self.rails.as_ref()?.home(ip)?.node;
        let left_behind = |member: &Member<R::Handle>| {
            (member.linked()).is_some_and(|link| {
                link.path.ip == ip && link.mobility.is_some() && link.node == known
            })
        };
        match (known == Some(survey.node), survey.has_home) {
            (true, false) => return self.lose_home(cx, ip),
            (false, true) if is_direct && self.members().any(left_behind) => {
                self.lose(cx, ip, Cause::Replaced, left_behind);
                return None;
            }
            (false, true) if is_direct => {
                self.rails.as_mut()?.forget_survey(ip);
            }
            (false, _) => return self.probe_failed(cx, place, cx.now, Cause::Replaced),
            (true, true) => {}
        }
        let home = self.rails.as_mut()?.home_mut(ip)?;
        (home.node, home.others) = (Some(survey.node), survey.others);
        let remote = self.path(place)?.way.remote;
        for path in self.rails.as_mut()?.paths.iter_mut().flatten() {
            if path.way.remote == remote {
                path.remote_speed = survey.speed;
            }
        }
        self.path_answered(cx, place);
        self.chart(cx.now);
        Some(())
    }

    fn probe_failed(
        &mut self,
        cx: &mut Cx<'_, R>,
        place: usize,
        sent: Time,
        cause: Cause,
    ) -> Option<()> {
        let path = self.path_mut(place)?;
        path.misses = path.misses.saturating_add(1);
        let (path, is_silence) = (*path, cause.outcome() == Outcome::Silence);
        let rails = self.rails.as_ref()?;
        // One packet may have been lost, or the server may be what has failed.
        let is_proof = path.misses > 1
            && cause.outcome() != Outcome::Again
            && (rails.heard(path.home)).is_some_and(|heard| heard >= sent);
        if !path.is_up() {
            let path = self.path_mut(place)?;
            // More silence adds nothing to the first cause, unless that was a fault of the port.
            if !path.is_proven()
                || path.is_unplugged()
                || cause.is_port_fault()
                || cause.outcome() == Outcome::Refusal
            {
                path.cause = Some(cause);
            }
        } else if cause.is_port_fault()
            || (path.answered < sent && (is_proof || cause == Cause::Replaced))
        {
            self.lose_path(cx, place, cause);
        }
        if is_silence && path.answered < sent {
            // A server can name any neighbour as its own.
            (cx.out)(match path.is_proven() {
                true => PeerAction::Forget(path.way.remote, path.way.interface),
                false => PeerAction::Doubt(path.way.remote, path.way.interface),
            });
        }
        Some(())
    }

    /// A probe has been answered on a path, or a link has been made.
    pub(super) fn path_answered(&mut self, cx: &mut Cx<'_, R>, place: usize) -> Option<()> {
        let path = self.path_mut(place)?;
        let before = core::mem::replace(&mut path.health, PathHealth::Up);
        (path.answered, path.misses) = (cx.now, 0);
        match before {
            PathHealth::Up => return None,
            PathHealth::Untried(_) => path.cause = None,
            PathHealth::Down(since) => {
                path.asked = None;
                path.relapses *= u8::from(cx.now < since + AT_ONCE);
                if let Some(doublings) = path.relapses.checked_sub(1) {
                    path.shunned_until = cx.now + SHUNNED * (1 << doublings);
                }
                (cx.out)(PeerAction::Report(
                    Change::PathUp(path.way),
                    path.home,
                    cx.now,
                ));
            }
        }
        self.retry_moves(cx.now);
        Some(())
    }

    /// Gives a path up. Its links move if they can, and otherwise must each show that they work.
    pub(super) fn lose_path(
        &mut self,
        cx: &mut Cx<'_, R>,
        place: usize,
        cause: Cause,
    ) -> Option<()> {
        let home = self.path(place)?.home;
        let is_news = self.rails.as_ref()?.is_redundant(home);
        let path = self.path_mut(place)?;
        path.cause = Some(cause);
        if !path.is_up() || !is_news {
            return None;
        }
        (path.health, path.is_doubted) = (PathHealth::Down(cx.now), true);
        // A probe that is out has been given time to wait behind data, and would delay the next.
        if let Probing::Out(sent) = path.probing {
            path.probing = Probing::Idle(sent);
        }
        path.losses += 1;
        path.relapses = (path.relapses + u8::from(cause == Cause::Heartbeat)).min(MAX_RELAPSES);
        let path = *path;
        for other in self.rails.as_mut()?.paths.iter_mut().flatten() {
            other.is_doubted |= other.port == path.port || other.way.remote == path.way.remote;
        }
        self.stats.path_losses += 1;
        (cx.out)(PeerAction::Report(
            Change::PathDown(path.way, cause),
            home,
            cx.now,
        ));
        for index in 0..self.size() {
            let member = &self.member_list.all()[index];
            let is_headed_there = member.home() == Some(home)
                && (self.attempt_of(member)).is_some_and(|(ends, _)| ends == path.way.ends());
            let is_stuck = is_on(member, &path) && !self.can_move(member);
            let member = &mut self.member_list.all_mut()[index];
            if is_headed_there {
                member.abandon(cx);
                member.stay(cx);
            } else if let (true, Some(asked)) = (is_stuck, path.asked) {
                member.doubt_since(cx, asked, Cause::Heartbeat);
            }
        }
        Some(())
    }

    /// The server has said by another path that it no longer has `ip`. Its streams end, and connects
    /// look there for the next holder.
    pub(super) fn lose_home(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) -> Option<()> {
        let node = self.rails.as_ref()?.home(ip)?.node;
        let lost = |member: &Member<R::Handle>| {
            member
                .linked()
                .is_some_and(|link| (link.path.ip, link.node) == (ip, node))
        };
        if self.members().any(lost) {
            self.moved_within_node = false;
            self.fail_lost_links(cx, ip, Cause::Neighbour, lost);
            self.report_address_loss(cx, ip, Cause::Neighbour);
            self.forget(cx, ip);
        }
        self.rails.as_mut().map(|rails| rails.forget(ip))
    }
}
