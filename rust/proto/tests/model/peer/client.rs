// SPDX-License-Identifier: GPL-2.0

//! Two connections and the peer that they share.

use proto::cause::{Cause, Ending};
use proto::connection::{Action, Connection, LinkEvent, LinkProtocol, Phase, StreamOptions};
use proto::dialect::Side;
use proto::peer::{
    Addresses, Caller, Context, Handle, JoinRequest, Member, MemberId, MemberList, Path,
    PeerAction, PeerMachine,
};
use proto::settings::PeerSettings;
use proto::time::Time;
use proto::transport::{Mac, Transport};
use proto::wire::{Offer, Proposal, Terms, MIN_ORDER};
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr};

pub const SOCKETS: usize = 2;
pub const VIP: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));
pub const FALLBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 2));
pub const INTERFACE: u32 = 1;
const CALL: JoinRequest = JoinRequest {
    caller: Caller::Kernel,
    port: 1,
    only: None,
};
const OPTIONS: StreamOptions = StreamOptions {
    send_buffer: 1,
    receive_buffer: None,
    low_water: 1,
    keepalive: None,
    user_timeout: None,
};

thread_local! {
    /// What the sockets share with their peer. States are cloned, so a handle
    /// cannot point into one; this is filled in for each call instead.
    static HEARD: Cell<[Time; SOCKETS]> = const { Cell::new([Time(0); SOCKETS]) };
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Index(usize);

impl Handle for Index {
    fn heard(&self) -> Time {
        HEARD.get()[self.0]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Members {
    members: Vec<Member<Index>>,
}

impl MemberList for Members {
    type Handle = Index;

    fn push(&mut self, member: Member<Index>) -> bool {
        self.members.push(member);
        true
    }

    fn remove(&mut self, index: usize) -> Option<Member<Index>> {
        Some(self.members.remove(index))
    }

    fn all(&self) -> &[Member<Index>] {
        &self.members
    }

    fn all_mut(&mut self) -> &mut [Member<Index>] {
        &mut self.members
    }
}

/// A server's number is its hardware address and its node.
pub fn mac(server: u8) -> Mac {
    [server; 32]
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Link {
    pub ip: IpAddr,
    /// Whoever had the address when it was resolved.
    pub server: Option<u8>,
    /// How many heartbeats wait for their answers.
    pub pings: u8,
    /// The connection manager has seen the neighbour change.
    pub unreachable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Socket {
    pub connection: Option<Connection>,
    pub membership: Option<MemberId>,
    /// The memberships that end when their failed links have been destroyed.
    pub retired: Vec<MemberId>,
    pub link: Option<Link>,
    pub notified: bool,
    pub heard: Time,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Client {
    pub now: Time,
    pub peer: PeerMachine<Members>,
    /// When the peer asked to run again.
    pub wake: Option<Time>,
    pub sockets: [Socket; SOCKETS],
}

impl Client {
    pub fn new(addresses: Addresses, settings: PeerSettings) -> Self {
        Self {
            now: Time(0),
            peer: PeerMachine::new(Members::default(), addresses, settings, 1),
            wake: None,
            sockets: Default::default(),
        }
    }

    pub fn drive<R>(
        &mut self,
        f: impl FnOnce(&mut PeerMachine<Members>, &mut Context<'_, Index>) -> R,
    ) -> R {
        HEARD.set(self.sockets.each_ref().map(|socket| socket.heard));
        let out = &mut |action: PeerAction<'_, Index>| {
            if let PeerAction::Wake(Index(index)) = action {
                self.sockets[*index].notified = true;
            }
        };
        let cx = &mut Context { now: self.now, out };
        let result = f(&mut self.peer, cx);
        self.wake = self.peer.poll(cx);
        result
    }

    /// Calls `f` with a socket's connection, and carries out what follows from it. `neighbour`
    /// is the server that a valid neighbour entry names, if one is looked at.
    pub fn handle<R>(
        &mut self,
        index: usize,
        neighbour: Option<u8>,
        f: impl FnOnce(&mut Connection, Time) -> R,
    ) -> R {
        let socket = &mut self.sockets[index];
        let connection = socket.connection.as_mut().unwrap();
        let result = f(connection, self.now);
        while connection.poll_transmit(0, MIN_ORDER..=MIN_ORDER).is_some() {
            socket.link.as_mut().unwrap().pings += 1;
        }
        socket.heard = connection.heard().unwrap_or(socket.heard);
        if let Some(ending) = connection.poll_ending() {
            let id = socket.membership.unwrap();
            socket.link = None;
            match ending {
                Ending::Retry(_) | Ending::Abandoned => {}
                Ending::GaveUp(_) => socket.membership = None,
                Ending::Failed(_) | Ending::Clean => {
                    socket.retired.extend(socket.membership.take())
                }
            }
            self.drive(|peer, cx| peer.handle_ending(cx, id, ending, neighbour.map(mac)));
        }
        result
    }

    pub fn fault(&mut self, index: usize, cause: Cause, neighbour: Option<u8>) {
        self.handle(index, neighbour, |connection, _| {
            connection.handle_fault(cause)
        });
    }

    pub fn connect(&mut self, index: usize) {
        let Ok(id) = self.drive(|peer, cx| peer.join(cx.now, Index(index), CALL)) else {
            return;
        };
        let connection = Connection::connect(self.now, OPTIONS, self.peer.settings());
        let socket = &mut self.sockets[index];
        (socket.membership, socket.connection) = (Some(id), Some(connection));
    }

    /// What the work item does, once it has taken the connection manager's events.
    pub fn handle_command(&mut self, index: usize) {
        let (socket, settings) = (&mut self.sockets[index], *self.peer.settings());
        let notified = std::mem::take(&mut socket.notified);
        let membership = socket.membership.filter(|_| notified);
        let command = membership.and_then(|id| self.peer.take_command(id));
        let action = self.handle(index, None, |connection, now| {
            connection.handle_command(now, &settings, command)
        });
        if let Some(Action::ResolveAddr(ip)) = action {
            self.sockets[index].link = Some(Link {
                ip,
                server: None,
                pings: 0,
                unreachable: false,
            });
        }
        self.handle(index, None, Connection::handle_timeout);
    }

    pub fn resolved(&mut self, index: usize, server: u8) {
        let socket = &mut self.sockets[index];
        let (link, id) = (socket.link.as_mut().unwrap(), socket.membership.unwrap());
        link.server = Some(server);
        let path = Path {
            ip: link.ip,
            interface: INTERFACE,
            mac: Some(mac(server)),
            transport: Transport::Roce,
            gateway: None,
        };
        self.handle(index, None, |connection, now| {
            connection.handle_link_event(now, LinkEvent::AddrResolved);
            connection.handle_link_event(now, LinkEvent::RouteResolved)
        });
        self.drive(|peer, cx| peer.resolved(cx, id, path));
    }

    /// The link speaks the BeeGFS dialect, whose heartbeats change no counter. That keeps the
    /// states few.
    pub fn established(&mut self, index: usize, server: u8) {
        let id = self.sockets[index].membership.unwrap();
        let wanted = self.drive(|peer, cx| peer.linked(cx, id, Some(server.into())));
        let terms = (&Proposal::default(), &Terms::Beegfs(Offer::default()));
        let link = LinkProtocol::new(self.now, Side::Connector, terms, 0, false).unwrap();
        self.handle(index, None, |connection, _| {
            connection.handle_reply(link, wanted)
        });
    }

    pub fn answered(&mut self, index: usize) {
        for _ in 0..std::mem::take(&mut self.sockets[index].link.as_mut().unwrap().pings) {
            self.handle(index, None, |connection, now| {
                connection.handle_completion(now, 0)
            });
        }
    }

    /// What the destroy work does.
    pub fn destroy(&mut self, index: usize) {
        let id = self.sockets[index].retired.remove(0);
        self.drive(|peer, cx| peer.leave(cx, id));
    }
}

impl Socket {
    fn phase(&self) -> Option<Phase> {
        self.connection.as_ref().map(Connection::phase)
    }

    pub fn failure(&self) -> Option<Cause> {
        self.phase()?.failure()
    }

    pub fn is_linked(&self) -> bool {
        self.phase() == Some(Phase::Open)
    }

    pub fn is_trying(&self) -> bool {
        self.link.is_some() && !self.is_linked()
    }

    pub fn is_connecting(&self) -> bool {
        self.phase() == Some(Phase::Connecting)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.connection.as_ref()?.poll_timeout()
    }
}
