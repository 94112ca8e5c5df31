// SPDX-License-Identifier: GPL-2.0

//! A peer with several ports and a server with several, in simulated time.

use crate::peer::world::UNREACHABLE;
use proto::cause::{cm, Cause, Ending};
use proto::local_port::{LocalPort, RailChoice};
use proto::peer::*;
use proto::settings::{PeerSettings, Setting};
use proto::time::{Duration, Time};
use proto::transport::Transport;
use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr};
use std::rc::Rc;

pub const HOME: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 100));
pub const NODE: u64 = 7;
pub const TICK: Duration = Duration::from_millis(5);
/// How long a stream waits for another link.
const PATIENCE: Duration = Duration::from_secs(20);
pub const DISCONNECT: Cause = Cause::Cm {
    event: cm::DISCONNECTED,
    status: 0,
};

fn port(index: u8, subnet: u8, host: u8) -> LocalPort {
    LocalPort {
        id: index.into(),
        interface: u32::from(index) + 2,
        name: RailChoice::interface_name(format!("eth{index}").as_bytes()).unwrap(),
        address: [10, 0, subnet, host + index].into(),
        prefix_len: 24,
        speed: 100_000,
        numa_node: -1,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cable {
    Whole,
    /// It drops every packet.
    Silent,
    /// It lets handshakes through, and nothing else.
    Choked,
    /// Its port is down too, which only that port's own node can tell.
    Unplugged,
}

#[derive(Default)]
pub struct Shared {
    heard: Cell<Time>,
    bytes: Cell<u64>,
    woken: Cell<bool>,
}

pub struct Stream(Rc<Shared>);

impl Handle for Stream {
    fn heard(&self) -> Time {
        self.0.heard.get()
    }

    fn bytes_moved(&self) -> u64 {
        self.0.bytes.get()
    }
}

pub struct List(Vec<Member<Stream>>);

impl MemberList for List {
    type Handle = Stream;
    type Rails = Box<Rails>;

    fn all(&self) -> &[Member<Stream>] {
        &self.0
    }

    fn all_mut(&mut self) -> &mut [Member<Stream>] {
        &mut self.0
    }

    fn push(&mut self, member: Member<Stream>) -> bool {
        self.0.push(member);
        true
    }

    fn remove(&mut self, index: usize) -> Option<Member<Stream>> {
        Some(self.0.remove(index))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Waiting,
    /// Since when.
    Trying(Way, Time),
    Linked(Way),
    /// Why it has no link, and since when.
    Adrift(Cause, Time),
    Failed(Cause),
}

/// The way to a successor.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub to: Destination,
    /// The server has replied, and has left the old link.
    pub is_accepted: bool,
    /// Neither a request nor a reply is sent again before the peer has given it up.
    is_lost: bool,
}

pub struct Socket {
    id: MemberId,
    shared: Rc<Shared>,
    placement: Placement,
    deadline: Time,
    pinged: bool,
    /// The server has left its link.
    is_deserted: bool,
    /// The bytes that it moves in each tick.
    pub rate: u64,
    /// The server no longer has its stream.
    pub is_forgotten: bool,
    pub status: Status,
    pub moving: Option<Move>,
}

pub struct World {
    pub peer: PeerMachine<List>,
    pub now: Time,
    /// The ports of the client and of the server. The route to the home joins the first of each.
    pub near: Vec<LocalPort>,
    pub far: Vec<LocalPort>,
    pub near_cables: Vec<Cable>,
    pub far_cables: Vec<Cable>,
    pub has_home: bool,
    /// Connects find a listener.
    pub listens: bool,
    /// Another node has this address.
    pub stranger: Option<IpAddr>,
    pub sockets: Vec<Socket>,
    pub changes: Vec<Change>,
    /// The way of each probe, each connect and each request for a successor so far.
    pub probed: Vec<Way>,
    pub connects: Vec<WayChoice>,
    pub moves: Vec<Way>,
    probes: Vec<(PathProbe, Time)>,
    questions: Vec<Question>,
    wake: Option<Time>,
}

impl World {
    /// Each end has a port in each of its subnets.
    pub fn new(near: &[u8], far: &[u8], settings: PeerSettings, seed: u64) -> Self {
        let ports = |subnets: &[u8], host| {
            let numbered = (0..).zip(subnets);
            numbered
                .map(|(at, subnet)| port(at, *subnet, host))
                .collect()
        };
        let addresses = Addresses::new(HOME).unwrap();
        Self {
            peer: PeerMachine::new(List(Vec::new()), addresses, settings, seed),
            now: Time(0) + Duration::from_secs(100),
            near: ports(near, 1),
            far: ports(far, 100),
            near_cables: vec![Cable::Whole; near.len()],
            far_cables: vec![Cable::Whole; far.len()],
            has_home: true,
            listens: true,
            stranger: None,
            sockets: Vec::new(),
            changes: Vec::new(),
            probed: Vec::new(),
            connects: Vec::new(),
            moves: Vec::new(),
            probes: Vec::new(),
            questions: Vec::new(),
            wake: None,
        }
    }

    /// The way from one port of the client to one of the server.
    pub fn way(&self, near: usize, far: usize) -> Way {
        Way {
            interface: self.near[near].interface,
            local: self.near[near].address,
            remote: self.far[far].address,
        }
    }

    /// The ports at the ends of `way`.
    pub fn ends(&self, way: Way) -> (usize, usize) {
        let far = self.far.iter().position(|port| port.address == way.remote);
        (way.interface as usize - 2, far.unwrap())
    }

    /// As in the module, the peer runs after each call and when it asks to.
    pub fn drive<T>(
        &mut self,
        f: impl FnOnce(&mut PeerMachine<List>, &mut Context<'_, Stream>) -> T,
    ) -> T {
        let (now, mut wants_probes) = (self.now, false);
        let out = &mut |action: PeerAction<'_, Stream>| match action {
            PeerAction::Wake(stream) => stream.0.woken.set(true),
            PeerAction::Report(change, ..) => self.changes.push(change),
            PeerAction::Ask(question) => self.questions.push(question),
            PeerAction::ProbePaths => wants_probes = true,
            _ => {}
        };
        let cx = &mut Context { now, out };
        let result = f(&mut self.peer, cx);
        let mut wakes = (0..3).map(|_| self.peer.poll(cx));
        self.wake =
            (wakes.find(|wake| wake.is_none_or(|wake| wake > now))).expect("the peer would spin");
        while let Some(probe) = wants_probes
            .then(|| self.peer.take_path_probe(now))
            .flatten()
        {
            self.probed.push(probe.way);
            self.probes.push((probe, now));
        }
        result
    }

    pub fn configure(&mut self, rails: RailChoice) {
        let mut settings = *self.peer.settings();
        settings.rails = rails;
        self.drive(|peer, cx| peer.configure(cx, *peer.addresses(), settings));
    }

    pub fn connect(&mut self, placement: Placement) -> usize {
        let shared = Rc::new(Shared::default());
        let call = JoinRequest {
            caller: Caller::User(0),
            port: 7000,
            only: None,
        };
        let id = self.drive(|peer, cx| peer.join(cx.now, Stream(shared.clone()), call));
        self.sockets.push(Socket {
            id: id.unwrap(),
            shared,
            placement,
            deadline: self.now + self.peer.settings().duration(Setting::Connect),
            pinged: false,
            is_deserted: false,
            rate: 0,
            is_forgotten: false,
            status: Status::Waiting,
            moving: None,
        });
        self.sockets.len() - 1
    }

    /// Changes the cable of one of the client's ports.
    pub fn set_cable(&mut self, port: usize, cable: Cable) {
        let old = std::mem::replace(&mut self.near_cables[port], cable);
        if (old == Cable::Unplugged) != (cable == Cable::Unplugged) {
            self.drive(|peer, cx| {
                peer.ports_changed(cx.now);
                (old == Cable::Unplugged).then(|| peer.network_changed(cx));
            });
        }
    }

    /// The gratuitous ARP of the home's next holder. The connection manager fails only the links
    /// that lead to that address.
    pub fn announce(&mut self) {
        let (mac, interface) = ([2; 32], self.near[0].interface);
        self.drive(|peer, cx| peer.neighbour(cx, HOME, interface, mac));
        for index in 0..self.sockets.len() {
            let Socket { id, status, .. } = self.sockets[index];
            if status == Status::Linked(self.way(0, 0)) {
                self.sockets[index].status = Status::Adrift(UNREACHABLE, self.now);
                let ending = Ending::Suspended(UNREACHABLE);
                self.drive(|peer, cx| peer.handle_ending(cx, id, ending, Some(mac)));
            }
        }
    }

    /// Whether a socket has a link by which its bytes get through.
    pub fn flows(&self, socket: &Socket) -> bool {
        let works =
            |way| self.reach(way) == Ok(NODE) && self.near_cables[self.ends(way).0] == Cable::Whole;
        matches!(socket.status, Status::Linked(way) if works(way)) && !socket.is_deserted
    }

    pub fn run(&mut self, millis: u32) {
        self.run_until(millis, |_| false);
    }

    /// Returns how many milliseconds it took for `is_done` to hold, if it did within `millis`.
    pub fn run_until(&mut self, millis: u32, is_done: impl Fn(&Self) -> bool) -> Option<u32> {
        (5..=millis).step_by(5).find(|_| {
            self.tick();
            is_done(self)
        })
    }

    fn tick(&mut self) {
        self.now = self.now + TICK;
        if self.wake.is_some_and(|wake| wake <= self.now) {
            self.drive(|_, _| ());
        }
        for question in std::mem::take(&mut self.questions) {
            let finding = (self.reach(self.way(0, 0)))
                .map_or(Finding::Silence, |node| Finding::Listener(Some(node)));
            self.drive(|peer, cx| peer.handle_finding(cx, question, finding));
        }
        for (probe, sent) in std::mem::take(&mut self.probes) {
            // A probe is not sent again, so one that has been lost stays so.
            let silence = PathFinding::Failure(Cause::Timeout);
            let finding = if self.now > sent + TICK {
                silence
            } else {
                self.finding(probe)
            };
            if finding == silence && self.now < sent + probe.timeout {
                self.probes.push((probe, sent));
            } else {
                self.drive(|peer, cx| peer.handle_path_finding(cx, probe, finding));
            }
        }
        (0..self.sockets.len()).for_each(|index| self.step(index));
    }

    /// The node that answers by `way`.
    fn reach(&self, way: Way) -> Result<u64, Cause> {
        let (near, far) = self.ends(way);
        match (self.near_cables[near], self.far_cables[far]) {
            (Cable::Unplugged, _) => Err(Cause::PortDown),
            (Cable::Silent, _) => Err(Cause::Timeout),
            _ if self.stranger == Some(way.remote) => Ok(NODE + 1),
            (_, Cable::Whole) if self.has_home || way.remote != HOME => Ok(NODE),
            _ => Err(Cause::Timeout),
        }
    }

    fn finding(&self, probe: PathProbe) -> PathFinding {
        let arrival = self.far[self.ends(probe.way).1].interface;
        match self.reach(probe.way) {
            Err(cause) => PathFinding::Failure(cause),
            Ok(_) if !probe.is_survey => PathFinding::Answer,
            Ok(node) => {
                let has_home = (node == NODE && self.has_home) || probe.way.remote == HOME;
                let home = (probe.home, has_home.then_some(self.far[0].interface));
                PathFinding::Survey(LocalPort::survey(&self.far, node, arrival, home))
            }
        }
    }

    /// What the rail port of `node` answers by `way`.
    fn ask_rail_port(&self, way: Way, node: u64) -> Result<(), Cause> {
        match self.reach(way)? {
            other if other != node => Err(Cause::Replaced),
            _ if !self.has_home => Err(Cause::Absent),
            _ => Ok(()),
        }
    }

    fn end(&mut self, index: usize, ending: Ending) {
        let socket = &mut self.sockets[index];
        socket.status = match ending {
            Ending::Retry(_) | Ending::Abandoned => Status::Waiting,
            Ending::Suspended(cause) => Status::Adrift(cause, self.now),
            Ending::Failed(cause) | Ending::GaveUp(cause) => Status::Failed(cause),
            Ending::Clean => unreachable!(),
        };
        let id = socket.id;
        self.drive(|peer, cx| peer.handle_ending(cx, id, ending, None));
        if let Ending::Failed(_) = ending {
            self.drive(|peer, cx| peer.leave(cx, id));
        }
    }

    /// Fails a socket's link.
    pub fn fault(&mut self, index: usize, cause: Cause) {
        match self.sockets[index].placement.is_final {
            true => self.end(index, Ending::Failed(cause)),
            false => self.end(index, Ending::Suspended(cause)),
        }
    }

    fn step(&mut self, index: usize) {
        if let Status::Failed(_) = self.sockets[index].status {
            return;
        }
        self.advance_link(index);
        self.advance_move(index);
        if self.sockets[index].shared.woken.take() {
            self.obey(index);
        }
    }

    fn obey(&mut self, index: usize) {
        let socket = &mut self.sockets[index];
        let wanted = self.peer.destination(socket.id);
        if wanted != socket.moving.map(|moving| moving.to) {
            self.moves.extend(wanted.map(|to| to.way));
            socket.moving = wanted.map(|to| Move {
                to,
                is_accepted: false,
                is_lost: false,
            });
        }
        match (self.peer.take_command(socket.id), socket.status) {
            (Some(PeerCommand::Attempt(_)), _) => self.attempt(index),
            (Some(PeerCommand::Abandon), _) => self.end(index, Ending::Abandoned),
            (Some(PeerCommand::Ping), _) => socket.pinged = true,
            (Some(PeerCommand::Fail(cause)), Status::Waiting | Status::Trying(..)) => {
                self.end(index, Ending::GaveUp(cause));
            }
            (Some(PeerCommand::Fail(cause)), _) => self.end(index, Ending::Failed(cause)),
            (None, _) => {}
        }
    }

    fn attempt(&mut self, index: usize) {
        let Socket { id, placement, .. } = self.sockets[index];
        if self.near.len() > 1 {
            self.give_ports();
        }
        let choice = self.drive(|peer, cx| peer.choose_way(cx, id, placement));
        let way = match choice {
            WayChoice::Route => self.way(0, 0),
            WayChoice::Direct(way) | WayChoice::Indirect(way, _) => way,
            WayChoice::Wait => return self.end(index, Ending::Retry(Cause::Local(-11))),
        };
        self.connects.push(choice);
        self.sockets[index].status = Status::Trying(way, self.now);
        if way.remote == HOME && self.reach(way).is_ok() {
            self.resolve(id, way);
        }
    }

    fn give_ports(&mut self) {
        let ports = self.near.clone();
        self.drive(|peer, cx| peer.handle_ports(cx.now, &ports, &mut Some(Box::new(Rails::EMPTY))));
    }

    fn resolve(&mut self, id: MemberId, way: Way) {
        let path = Path {
            ip: HOME,
            interface: way.interface,
            transport: Transport::Roce,
            preemptible: false,
            gateway: None,
            mac: Some([1; 32]),
        };
        self.drive(|peer, cx| peer.resolved(cx, id, path));
    }

    fn conclude(&mut self, index: usize, way: Way, since: Time) {
        let Socket { id, placement, .. } = self.sockets[index];
        let answer = match way.remote {
            _ if self.now > since + TICK => Err(Cause::Timeout),
            HOME => self.reach(way),
            _ => self.ask_rail_port(way, NODE).map(|()| NODE),
        };
        let answer = match answer {
            Ok(_) if !self.listens && way.remote == HOME => Err(Cause::Refused),
            Ok(_) if !self.listens => Err(Cause::Gone),
            answer => answer,
        };
        let node = match answer {
            Err(Cause::Timeout) if self.now < since + self.peer.settings().attempt_timeout() => {
                return;
            }
            Err(cause) => return self.end(index, Ending::Retry(cause)),
            Ok(node) => Some(node).filter(|_| !placement.is_final),
        };
        if way.remote == HOME {
            self.resolve(id, way);
        }
        self.give_ports();
        let is_wanted = self.drive(|peer, cx| {
            let is_wanted = peer.linked(cx, id, node);
            if is_wanted && !placement.is_final {
                peer.make_movable(cx, id, placement.numa_node);
            }
            is_wanted
        });
        match is_wanted {
            true => self.sockets[index].status = Status::Linked(way),
            false => self.end(index, Ending::Abandoned),
        }
    }

    fn advance_link(&mut self, index: usize) {
        let socket = &self.sockets[index];
        match socket.status {
            Status::Waiting | Status::Trying(..) if self.now >= socket.deadline => {
                self.end(index, Ending::GaveUp(Cause::Timeout));
            }
            Status::Trying(way, since) => self.conclude(index, way, since),
            Status::Linked(way) => match self.reach(way) {
                Err(Cause::PortDown) => self.fault(index, Cause::PortDown),
                // A server ends the streams of an address that has left it.
                Ok(NODE) if !self.has_home => self.fault(index, DISCONNECT),
                // The reply to a successor is as fast as the disconnect of the old link.
                Ok(NODE)
                    if socket.is_deserted && socket.moving.is_none_or(|moving| moving.is_lost) =>
                {
                    self.fault(index, DISCONNECT);
                }
                _ if self.flows(socket) && (socket.pinged || socket.rate > 0) => {
                    let shared = &socket.shared;
                    shared.heard.set(self.now);
                    shared.bytes.set(shared.bytes.get() + socket.rate);
                    self.sockets[index].pinged = false;
                }
                _ => {}
            },
            Status::Adrift(cause, since) if self.now >= since + PATIENCE => {
                self.end(index, Ending::Failed(cause));
            }
            _ => {}
        }
    }

    /// The request takes one tick, and the reply another.
    fn advance_move(&mut self, index: usize) {
        let Some(mut moving) = self.sockets[index].moving else {
            return;
        };
        let to = moving.to;
        let answer = self.ask_rail_port(to.way, to.node);
        let socket = &mut self.sockets[index];
        let result = match answer {
            _ if matches!(socket.status, Status::Failed(_)) => return,
            Err(Cause::PortDown) => answer,
            _ if moving.is_lost || answer == Err(Cause::Timeout) => {
                moving.is_lost = true;
                socket.moving = Some(moving);
                return;
            }
            Ok(()) if socket.is_forgotten => Err(Cause::Gone),
            Ok(()) if !moving.is_accepted => {
                moving.is_accepted = true;
                (socket.is_deserted, socket.moving) = (true, Some(moving));
                return;
            }
            result => result,
        };
        if result.is_ok() {
            // The server answers the first message of the new link.
            (socket.status, socket.is_deserted, socket.pinged) =
                (Status::Linked(to.way), false, true);
        }
        socket.moving = None;
        let id = socket.id;
        self.drive(|peer, cx| peer.handle_move(cx, id, to.way, result));
    }
}
