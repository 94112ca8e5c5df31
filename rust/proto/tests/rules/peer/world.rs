// SPDX-License-Identifier: GPL-2.0

//! A peer, its sockets and its servers, in simulated time.

use proto::cause::{cm, Cause};
use proto::peer::*;
use proto::settings::{PeerSettings, Setting};
use proto::time::{Duration, Time};
use proto::transport::Transport;
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

pub const PORT: u16 = 7000;
pub const UNREACHABLE: Cause = Cause::Cm {
    event: cm::UNREACHABLE,
    status: -110,
};
pub const GATEWAY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 254));
const TICK: Duration = Duration::from_millis(5);

pub fn address(index: usize) -> IpAddr {
    Ipv4Addr::new(192, 0, 2, index as u8 + 1).into()
}

#[derive(Clone, Default)]
pub struct Heard(Rc<Cell<Time>>);

thread_local! {
    /// How often a peer has looked at when a link last heard anything.
    pub static LOOKS: Cell<usize> = const { Cell::new(0) };
}

impl Handle for Heard {
    fn heard(&self) -> Time {
        LOOKS.set(LOOKS.get() + 1);
        self.0.get()
    }
}

pub struct List(Vec<Member<Heard>>);

impl MemberList for List {
    type Handle = Heard;
    type Rails = Box<Rails>;

    fn all(&self) -> &[Member<Heard>] {
        &self.0
    }

    fn all_mut(&mut self) -> &mut [Member<Heard>] {
        &mut self.0
    }

    fn push(&mut self, member: Member<Heard>) -> bool {
        self.0.push(member);
        true
    }

    fn remove(&mut self, index: usize) -> Option<Member<Heard>> {
        Some(self.0.remove(index))
    }
}

/// Whoever has an address. Its number is its hardware address and its node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Server {
    pub number: u8,
    pub listening: bool,
    /// Its hardware address instead, if it answers with a second adapter.
    pub adapter: Option<u8>,
}

impl Server {
    fn mac(self) -> [u8; 32] {
        [self.adapter.unwrap_or(self.number); 32]
    }
}

/// It has no address, so an attempt that waits for it times out.
const NEVER_ANSWERS: Option<Server> = Some(Server {
    number: u8::MAX,
    listening: false,
    adapter: None,
});

pub fn server(number: u8) -> Option<Server> {
    Some(Server {
        number,
        listening: true,
        adapter: None,
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Waiting,
    /// The address, whoever had it at the start, and when the attempt ends.
    Trying(usize, Option<Server>, Time),
    /// The address and the server's number.
    Linked(usize, u8),
    Failed(Cause),
}

pub struct Socket {
    pub id: MemberId,
    port: u16,
    heard: Heard,
    deadline: Time,
    pinged: bool,
    /// This link is broken, though its server lives.
    pub mute: bool,
    /// No one answers its requests.
    pub ignored: bool,
    /// Its attempts fail on this node, with this cause.
    pub handicap: Option<Cause>,
    /// They get as far as their address, and then end with this.
    pub answer: Option<Cause>,
    pub status: Status,
    pub changed: Time,
}

pub struct World {
    pub peer: PeerMachine<List>,
    pub now: Time,
    pub servers: Vec<Option<Server>>,
    pub sockets: Vec<Socket>,
    pub changes: Vec<(Change, IpAddr)>,
    pub forgotten: usize,
    pub announcements: usize,
    /// The neighbour entries that were forgotten, doubted or used, each with its interface.
    pub asked: Vec<(IpAddr, u32)>,
    pub transport: Transport,
    /// The interface of the next attempts, and the hardware address of a gateway that they go by.
    pub interface: u32,
    pub gateway: Option<u8>,
    /// Whose the next connects are.
    pub caller: Caller,
    /// Kernel threads of normal priority get no processor.
    pub starved: bool,
    /// Those that have been preempted get none, which shows only once one is timed.
    pub contended: bool,
    timed_busy_thread: bool,
    pub preemptible: bool,
    /// How long the servers need for each request, whether or not it has been given up.
    pub service: Duration,
    /// The number of the server that drains its address.
    pub draining: Option<u8>,
    /// The peer is not polled, as a crowd's is not for up to 40 ms.
    pub between_polls: bool,
    busy_until: Time,
    wake: Option<Time>,
    questions: Vec<Question>,
}

impl World {
    pub fn new(servers: &[Option<Server>], settings: PeerSettings) -> Self {
        let mut addresses = Addresses::new(address(0)).unwrap();
        (1..servers.len()).for_each(|index| addresses.push(address(index)).unwrap());
        Self {
            peer: PeerMachine::new(List(Vec::new()), addresses, settings, 1),
            now: Time(0) + Duration::from_secs(100),
            servers: servers.to_vec(),
            sockets: Vec::new(),
            changes: Vec::new(),
            forgotten: 0,
            announcements: 0,
            asked: Vec::new(),
            transport: Transport::Roce,
            interface: 2,
            gateway: None,
            caller: Caller::User(0),
            starved: false,
            contended: false,
            timed_busy_thread: false,
            preemptible: true,
            service: Duration::ZERO,
            draining: None,
            between_polls: false,
            busy_until: Time(0),
            wake: None,
            questions: Vec::new(),
        }
    }

    /// As in the module, the peer runs after each call and when it asks to.
    pub fn drive(&mut self, f: impl FnOnce(&mut PeerMachine<List>, &mut Context<'_, Heard>)) {
        self.drive_with(PeerMachine::poll, f);
    }

    fn drive_with(
        &mut self,
        poll: fn(&mut PeerMachine<List>, &mut Context<'_, Heard>) -> Option<Time>,
        f: impl FnOnce(&mut PeerMachine<List>, &mut Context<'_, Heard>),
    ) {
        let is_contended = self.contended && self.timed_busy_thread;
        let out = &mut |action: PeerAction<'_, Heard>| match action {
            PeerAction::Report(change, ip, _) => self.changes.push((change, ip)),
            PeerAction::Forget(ip, interface) | PeerAction::Doubt(ip, interface) => {
                self.forgotten += 1;
                self.asked.push((ip, interface));
            }
            PeerAction::Solicit(ip, interface) => self.asked.push((ip, interface)),
            PeerAction::AnnounceSelf(..) => self.announcements += 1,
            PeerAction::Ask(question) => self.questions.push(question),
            PeerAction::Wake(_) | PeerAction::TimeScheduler => {}
            PeerAction::TimeBusyThread => self.timed_busy_thread = true,
            PeerAction::ProbePaths => panic!("there is only one path"),
        };
        if is_contended {
            self.peer.handle_contention(self.now);
        }
        if self.starved {
            self.peer.handle_starvation(self.now);
        }
        let cx = &mut Context { now: self.now, out };
        f(&mut self.peer, cx);
        if self.between_polls {
            return;
        }
        self.wake = poll(&mut self.peer, cx);
        assert!(
            self.wake.is_none_or(|wake| wake > self.now),
            "the peer would spin"
        );
    }

    pub fn connect(&mut self, port: u16) -> Result<usize, JoinError> {
        let heard = Heard::default();
        let call = JoinRequest {
            caller: self.caller,
            port,
            only: None,
        };
        self.sockets.push(Socket {
            id: self.peer.join(self.now, heard.clone(), call)?,
            port,
            heard,
            deadline: self.now + self.peer.settings().duration(Setting::Connect),
            pinged: false,
            mute: false,
            ignored: false,
            handicap: None,
            answer: None,
            status: Status::Waiting,
            changed: self.now,
        });
        self.drive(|_, _| ());
        Ok(self.sockets.len() - 1)
    }

    /// Fails one socket's link or connect, for a reason of its own.
    pub fn fail(&mut self, index: usize, cause: Cause) {
        let id = self.sockets[index].id;
        match self.sockets[index].status {
            Status::Failed(_) => return,
            Status::Linked(at, _) => {
                let mac = self.servers[at].map(Server::mac);
                self.drive(|peer, cx| peer.link_failed(cx, id, cause, mac));
            }
            _ => {}
        }
        self.set(index, Status::Failed(cause));
        self.drive(|peer, cx| peer.leave(cx, id));
    }

    /// The gratuitous ARP of whoever has the address.
    pub fn announce(&mut self, at: usize) {
        let Some(server) = self.servers[at] else {
            return;
        };
        self.drive(|peer, cx| peer.neighbour(cx, address(at), 2, server.mac()));
        for index in 0..self.sockets.len() {
            let status = self.sockets[index].status;
            let moved =
                matches!(status, Status::Linked(a, old) if a == at && [old; 32] != server.mac());
            if self.transport == Transport::Roce && moved {
                self.fail(index, UNREACHABLE);
            }
        }
    }

    /// Has the server with this `number` drain, or none, and the links say so.
    pub fn drain(&mut self, number: Option<u8>) {
        let old = std::mem::replace(&mut self.draining, number);
        for index in 0..self.sockets.len() {
            let Socket { id, status, .. } = self.sockets[index];
            if matches!(status, Status::Linked(_, server) if Some(server) == number.or(old)) {
                self.drive(|peer, cx| peer.handle_drain_notice(cx, id, number.is_some()));
            }
        }
    }

    pub fn count(&self, wanted: impl Fn(Status) -> bool) -> usize {
        self.sockets
            .iter()
            .filter(|socket| wanted(socket.status))
            .count()
    }

    pub fn run(&mut self, millis: u32) {
        self.watchdog(millis, |_| ());
    }

    pub fn watchdog(&mut self, millis: u32, mut each: impl FnMut(&Self)) {
        let end = self.now + Duration::from_millis(millis);
        while self.now < end {
            self.now = self.now + TICK;
            if self.wake.is_some_and(|wake| wake <= self.now) {
                self.drive_with(PeerMachine::poll_again, |_, _| ());
            }
            for question in std::mem::take(&mut self.questions) {
                let finding = self.probe(question);
                self.drive(|peer, cx| peer.handle_finding(cx, question, finding));
            }
            (0..self.sockets.len()).for_each(|index| self.step(index));
            each(self);
        }
    }

    /// Has every socket take its command, with no time passing.
    pub fn obey(&mut self) {
        (0..self.sockets.len()).for_each(|index| self.step(index));
    }

    fn probe(&self, Question { server, .. }: Question) -> Finding {
        match self.servers[self.place_of(server.ip())].filter(|_| !self.contended) {
            Some(Server {
                number,
                listening: true,
                ..
            }) if server.port() >= PORT => Finding::Listener(Some(number.into())),
            Some(_) => Finding::Refusal,
            None => Finding::Silence,
        }
    }

    fn place_of(&self, ip: IpAddr) -> usize {
        (0..self.servers.len())
            .find(|at| address(*at) == ip)
            .unwrap()
    }

    fn set(&mut self, index: usize, status: Status) {
        (self.sockets[index].status, self.sockets[index].changed) = (status, self.now);
    }

    fn step(&mut self, index: usize) {
        let Socket { id, deadline, .. } = self.sockets[index];
        match self.peer.take_command(id) {
            Some(PeerCommand::Attempt(ip)) => self.attempt(index, ip),
            Some(PeerCommand::Abandon) => self.attempt_failed(index, None),
            Some(PeerCommand::Ping) => self.sockets[index].pinged = true,
            Some(PeerCommand::Fail(cause)) => self.fail(index, cause),
            None => {}
        }
        let socket = &mut self.sockets[index];
        match socket.status {
            Status::Waiting | Status::Trying(..) if self.now >= deadline => {
                self.fail(index, Cause::Timeout);
            }
            // Address resolution ends as soon as anyone answers.
            Status::Trying(at, None, _) if self.servers[at].is_some() => self.resolve(index, at),
            Status::Trying(at, asked, end) if self.now >= end => self.conclude(index, at, asked),
            Status::Linked(at, number) if socket.pinged && !socket.mute => {
                if self.servers[at].is_some_and(|server| server.number == number) {
                    socket.heard.0.set(self.now);
                    socket.pinged = false;
                }
            }
            _ => {}
        }
    }

    fn attempt(&mut self, index: usize, ip: IpAddr) {
        assert_eq!(self.sockets[index].status, Status::Waiting);
        if let Some(cause) = self.sockets[index].handicap {
            return self.attempt_failed(index, Some(cause));
        }
        let at = self.place_of(ip);
        let end = self.now + self.peer.settings().attempt_timeout();
        self.set(index, Status::Trying(at, None, end));
    }

    fn resolve(&mut self, index: usize, at: usize) {
        let path = Path {
            ip: address(at),
            interface: self.interface,
            transport: self.transport,
            preemptible: self.preemptible,
            gateway: self.gateway.map(|_| GATEWAY),
            mac: (self.gateway.map(|mac| [mac; 32])).or(self.servers[at].map(Server::mac)),
        };
        self.busy_until = self.busy_until.max(self.now) + self.service;
        let limit = self.now + self.peer.settings().attempt_timeout();
        let status = match self.busy_until + TICK {
            answered if answered < limit && !self.sockets[index].ignored => {
                Status::Trying(at, self.servers[at], answered)
            }
            _ => Status::Trying(at, NEVER_ANSWERS, limit),
        };
        self.set(index, status);
        let id = self.sockets[index].id;
        self.drive(|peer, cx| peer.resolved(cx, id, path));
    }

    fn conclude(&mut self, index: usize, at: usize, asked: Option<Server>) {
        let Socket { id, port, .. } = self.sockets[index];
        match asked.filter(|_| asked == self.servers[at]) {
            None => self.attempt_failed(index, Some(Cause::Timeout)),
            Some(_) if self.sockets[index].answer.is_some() => {
                self.attempt_failed(index, self.sockets[index].answer)
            }
            Some(server) if Some(server.number) == self.draining => {
                self.attempt_failed(index, Some(Cause::Draining))
            }
            Some(Server {
                number,
                listening: true,
                ..
            }) if port >= PORT => {
                self.set(index, Status::Linked(at, number));
                self.drive(|peer, cx| assert!(peer.linked(cx, id, Some(number.into()))));
            }
            Some(_) => self.attempt_failed(index, Some(Cause::Refused)),
        }
    }

    fn attempt_failed(&mut self, index: usize, cause: Option<Cause>) {
        self.set(index, Status::Waiting);
        let id = self.sockets[index].id;
        self.drive(|peer, cx| peer.attempt_failed(cx, id, cause));
    }
}
