// SPDX-License-Identifier: GPL-2.0

//! A socket as its peer sees it.

use crate::backoff::Backoff;
use crate::cause::Cause;
use crate::time::Time;
use core::net::IpAddr;

/// A hardware address, padded with zeros.
pub type Mac = [u8; 32];

/// Names a member. A socket gets a new one for each connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemberId(pub u64);

/// The peer's view of the socket behind a member.
pub trait Handle {
    /// When the link last gave a sign of life.
    fn heard(&self) -> Time;
}

/// Where a peer keeps its members, since this crate does not allocate.
pub trait MemberList {
    /// See [`Handle`].
    type Handle: Handle;

    /// The members, oldest first.
    fn all(&self) -> &[Member<Self::Handle>];

    /// The same, to change.
    fn all_mut(&mut self) -> &mut [Member<Self::Handle>];

    /// Appends a member. Returns false if there is no memory for it.
    fn push(&mut self, member: Member<Self::Handle>) -> bool;

    /// Removes the member at `index`, keeping the order of the others.
    fn remove(&mut self, index: usize);
}

/// How an address was reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    /// The address.
    pub ip: IpAddr,
    /// The index of the local interface.
    pub interface: u32,
    /// The server's hardware address, if it is a neighbour.
    pub mac: Option<Mac>,
    /// The connection manager raises an event if that hardware address changes.
    pub watched: bool,
}

impl Path {
    /// What the links to one server have in common.
    pub(super) fn server(&self) -> Server {
        (self.ip, self.interface)
    }

    /// Whether the server's address now has another hardware address, `mac`.
    pub(super) fn moved(&self, mac: &Mac) -> bool {
        self.mac.is_some_and(|ours| ours != *mac)
    }
}

pub(super) type Server = (IpAddr, u32);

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Linked {
    pub(super) path: Path,
    pub(super) node: Option<u64>,
    pub(super) since: Time,
    /// When it was asked for a heartbeat that no link has answered.
    pub(super) pinged: Option<Time>,
    /// Since when it must show by itself that its server is still there.
    pub(super) doubted: Option<Time>,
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

/// One connect, and then the link that it made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member<H> {
    pub(super) id: MemberId,
    pub(super) handle: H,
    pub(super) port: u16,
    /// The one address that it may use, if no fallback will do.
    pub(super) only: Option<IpAddr>,
    pub(super) state: MemberState,
    pub(super) command: Option<PeerCommand>,
    /// Its port is awaited, so it waits refusals out.
    pub(super) awaits_listener: bool,
    /// The addresses that it has tried in this round, and those that refused.
    pub(super) tried: u8,
    pub(super) refused: u8,
    /// One of its requests has been rejected with no reason.
    pub(super) declined: bool,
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

    pub(super) fn connecting(&self) -> bool {
        matches!(self.state, MemberState::Waiting(_) | MemberState::Trying(_))
    }

    pub(super) fn new_round(&mut self) {
        (self.tried, self.refused) = (0, 0);
    }

    pub(super) fn send_command(&mut self, cx: &mut super::Context<'_, H>, command: PeerCommand) {
        self.command = Some(command);
        (cx.out)(super::PeerAction::Wake(&self.handle));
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
