// SPDX-License-Identifier: GPL-2.0

//! Sockets and the peer that they share, joined as in `rust/rdmasock`.

use proto::cause::Cause;
use proto::link::{self, Ending, Event, Machine, News, State};
use proto::peer::{
    Action, Addresses, Context, Handle, Mac, Member, MemberId, Order, Path, Peer, Roster,
};
use proto::time::Time;
use proto::tuning::{Setting, Tuning};
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr};

pub const SOCKETS: usize = 2;
pub const VIP: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 1));
pub const FALLBACK: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 51, 100, 2));
pub const INTERFACE: u32 = 1;
const PORT: u16 = 1;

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
pub struct Seats {
    members: Vec<Member<Index>>,
}

impl Roster for Seats {
    type Handle = Index;

    fn push(&mut self, member: Member<Index>) -> bool {
        self.members.push(member);
        true
    }

    fn remove(&mut self, index: usize) {
        self.members.remove(index);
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
    pub pinged: bool,
    /// The connection manager has seen the neighbour change.
    pub unreachable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Socket {
    pub machine: Machine,
    pub seat: Option<MemberId>,
    /// The seat that goes with the link that is being destroyed.
    pub last_seat: Option<MemberId>,
    pub link: Option<Link>,
    pub summoned: bool,
    pub heard: Time,
    pub failure: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Client {
    pub now: Time,
    pub peer: Peer<Seats>,
    /// When the peer asked to run again.
    pub wake: Option<Time>,
    pub sockets: [Socket; SOCKETS],
}

impl Client {
    pub fn new(addresses: Addresses, tuning: Tuning) -> Self {
        Self {
            now: Time(0),
            peer: Peer::new(Seats::default(), addresses, tuning, 1),
            wake: None,
            sockets: Default::default(),
        }
    }

    pub fn drive<R>(
        &mut self,
        f: impl FnOnce(&mut Peer<Seats>, &mut Context<'_, Index>) -> R,
    ) -> R {
        HEARD.set(self.sockets.each_ref().map(|socket| socket.heard));
        let out = &mut |action: Action<'_, Index>| {
            if let Action::Wake(Index(index)) = action {
                self.sockets[*index].summoned = true;
            }
        };
        let cx = &mut Context { now: self.now, out };
        let result = f(&mut self.peer, cx);
        self.wake = self.peer.poll(cx);
        result
    }

    fn leave(&mut self, seat: Option<MemberId>) {
        if let Some(id) = seat {
            self.drive(|peer, cx| peer.leave(cx, id));
        }
    }

    /// `neighbour` is the server that a valid neighbour entry names, if one is looked at.
    pub fn handle(&mut self, index: usize, event: Event, neighbour: Option<u8>) {
        let socket = &mut self.sockets[index];
        let established = socket.machine.state() == State::Established;
        let ending = match socket.machine.handle(self.now, event) {
            Some(link::Action::TearDown(ending)) => ending,
            Some(link::Action::GiveUp(cause)) => Ending::Failed(cause),
            _ => return,
        };
        socket.link = None;
        let id = socket.seat.unwrap();
        match ending {
            Ending::Retry(cause) => self.drive(|peer, cx| peer.attempt_failed(cx, id, Some(cause))),
            Ending::Abandoned => self.drive(|peer, cx| peer.attempt_failed(cx, id, None)),
            Ending::Clean => socket.last_seat = socket.seat.take(),
            Ending::Failed(cause) => {
                socket.failure = Some(cause);
                let seat = socket.seat.take();
                if established {
                    socket.last_seat = seat;
                    self.drive(|peer, cx| peer.link_failed(cx, id, cause, neighbour.map(mac)));
                } else {
                    self.leave(seat);
                }
            }
        }
    }

    pub fn learn(&mut self, index: usize, news: News, neighbour: Option<u8>) {
        let epoch = self.sockets[index].machine.epoch();
        self.handle(index, Event::Link(epoch, news), neighbour);
    }

    pub fn connect(&mut self, index: usize) {
        let Ok(id) = self.drive(|peer, cx| peer.join(cx.now, Index(index), PORT)) else {
            return;
        };
        (self.sockets[index].seat, self.sockets[index].failure) = (Some(id), None);
        let deadline = self.now + self.peer.tuning().span(Setting::Connect);
        self.handle(index, Event::Connect(deadline), None);
    }

    /// The task's work, once it has taken the connection manager's events.
    pub fn obey(&mut self, index: usize) {
        let socket = &mut self.sockets[index];
        let can_attempt = matches!(socket.machine.state(), State::Backoff(_));
        let seat = socket.seat.filter(|_| socket.summoned);
        socket.summoned = false;
        match seat.and_then(|id| self.peer.take_order(id, can_attempt)) {
            Some(Order::Attempt(ip)) => {
                socket.link = Some(Link {
                    ip,
                    server: None,
                    pinged: false,
                    unreachable: false,
                });
                self.handle(index, Event::Go(self.peer.tuning().attempt_timeout()), None);
            }
            Some(Order::Abandon) => self.handle(index, Event::Abandon, None),
            Some(Order::Fail(cause)) => self.handle(index, Event::Kill(cause), None),
            Some(Order::Ping) => socket.link.iter_mut().for_each(|link| link.pinged = true),
            None => {}
        }
        self.handle(index, Event::Tick, None);
    }

    pub fn resolved(&mut self, index: usize, server: u8) {
        let socket = &mut self.sockets[index];
        let (link, id) = (socket.link.as_mut().unwrap(), socket.seat.unwrap());
        link.server = Some(server);
        let path = Path {
            ip: link.ip,
            interface: INTERFACE,
            mac: Some(mac(server)),
            watched: true,
        };
        self.learn(index, News::AddrResolved, None);
        self.drive(|peer, cx| peer.resolved(cx, id, path));
        self.learn(index, News::RouteResolved, None);
    }

    pub fn established(&mut self, index: usize, server: u8) {
        let id = self.sockets[index].seat.unwrap();
        if self.drive(|peer, cx| peer.linked(cx, id, Some(server.into()))) {
            self.sockets[index].heard = self.now;
            self.learn(index, News::Established, None);
        } else {
            self.handle(index, Event::Abandon, None);
        }
    }

    /// The reaper's work.
    pub fn destroy(&mut self, index: usize) {
        let seat = self.sockets[index].last_seat.take();
        self.leave(seat);
        self.learn(index, News::TornDown, None);
        self.sockets[index].summoned = true;
    }
}
