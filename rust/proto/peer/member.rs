// SPDX-License-Identifier: GPL-2.0

//! A socket as its peer sees it.

use super::rails::Rails;
use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::share::Caller;
use crate::time::Time;
use crate::transport::{Mac, Transport};
use core::net::IpAddr;
use core::ops::DerefMut;

/// What a socket joins a peer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JoinRequest {
    /// Whose socket it is.
    pub caller: Caller,
    /// The port that it connects to.
    pub port: u16,
    /// The one address that it may use, if no fallback will do.
    pub only: Option<IpAddr>,
}

impl JoinRequest {
    /// A carried connection's link is for a server that has the connection already, so only other
    /// connects wait for the next holder of a drained address.
    pub(super) fn waits_for_moves(&self) -> bool {
        self.only.is_none()
    }
}

/// Names a member. A socket gets a new one for each connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemberId(pub u64);

/// The peer's view of the socket behind a member.
pub trait Handle {
    /// When the link last gave a sign of life.
    fn heard(&self) -> Time;

    /// How many bytes the stream has moved, both ways together.
    fn bytes_moved(&self) -> u64 {
        0
    }
}

/// Where a peer keeps its members, since this crate does not allocate.
pub trait MemberList {
    /// See [`Handle`].
    type Handle: Handle;

    /// A box for the peer's paths.
    type Rails: DerefMut<Target = Rails>;

    /// The members, oldest first.
    fn all(&self) -> &[Member<Self::Handle>];

    /// The same, to change.
    fn all_mut(&mut self) -> &mut [Member<Self::Handle>];

    /// Appends a member. Returns false if there is no memory for it.
    fn push(&mut self, member: Member<Self::Handle>) -> bool;

    /// Removes the member at `index`, keeping the order of the others.
    fn remove(&mut self, index: usize) -> Option<Member<Self::Handle>>;
}

/// How an address was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    /// The address.
    pub ip: IpAddr,
    /// The index of the local interface.
    pub interface: u32,
    /// That of the local port.
    pub transport: Transport,
    /// The local device is software, whose work can be preempted.
    pub preemptible: bool,
    /// The router that it is behind, if any.
    pub gateway: Option<IpAddr>,
    /// The hardware address of that router, or else of the server. A local server has none.
    pub mac: Option<Mac>,
}

impl Path {
    /// What the links to one server have in common.
    pub(super) fn server(&self) -> Server {
        (self.ip, self.interface)
    }

    /// Whether the server's address now has another hardware address, `mac`.
    pub(super) fn moved(&self, mac: &Mac) -> bool {
        self.gateway.is_none() && self.differs(mac)
    }

    /// The address and the interface of the neighbour that its packets are sent to.
    pub(super) fn next_hop(&self) -> (IpAddr, u32) {
        (self.gateway.unwrap_or(self.ip), self.interface)
    }

    /// Whether `mac` is not the one that its packets are sent to.
    pub(super) fn differs(&self, mac: &Mac) -> bool {
        (self.mac).is_some_and(|ours| !self.transport.same_port(&ours, mac))
    }
}

/// A remote address, and the index of the local interface that leads there.
pub(super) type Server = (IpAddr, u32);

/// The two ends of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    /// The index of the local interface.
    pub interface: u32,
    /// Its address.
    pub local: IpAddr,
    /// That of the server's port.
    pub remote: IpAddr,
}

impl Way {
    pub(super) fn ends(&self) -> Server {
        (self.remote, self.interface)
    }
}

/// What a peer tells a member to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PeerCommand {
    /// Try this address.
    Attempt(IpAddr),
    /// Drop the attempt in flight, and report it as abandoned.
    Abandon,
    /// Send a heartbeat.
    Ping,
    /// Fail the link or the connect.
    Fail(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Trying {
    pub(super) ip: IpAddr,
    pub(super) since: Time,
    pub(super) path: Option<Path>,
    /// It has been called off, so its failure says nothing of the server.
    pub(super) stale: bool,
    /// The peer was free to choose its path, and may have chosen another than the route.
    pub(super) is_placed: bool,
    pub(super) way: Option<Way>,
}

/// What a peer knows of a stream that can change its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mobility {
    pub(super) numa_node: i32,
    /// Why it has no link, if it has none.
    pub(super) adrift: Option<Cause>,
    /// Where it is getting a new one, and since when.
    pub(super) destination: Option<(Way, Time)>,
    /// It set out for there because it had to.
    pub(super) is_forced: bool,
    /// Where it last failed.
    pub(super) failed: Option<Server>,
    /// When it may next move: if it must, and if that would only even the load.
    pub(super) retry_at: Time,
    pub(super) rests_until: Time,
    /// Its [`Handle::bytes_moved`] at the last look, and whether that had grown much.
    pub(super) sampled: u64,
    pub(super) is_busy: bool,
}

impl Mobility {
    pub(super) fn new(numa_node: i32, rests_until: Time) -> Self {
        Self {
            numa_node,
            adrift: None,
            destination: None,
            is_forced: false,
            failed: None,
            retry_at: Time::default(),
            rests_until,
            sampled: 0,
            is_busy: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Linked {
    /// How its home is reached, and the ends of the link itself. They differ once it has moved.
    pub(super) path: Path,
    pub(super) ends: Server,
    pub(super) mobility: Option<Mobility>,
    pub(super) node: Option<u64>,
    pub(super) since: Time,
    /// When it was asked for a heartbeat that no link has answered.
    pub(super) pinged: Option<Time>,
    /// Since when it must show by itself that it reaches its server, and what it means if it cannot.
    pub(super) doubted: Option<(Time, Cause)>,
    /// Its server has last said on it that the address is about to move.
    pub(super) draining: bool,
    /// See [`super::PeerMachine::alarm`].
    pub(super) alarm: Option<Time>,
}

impl Linked {
    /// The ends of its link, unless it waits for another.
    pub(super) fn on(&self) -> Option<Server> {
        (self
            .mobility
            .is_none_or(|mobility| mobility.adrift.is_none()))
        .then_some(self.ends)
    }

    /// Whether it means that the home has moved, that the link's other end now has `mac`.
    pub(super) fn has_moved(&self, mac: &Mac) -> bool {
        self.ends == self.path.server() && self.path.moved(mac)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum MemberState {
    /// Waiting for an attempt, which is not to start before this time.
    Waiting(Time),
    Trying(Trying),
    Linked(Linked),
    /// Its server is lost, and its link is not yet destroyed.
    Lost,
    /// It has failed for a reason of its own.
    Leaving,
}

/// What a member has found in its present try at each address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Round {
    /// The addresses that it has tried, and those at which the result was no.
    pub(super) tried: u8,
    pub(super) refused: u8,
    /// One of the results was a server's, and not this node's.
    pub(super) asked: bool,
    /// The address that was current when it failed, and why it did.
    pub(super) passed_over: Option<(IpAddr, Cause)>,
}

/// One connect, and then the link that it made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member<H> {
    pub(super) id: MemberId,
    pub(super) handle: H,
    pub(super) call: JoinRequest,
    pub(super) state: MemberState,
    pub(super) command: Option<PeerCommand>,
    /// Its port is awaited, so it waits refusals out.
    pub(super) awaits_listener: bool,
    pub(super) round: Round,
    /// It has had a refusal whose reason may have passed, and was let try again.
    pub(super) reprieved: bool,
    pub(super) backoff: Backoff,
}

impl<H> Member<H> {
    pub(super) fn linked(&self) -> Option<&Linked> {
        match &self.state {
            MemberState::Linked(linked) => Some(linked),
            _ => None,
        }
    }

    pub(super) fn linked_to(&self, server: Server) -> Option<&Linked> {
        self.linked().filter(|link| link.path.server() == server)
    }

    pub(super) fn trying(&self) -> Option<&Trying> {
        match &self.state {
            MemberState::Trying(trying) => Some(trying),
            _ => None,
        }
    }

    /// The address at which it has a stream, or is trying for one.
    pub(super) fn home(&self) -> Option<IpAddr> {
        (self.linked().map(|link| link.path.ip)).or(self.trying().map(|trying| trying.ip))
    }

    pub(super) fn mobility_mut(&mut self) -> Option<&mut Mobility> {
        match &mut self.state {
            MemberState::Linked(linked) => linked.mobility.as_mut(),
            _ => None,
        }
    }

    /// Calls off its stream's move, if there is one.
    pub(super) fn stay(&mut self, cx: &mut super::Context<'_, H>) {
        if self
            .mobility_mut()
            .and_then(|mobility| mobility.destination.take())
            .is_some()
        {
            (cx.out)(super::PeerAction::Wake(&self.handle));
        }
    }

    pub(super) fn connecting(&self) -> bool {
        matches!(self.state, MemberState::Waiting(_) | MemberState::Trying(_))
    }

    pub(super) fn new_round(&mut self) {
        self.round = Round::default();
    }

    pub(super) fn send_command(&mut self, cx: &mut super::Context<'_, H>, command: PeerCommand) {
        self.command = Some(command);
        (cx.out)(super::PeerAction::Wake(&self.handle));
    }

    /// Has its link fail for `cause`, unless a heartbeat of its own is answered.
    pub(super) fn doubt(&mut self, cx: &mut super::Context<'_, H>, cause: Cause) {
        self.doubt_since(cx, cx.now, cause);
    }

    /// The same, with a deadline that counts from `since`.
    pub(super) fn doubt_since(
        &mut self,
        cx: &mut super::Context<'_, H>,
        since: Time,
        cause: Cause,
    ) {
        if let MemberState::Linked(link) = &mut self.state {
            link.doubted.get_or_insert((since, cause));
            link.pinged = None;
            self.send_command(cx, PeerCommand::Ping);
        }
    }

    /// Calls off the attempt in flight, if there is one.
    pub(super) fn abandon(&mut self, cx: &mut super::Context<'_, H>) {
        let MemberState::Trying(trying) = &mut self.state else {
            return;
        };
        if self
            .command
            .is_some_and(|command| command != PeerCommand::Abandon)
        {
            // It has not started yet.
            self.command = None;
            self.state = MemberState::Waiting(cx.now);
        } else {
            trying.stale = true;
            self.send_command(cx, PeerCommand::Abandon);
        }
    }
}
