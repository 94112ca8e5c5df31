// SPDX-License-Identifier: GPL-2.0

//! Two connections and the peer that they share.

use super::monitor::Monitor;
use proto::cause::{cm, Cause, Ending};
use proto::connection::{Action, Connection, LinkEvent, LinkProtocol, Phase, StreamOptions};
use proto::peer::{
    Addresses, Caller, Context, Handle, JoinRequest, Member, MemberId, MemberList, Path,
    PeerAction, PeerCommand, PeerMachine, Rails,
};
use proto::settings::PeerSettings;
use proto::time::Time;
use proto::transport::{Mac, Transport};
use proto::wire::{Offer, Proposal, Side, Terms, MIN_ORDER};
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr};

pub const SOCKETS: usize = 2;
pub const VIP: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));
pub const FALLBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 2));
pub const INTERFACE: u32 = 1;
pub const UNREACHABLE: Cause = Cause::Cm {
    event: cm::UNREACHABLE,
    status: -110,
};
/// A link that fails for one of these has lost its address, and has not failed alone.
const LOSS_CAUSES: [Cause; 4] = [
    Cause::Heartbeat,
    Cause::Replaced,
    Cause::Failover,
    UNREACHABLE,
];
const CALL: JoinRequest = JoinRequest {
    caller: Caller::Kernel,
    port: 1,
    only: None,
};
const OPTIONS: StreamOptions = StreamOptions {
    send_buffer: 1,
    ..crate::OPTIONS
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
    type Rails = Box<Rails>;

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
    /// What had been reported of its address when it was established.
    pub earlier_losses: LossReports,
}

/// How often an address has been lost, by the events and by its counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct LossReports {
    announced: usize,
    counted: u64,
}

/// A link has lost its address.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Loss {
    ip: IpAddr,
    pub since: Time,
    earlier: LossReports,
}

/// Where a connect's first attempt goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum FirstAttempt {
    Awaited,
    /// The socket was woken while this address was the current one.
    DueAt(IpAddr),
    /// It went there, or there is no connect.
    #[default]
    Settled,
    Elsewhere,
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
    pub first_attempt: FirstAttempt,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Client {
    pub now: Time,
    pub peer: PeerMachine<Members>,
    /// When the peer asked to run again.
    pub wake: Option<Time>,
    pub sockets: [Socket; SOCKETS],
    pub monitor: Monitor,
    /// The losses that still lack their event or their count.
    pub unreported: Vec<Loss>,
}

impl Client {
    pub fn new(addresses: Addresses, settings: PeerSettings) -> Self {
        Self {
            now: Time(0),
            peer: PeerMachine::new(Members::default(), addresses, settings, 1),
            wake: None,
            sockets: Default::default(),
            monitor: Monitor::new(addresses.first()),
            unreported: Vec::new(),
        }
    }

    pub fn drive<R>(
        &mut self,
        f: impl FnOnce(&mut PeerMachine<Members>, &mut Context<'_, Index>) -> R,
    ) -> R {
        HEARD.set(self.sockets.each_ref().map(|socket| socket.heard));
        let mut woken = [false; SOCKETS];
        let out = &mut |action: PeerAction<'_, Index>| match action {
            PeerAction::Wake(Index(index)) => woken[*index] = true,
            PeerAction::Report(change, ip, _) => self.monitor.handle_event(change, ip),
            _ => {}
        };
        let cx = &mut Context { now: self.now, out };
        let result = f(&mut self.peer, cx);
        self.wake = self.peer.poll(cx);
        for (socket, woken) in self.sockets.iter_mut().zip(woken) {
            socket.notified |= woken;
            if let (true, FirstAttempt::Awaited | FirstAttempt::DueAt(_)) =
                (woken, socket.first_attempt)
            {
                socket.first_attempt = FirstAttempt::DueAt(self.peer.current());
            }
        }
        let mut unreported = std::mem::take(&mut self.unreported);
        unreported.retain(|loss| !self.has_announced(loss) || !self.has_counted(loss));
        self.unreported = unreported;
        result
    }

    /// If the peer had already given the link up, as in an abort, its cause is the one that counts.
    fn note_failure(&mut self, index: usize, link: Link, cause: Cause) {
        if LOSS_CAUSES.contains(&self.ordered_failure(index).unwrap_or(cause)) {
            self.unreported.push(Loss {
                ip: link.ip,
                since: self.now,
                earlier: link.earlier_losses,
            });
        }
    }

    fn loss_reports(&self, ip: IpAddr) -> LossReports {
        let status = self.peer.address_statuses().find(|status| status.ip == ip);
        LossReports {
            announced: self.monitor.losses_of(ip),
            counted: status.unwrap().losses,
        }
    }

    pub fn has_announced(&self, loss: &Loss) -> bool {
        self.loss_reports(loss.ip).announced > loss.earlier.announced
    }

    pub fn has_counted(&self, loss: &Loss) -> bool {
        self.loss_reports(loss.ip).counted > loss.earlier.counted
    }

    /// Why the socket will fail when it next runs, if it has been woken for that.
    pub fn ordered_failure(&self, index: usize) -> Option<Cause> {
        let socket = &self.sockets[index];
        let id = socket.membership.filter(|_| socket.notified)?;
        match self.peer.clone().take_command(id)? {
            PeerCommand::Fail(cause) => Some(cause),
            _ => None,
        }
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
            let link = socket.link.take();
            if let (Ending::Failed(cause), Some(link)) = (ending, link) {
                self.note_failure(index, link, cause);
            }
            let socket = &mut self.sockets[index];
            match ending {
                Ending::Retry(_) | Ending::Abandoned => {}
                Ending::Suspended(_) => panic!("no stream here is resumable"),
                Ending::GaveUp(_) => {
                    (socket.membership, socket.first_attempt) = (None, FirstAttempt::Settled)
                }
                Ending::Failed(_) | Ending::Clean => {
                    socket.retired.extend(socket.membership.take())
                }
            }
            self.drive(|peer, cx| peer.handle_ending(cx, id, ending, neighbour.map(mac)));
        }
        result
    }

    pub fn fault(&mut self, index: usize, cause: Cause, neighbour: Option<u8>) {
        self.handle(index, neighbour, |connection, now| {
            connection.handle_fault(now, cause)
        });
    }

    pub fn connect(&mut self, index: usize) {
        self.sockets[index].first_attempt = FirstAttempt::Awaited;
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
            let socket = &mut self.sockets[index];
            socket.first_attempt = match socket.first_attempt {
                FirstAttempt::DueAt(current) if current == ip => FirstAttempt::Settled,
                FirstAttempt::Settled => FirstAttempt::Settled,
                _ => FirstAttempt::Elsewhere,
            };
            socket.link = Some(Link {
                ip,
                server: None,
                pings: 0,
                unreachable: false,
                earlier_losses: LossReports::default(),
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
            preemptible: false,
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
        let earlier_losses = self.loss_reports(self.sockets[index].link.unwrap().ip);
        self.sockets[index].link.as_mut().unwrap().earlier_losses = earlier_losses;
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
