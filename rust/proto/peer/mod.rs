// SPDX-License-Identifier: GPL-2.0

//! What all the sockets to one server share: its addresses, its fate, and the
//! search for it after it is lost.
//!
//! Sockets join as members. The peer tells each when and where to make an
//! attempt, and when its link must fail. After any call, [`PeerMachine::poll`] must
//! run before the peer is left alone.

mod address_states;
mod addresses;
mod attempts;
mod calm;
mod drain;
mod failback;
mod history;
mod hops;
mod liveness;
mod member;
mod name;
mod neighbours;
mod questions;
mod rails;
mod status;
mod turns;
mod vigil;

pub use crate::share::Caller;
pub use addresses::{AddressError, Addresses};
pub use history::{PeerStats, OUTAGE_LIMITS_MS};
pub use member::{Handle, JoinRequest, Member, MemberId, MemberList, Path, PeerCommand, Way};
pub use name::Name;
pub use questions::{Finding, Question, Topic, UNUSED_PORT};
pub use rails::{Destination, PathFinding, PathProbe, PathStatus, Placement, Rails, WayChoice};
pub use status::AddressStatus;

use crate::awaited::Awaited;
use crate::backoff::{Backoff, Jitter};
use crate::cause::{Cause, Ending};
use crate::settings::{PeerSettings, Setting};
use crate::time::{earliest, Duration, Time};
use crate::transport::Mac;
use address_states::AddressStates;
use core::net::IpAddr;
use drain::Drain;
use failback::Failback;
use hops::{Hop, Hops};
use member::{MemberState, Round};
use questions::Suspicion;
use vigil::Vigil;

/// What is known of the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Health {
    /// No connect has had an answer yet, or none since its hardware address changed.
    Unknown,
    /// The last that was heard of it was good.
    Up,
    /// It is lost.
    Down {
        /// When that was noticed.
        since: Time,
        /// Every address has lately said no, so asking does no harm.
        refusing: bool,
    },
    /// An operator wants no links to it.
    Aborted,
}

/// A change of a peer's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    /// The server is lost.
    Down(Cause),
    /// The last link to a lost server is destroyed.
    TornDown,
    /// A connect or a probe succeeded, perhaps after an outage of this length.
    Up(Option<Duration>),
    /// See [`PeerMachine::abort`].
    Aborted,
    /// See [`PeerMachine::resume`].
    Resumed,
    /// New connects go to the first address again.
    Failback,
    /// New connects go to another address, with no outage. The last one failed a connect with this
    /// cause, or else was taken off the list.
    Switched(Option<Cause>),
    /// An address that had links is lost, and the peer's own state has not changed.
    AddressLost(Cause),
    /// The server has said that the address is about to move, so connects wait for its next holder.
    Draining,
    /// They no longer do.
    DrainEnded,
    /// One of several paths to the server has failed.
    PathDown(Way, Cause),
    /// It answers again.
    PathUp(Way),
}

/// An output of a peer.
#[derive(Debug, PartialEq, Eq)]
pub enum PeerAction<'a, H> {
    /// This member should call [`PeerMachine::take_command`].
    Wake(&'a H),
    /// Tell those who listen, with the address that is concerned and the time when it happened.
    Report(Change, IpAddr, Time),
    /// Stop trusting the neighbour entry for this address and interface.
    Forget(IpAddr, u32),
    /// The same for a gateway, unless other traffic has just shown that its entry is right.
    Doubt(IpAddr, u32),
    /// Use the neighbour entry for this address, and ask the link if it is not valid.
    Solicit(IpAddr, u32),
    /// Tell whoever has this address our own hardware address.
    AnnounceSelf(IpAddr, u32),
    /// Send a probe, for [`PeerMachine::handle_finding`].
    Ask(Question),
    /// Call [`PeerMachine::take_path_probe`] until it gives none.
    ProbePaths,
    /// Find out how long a kernel thread of normal priority waits for a processor, for
    /// [`PeerMachine::handle_starvation`].
    TimeScheduler,
    /// The same for one that has been preempted, for [`PeerMachine::handle_contention`].
    TimeBusyThread,
}

/// The time, and where actions go.
pub struct Context<'a, H> {
    /// The time.
    pub now: Time,
    /// Takes each action.
    pub out: &'a mut dyn FnMut(PeerAction<'_, H>),
}

type Cx<'a, R> = Context<'a, <R as MemberList>::Handle>;

/// Why a socket cannot join a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinError {
    /// The peer is aborted.
    Aborted,
    /// There is no memory for another member.
    NoMemory,
}

/// A peer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeerMachine<R: MemberList> {
    member_list: R,
    next_id: u64,
    settings: PeerSettings,
    addresses: Addresses,
    address_states: AddressStates,
    hops: Hops,
    rails: Option<R::Rails>,
    /// Where new connects start. Always one of `addresses`.
    current: IpAddr,
    /// What `current` was when the peer was last up. It stays while the server is sought.
    in_use: IpAddr,
    health: Health,
    suspicion: Option<Suspicion>,
    moved_within_node: bool,
    /// A question of [`Topic::Life`] is open.
    asking_life: bool,
    /// Since when attempts have gone unanswered on a device whose work can be preempted.
    unanswered_since: Option<Time>,
    awaited: Awaited,
    /// Paces the one probe that is allowed while the server is sought.
    backoff: Backoff,
    next_probe: Time,
    /// The port of the last probe, or of the last link.
    port: u16,
    /// The member that made the last probe.
    prober: MemberId,
    /// How many attempts may be in flight to each port, so that one which hangs cannot
    /// take the places of the others.
    most_attempts: usize,
    /// The oldest waiter for which the last poll had no room, or the next that has not had a turn.
    next_in_line: Option<MemberId>,
    solicited: Time,
    /// Before then, no refusal has the neighbour forgotten.
    next_forget: Time,
    /// Until then, an address that seems to have no device may be about to get its GID.
    gid_expected_until: Time,
    /// When this node was last found short of processor time.
    starved: Option<Time>,
    /// When a thread that had been preempted was last found so.
    contended: Option<Time>,
    /// When the heartbeats expected to run next.
    next_beat: Option<Time>,
    /// The index of the member whose heartbeats are all that the last poll has left to do.
    witness: Option<usize>,
    /// Until then silence only shows that this node was away.
    grace_until: Time,
    /// The lost address whose links are being destroyed.
    tearing_down: Option<IpAddr>,
    drain: Option<Drain>,
    failback: Failback,
    vigil: Vigil,
    jitter: Jitter,
    stats: PeerStats,
}

impl<R: MemberList> PeerMachine<R> {
    /// A peer with no members. `member_list` must be empty.
    pub fn new(member_list: R, addresses: Addresses, settings: PeerSettings, seed: u64) -> Self {
        let mut address_states = AddressStates::default();
        address_states.track(&addresses);
        Self {
            member_list,
            next_id: 0,
            settings,
            addresses,
            address_states,
            current: addresses.first(),
            in_use: addresses.first(),
            hops: Hops::default(),
            rails: None,
            health: Health::Unknown,
            suspicion: None,
            moved_within_node: false,
            asking_life: false,
            unanswered_since: None,
            awaited: Awaited::NONE,
            backoff: Backoff::default(),
            next_probe: Time::default(),
            port: 0,
            prober: MemberId(0),
            most_attempts: turns::MAX_ATTEMPTS,
            next_in_line: None,
            solicited: Time::default(),
            next_forget: Time::default(),
            gid_expected_until: Time::default(),
            starved: None,
            contended: None,
            next_beat: None,
            witness: None,
            grace_until: Time::default(),
            tearing_down: None,
            drain: None,
            failback: Failback::default(),
            vigil: Vigil::default(),
            jitter: Jitter(seed),
            stats: PeerStats::default(),
        }
    }

    /// Does what is due, and says when to call again.
    ///
    /// Callers may be deep in the stack. Its steps are not inlined, or their frames would add up.
    pub fn poll(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let doubts = [
            self.poll_suspicion(cx),
            self.poll_paths(cx),
            self.poll_doubts(cx),
        ];
        let heartbeats = [self.poll_heartbeats(cx), self.poll_alarms(cx)];
        let connects = [self.poll_drain(cx), self.poll_attempts(cx)];
        let neighbours = self.poll_neighbours(cx);
        let searches = [self.poll_failback(cx), self.poll_vigil(cx)];
        let trouble = earliest([earliest(doubts), earliest(connects), earliest(searches)]);
        self.witness = trouble.is_none().then(|| self.find_witness()).flatten();
        earliest([trouble, earliest(heartbeats), neighbours])
    }

    /// Admits a socket.
    pub fn join(
        &mut self,
        now: Time,
        handle: R::Handle,
        call: JoinRequest,
    ) -> Result<MemberId, JoinError> {
        if self.health == Health::Aborted {
            return Err(JoinError::Aborted);
        }
        self.awaited
            .expire(now, self.settings.duration(Setting::Connect));
        self.add_member(Member {
            id: MemberId(0),
            handle,
            call,
            state: MemberState::Waiting(now),
            command: None,
            awaits_listener: self.awaited.contains(call.port) || self.is_drained_for(call),
            round: Round::default(),
            reprieved: false,
            backoff: Backoff::default(),
        })
    }

    fn add_member(&mut self, member: Member<R::Handle>) -> Result<MemberId, JoinError> {
        self.next_id += 1;
        let id = MemberId(self.next_id);
        (self.member_list.push(Member { id, ..member }).then_some(id)).ok_or(JoinError::NoMemory)
    }

    /// The handle of any one member.
    pub fn any_member(&self) -> Option<&R::Handle> {
        Some(&self.member_list.all().last()?.handle)
    }

    /// Takes a member out as it is, for another peer to [`Self::adopt`].
    pub fn take_member(&mut self, id: MemberId) -> Option<Member<R::Handle>> {
        self.member_list.remove(self.index(id)?)
    }

    /// Admits a member of another peer, whose address is now this one's. Its link stays.
    pub fn adopt(
        &mut self,
        cx: &mut Cx<'_, R>,
        mut member: Member<R::Handle>,
    ) -> Result<MemberId, JoinError> {
        if let Some((path, mac)) = member
            .linked()
            .and_then(|link| Some((link.path, link.path.mac?)))
        {
            let (ip, neighbour) = (path.ip, path.next_hop());
            self.add_hop(Hop { ip, neighbour, mac });
        }
        member.new_round();
        if self.health == Health::Aborted && (member.connecting() || member.linked().is_some()) {
            member.state = MemberState::Leaving;
            member.command = Some(PeerCommand::Fail(Cause::Abort));
        }
        (cx.out)(PeerAction::Wake(&member.handle));
        self.add_member(member)
    }

    /// Lets a member go, once it has no link left or has ended well.
    pub fn leave(&mut self, cx: &mut Cx<'_, R>, id: MemberId) {
        let Some(index) = self.index(id) else { return };
        self.note_answers();
        if let Some(MemberState::Trying(trying)) =
            self.member_list.remove(index).map(|member| member.state)
        {
            self.given_up(cx, &trying);
        }
        self.report_teardown(cx);
    }

    /// A member's link, or its wait for one, has ended. `neighbour` is the hardware address that
    /// its server's address has now, if a valid neighbour entry gives one.
    ///
    /// It is to [`Self::leave`] once its link has been destroyed, unless it has left by then.
    pub fn handle_ending(
        &mut self,
        cx: &mut Cx<'_, R>,
        id: MemberId,
        ending: Ending,
        neighbour: Option<Mac>,
    ) {
        match ending {
            Ending::Retry(cause) => self.attempt_failed(cx, id, Some(cause)),
            Ending::Abandoned => self.attempt_failed(cx, id, None),
            Ending::GaveUp(_) => self.leave(cx, id),
            Ending::Suspended(cause) => _ = self.link_suspended(cx, id, cause, neighbour),
            Ending::Failed(cause) => self.link_failed(cx, id, cause, neighbour),
            Ending::Clean => {
                self.link_failed(cx, id, Cause::Reset, None);
                // The teardown of a lost server's links is told only once they are destroyed.
                if self
                    .member(id)
                    .is_some_and(|it| it.state != MemberState::Lost)
                {
                    self.leave(cx, id);
                }
            }
        }
    }

    /// Whether it has joined, and has not left.
    pub fn has_member(&self, id: MemberId) -> bool {
        self.index(id).is_some()
    }

    /// What a member that was woken must do.
    pub fn take_command(&mut self, id: MemberId) -> Option<PeerCommand> {
        self.member(id)?.command.take()
    }

    /// The list of members, for its owner to give it more room or less.
    pub fn member_list(&mut self) -> &mut R {
        &mut self.member_list
    }

    /// Changes the addresses and the settings. No link is dropped.
    pub fn configure(&mut self, cx: &mut Cx<'_, R>, addresses: Addresses, settings: PeerSettings) {
        self.address_states.track(&addresses);
        if addresses.position(self.current).is_none() {
            self.current = addresses.first();
            match self.health {
                Health::Up => self.switch(cx, self.current, None),
                Health::Down { .. } => {}
                Health::Unknown | Health::Aborted => self.in_use = self.current,
            }
        }
        (self.addresses, self.settings) = (addresses, settings);
        self.chart(cx.now);
        self.failback = Failback::default();
        self.reset_backoff(cx.now);
        for member in self.member_list.all_mut() {
            if (member.trying()).is_some_and(|trying| addresses.position(trying.ip).is_none()) {
                member.abandon(cx);
            }
            (cx.out)(PeerAction::Wake(&member.handle));
        }
    }

    /// Fails the links to the current address and goes on to the next.
    pub fn failover(&mut self, cx: &mut Cx<'_, R>) {
        let ip = self.current;
        self.end_drain(cx);
        self.lose(cx, ip, Cause::Failover, |member| {
            member.linked().is_some_and(|link| link.path.ip == ip)
        });
    }

    /// Fails every link and connect, and admits no socket until [`Self::resume`].
    pub fn abort(&mut self, cx: &mut Cx<'_, R>) {
        if self.health == Health::Aborted {
            return;
        }
        self.confirm_loss(cx);
        self.end_drain(cx);
        self.health = Health::Aborted;
        self.awaited = Awaited::NONE;
        (cx.out)(PeerAction::Report(Change::Aborted, self.current, cx.now));
        for member in self.member_list.all_mut() {
            member.state = match member.state {
                MemberState::Lost | MemberState::Leaving => continue,
                MemberState::Waiting(_) | MemberState::Trying(_) => MemberState::Leaving,
                MemberState::Linked(_) => {
                    self.tearing_down = Some(self.current);
                    MemberState::Lost
                }
            };
            member.send_command(cx, PeerCommand::Fail(Cause::Abort));
        }
    }

    /// Ends an abort.
    pub fn resume(&mut self, cx: &mut Cx<'_, R>) {
        if self.health == Health::Aborted {
            self.health = Health::Unknown;
            self.reset_backoff(cx.now);
            (cx.out)(PeerAction::Report(Change::Resumed, self.current, cx.now));
        }
    }

    /// The settings.
    pub fn settings(&self) -> &PeerSettings {
        &self.settings
    }

    /// The addresses.
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// The address that new connects try first.
    pub fn current(&self) -> IpAddr {
        self.current
    }

    /// What is known of the server.
    pub fn health(&self) -> Health {
        self.suspicion.map_or(self.health, |_| Health::Unknown)
    }

    /// The peer's history.
    pub fn stats(&self) -> PeerStats {
        self.stats
    }

    /// How many links are up.
    pub fn links(&self) -> usize {
        self.members().filter_map(Member::linked).count()
    }

    /// How many connects are under way.
    pub fn waiters(&self) -> usize {
        self.members().filter(|member| member.connecting()).count()
    }

    /// How many sockets depend on this peer.
    pub fn size(&self) -> usize {
        self.member_list.all().len()
    }

    /// Whether no socket depends on this peer.
    pub fn is_unused(&self) -> bool {
        self.member_list.all().is_empty()
    }

    fn members(&self) -> impl Iterator<Item = &Member<R::Handle>> {
        self.member_list.all().iter()
    }

    fn index(&self, id: MemberId) -> Option<usize> {
        // Ids only grow, and the list keeps its order.
        (self
            .member_list
            .all()
            .binary_search_by_key(&id.0, |member| member.id.0))
        .ok()
    }

    fn member(&mut self, id: MemberId) -> Option<&mut Member<R::Handle>> {
        let index = self.index(id)?;
        self.member_list.all_mut().get_mut(index)
    }

    fn report_teardown(&mut self, cx: &mut Cx<'_, R>) {
        if self.suspicion.is_none()
            && !self
                .members()
                .any(|member| member.state == MemberState::Lost)
        {
            if let Some(ip) = self.tearing_down.take() {
                (cx.out)(PeerAction::Report(Change::TornDown, ip, cx.now));
            }
        }
    }

    /// Marks the server lost, unless it already is.
    fn go_down(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, cause: Cause) {
        self.confirm_loss(cx);
        match self.health {
            Health::Aborted => {}
            Health::Down { since, .. } => self.seek(since),
            Health::Unknown | Health::Up => {
                self.report_loss(cx, ip, cause, cx.now);
                self.seek(cx.now);
            }
        }
    }

    /// Has one waiter at a time look for the server, which has been missing `since` then.
    fn seek(&mut self, since: Time) {
        self.health = Health::Down {
            since,
            refusing: false,
        };
        self.failback = Failback::default();
    }
}
