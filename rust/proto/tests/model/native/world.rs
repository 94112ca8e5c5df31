// SPDX-License-Identifier: GPL-2.0

//! A client, the sockets that a listener makes for it, and all that can happen to them.

use super::fabric::{Completion, Endpoint, Fabric, Id, Packet, Shape, Stage};
use super::socket::{Outside, Socket, Wrong};
use crate::explore::{Claim, World};
use proto::cause::{cm, Cause};
use proto::connection::{Phase, State};
use proto::peer::PeerCommand;
use proto::time::{earliest, Time};

const CLIENT: usize = 0;
const SERVER: usize = 1;
const ETIMEDOUT: i32 = 110;

/// How much more of each thing may happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Budget {
    pub reconnects: u8,
    pub attempts: u8,
    /// The bytes that the client writes, and the server.
    pub writes: [u8; 2],
    /// The heartbeats that each asks for, in one burst at any moment.
    pub pings: [u8; 2],
    /// How often time passes on a link that works.
    pub idles: u8,
    pub faults: u8,
    pub shutdown: bool,
    pub close: bool,
}

/// What the system does by itself, sooner or later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Attempt,
    Run(usize),
    Destroy(Id),
    Resolve(Id),
    Deliver(Id),
    Acknowledge(Id),
    Arrive(Packet),
}

/// What a caller may do, or put off for ever.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Connect,
    Write,
    Read,
    Shutdown,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Lose(Packet),
    Repeat(Packet),
    /// It arrives ahead of acknowledgements that were sent before it.
    Overtake(Packet),
    Refuse(Id),
    Busy(Id),
    /// A timer runs out while work is still to be done.
    Delay,
    ErrorCompletion(Id),
    Unreachable(Id),
    Mute(Id),
    Abandon,
    Kill(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Work(Work),
    Call(usize, Call),
    Fault(Fault),
    /// A peer, or a window that shrinks, asks for a heartbeat.
    Ping(usize),
    /// Nothing is left to do until the next timer.
    Wait,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Native {
    /// The client comes first.
    pub sockets: Vec<Socket>,
    pub out: Outside,
    pub budget: Budget,
}

impl Native {
    /// The client has begun to connect.
    pub fn connecting(shape: Shape, budget: Budget) -> Self {
        let out = Outside {
            now: Time(0),
            shape,
            fabric: Fabric::default(),
            disturbed: false,
            wrong: None,
        };
        Self {
            sockets: vec![Socket::connect(out.now)],
            out,
            budget,
        }
    }

    /// The client has just heard the reply. Its first message has yet to arrive.
    pub fn connected(shape: Shape, budget: Budget) -> Self {
        let mut world = Self::connecting(shape, budget);
        world.budget.attempts += 1;
        world.work_until(|world| world.client().connection.is_open());
        world
    }

    /// The server has sent a byte, and with it the last control credit that was owed.
    pub fn settled(shape: Shape, budget: Budget) -> Self {
        let mut world = Self::connected(shape, budget);
        world.work_until(Self::at_rest);
        world.budget.writes[SERVER] += 1;
        world.take(Step::Call(SERVER, Call::Write));
        world.work_until(Self::at_rest);
        world
    }

    fn work_until(&mut self, done: fn(&Self) -> bool) {
        for _ in 0..100 {
            let Some(work) = self.work().next().filter(|_| !done(self)) else {
                break;
            };
            self.take(Step::Work(work));
        }
        assert!(done(self), "the start is never reached");
    }

    pub fn client(&self) -> &Socket {
        &self.sockets[CLIENT]
    }

    /// The sockets that have a link, each with its endpoint.
    pub fn links(&self) -> impl Iterator<Item = (&Socket, &Endpoint)> {
        let endpoints = &self.out.fabric.endpoints;
        (self.sockets.iter()).filter_map(|socket| Some((socket, &endpoints[socket.link?])))
    }

    /// Whether two open streams are joined by a link that works both ways.
    pub fn is_whole(&self) -> bool {
        let works = |(here, there): (Id, Id)| {
            let open = |socket: &Socket| {
                socket.connection.is_open() && socket.between == Some((there, here))
            };
            let fabric = &self.out.fabric;
            fabric.reaches(here) && fabric.reaches(there) && self.sockets.iter().any(open)
        };
        self.client().connection.is_open() && self.client().between.is_some_and(works)
    }

    pub fn at_rest(&self) -> bool {
        self.work().next().is_none()
    }

    pub fn timer(&self) -> Option<Time> {
        earliest(
            self.sockets
                .iter()
                .map(|socket| socket.connection.poll_timeout()),
        )
    }

    fn work(&self) -> impl Iterator<Item = Work> + '_ {
        let fabric = &self.out.fabric;
        let backoff = self.client().state() == State::Backoff;
        let attempt = (backoff && self.budget.attempts > 0).then_some(Work::Attempt);
        let endpoints = fabric
            .endpoints
            .iter()
            .enumerate()
            .flat_map(|(id, endpoint)| {
                [
                    matches!(endpoint.stage, Stage::Resolving(_)).then_some(Work::Resolve(id)),
                    (!endpoint.outbox.is_empty()).then_some(Work::Deliver(id)),
                    (endpoint.acks > 0).then_some(Work::Acknowledge(id)),
                ]
            });
        let sockets = self.sockets.iter().enumerate().flat_map(|(index, socket)| {
            [
                socket.is_woken(&self.out).then_some(Work::Run(index)),
                socket.retired.first().copied().map(Work::Destroy),
            ]
        });
        let packets = (fabric.packets.iter()).filter(|packet| !self.overtakes(**packet));
        (packets.map(|packet| Work::Arrive(*packet)).chain(attempt))
            .chain(endpoints.chain(sockets).flatten())
    }

    fn overtakes(&self, packet: Packet) -> bool {
        matches!(packet, Packet::Goodbye { to, .. } if self.out.fabric.endpoints[to].acks > 0)
    }

    fn calls(&self, index: usize) -> impl Iterator<Item = Call> {
        let (socket, budget) = (&self.sockets[index], self.budget);
        let connection = &socket.connection;
        let connecting = index == CLIENT && connection.phase() == Phase::Connecting;
        let sending = connection.is_open() && connection.clone().check_write(false).is_ok();
        let calls = [
            (
                Call::Connect,
                index == CLIENT && socket.failure().is_some() && budget.reconnects > 0,
            ),
            (Call::Write, sending && budget.writes[index.min(SERVER)] > 0),
            (Call::Read, !socket.inbound.is_empty()),
            (Call::Shutdown, sending && budget.shutdown),
            (
                Call::Close,
                (connection.is_open() || connecting) && budget.close,
            ),
        ];
        let present = !connection.is_orphaned();
        (calls.into_iter())
            .filter_map(move |(call, possible)| (present && possible).then_some(call))
    }

    fn faults(&self, mut add: impl FnMut(Fault)) {
        for packet in self.out.fabric.packets.iter().copied() {
            add(Fault::Lose(packet));
            add(match self.overtakes(packet) {
                true => Fault::Overtake(packet),
                false => Fault::Repeat(packet),
            });
            if let Packet::Request { from } = packet {
                add(Fault::Refuse(from));
                add(Fault::Busy(from));
            }
        }
        for socket in &self.sockets {
            let Some(id) = socket.link else { continue };
            let endpoint = &self.out.fabric.endpoints[id];
            if endpoint.ending.is_none() {
                add(Fault::Unreachable(id));
            }
            if socket.has_protocol() && !endpoint.failed {
                add(Fault::ErrorCompletion(id));
            }
            if socket.has_protocol() && !endpoint.muted {
                add(Fault::Mute(id));
            }
        }
        // The commands of a peer can come in any state.
        add(Fault::Abandon);
        (0..self.sockets.len()).for_each(|index| add(Fault::Kill(index)));
        // On a link that works, a delay is only a heartbeat, which has its own budget.
        if !self.at_rest() && !self.is_whole() && self.timer().is_some_and(|at| at > self.out.now) {
            add(Fault::Delay);
        }
    }

    fn do_work(&mut self, work: Work) {
        let out = &mut self.out;
        match work {
            Work::Attempt => {
                self.budget.attempts -= 1;
                self.sockets[CLIENT].attempt(out);
            }
            Work::Run(index) => self.sockets[index].run(out),
            Work::Destroy(id) => {
                out.fabric.destroy(id);
                for socket in &mut self.sockets {
                    socket.retired.retain(|other| *other != id);
                }
            }
            Work::Resolve(id) => {
                let endpoint = &mut out.fabric.endpoints[id];
                if let Stage::Resolving(link_event) = std::mem::take(&mut endpoint.stage) {
                    endpoint.progress = Some(link_event);
                }
                self.wake(id);
            }
            Work::Deliver(id) => {
                let received = out.fabric.deliver(id);
                out.require(received, Wrong::NoReceive);
            }
            Work::Acknowledge(id) => {
                out.fabric.endpoints[id].acks -= 1;
                out.fabric.endpoints[id].completions.push(Completion::Sent);
                self.wake(id);
            }
            Work::Arrive(packet) => {
                self.lose(packet);
                self.arrive(packet);
            }
        }
    }

    /// Runs the work item at once. A slow one would look the same as a late event of this kind.
    fn wake(&mut self, id: Id) {
        let owns = |socket: &&mut Socket| socket.link == Some(id);
        if let Some(socket) = self.sockets.iter_mut().find(owns) {
            socket.run(&mut self.out);
        }
    }

    fn lose(&mut self, packet: Packet) {
        self.out.fabric.packets.retain(|other| *other != packet);
    }

    fn arrive(&mut self, packet: Packet) {
        let Packet::Request { from } = packet else {
            return self.out.fabric.arrive(packet);
        };
        // A repeated request is only known as such while its connection lives.
        if !(self.out.fabric.endpoints.iter()).any(|endpoint| endpoint.remote == Some(from)) {
            self.sockets.push(Socket::accept(&mut self.out, from));
        }
    }

    fn call(&mut self, index: usize, call: Call) {
        let (socket, out) = (&mut self.sockets[index], &mut self.out);
        match call {
            Call::Connect => {
                self.budget.reconnects -= 1;
                socket.reconnect(out);
            }
            Call::Write => {
                self.budget.writes[index.min(SERVER)] -= 1;
                socket.write(out);
            }
            Call::Read => socket.read(out),
            Call::Shutdown => socket.shutdown(out),
            Call::Close => socket.close(out),
        }
    }

    fn suffer(&mut self, fault: Fault) {
        self.budget.faults -= 1;
        self.out.disturbed = true;
        let endpoints = &mut self.out.fabric.endpoints;
        match fault {
            Fault::Lose(packet) => self.lose(packet),
            Fault::Repeat(packet) => self.arrive(packet),
            Fault::Overtake(packet) => self.do_work(Work::Arrive(packet)),
            Fault::Refuse(to) => self.reject(to, Packet::Refused { to }),
            Fault::Busy(to) => self.reject(to, Packet::Busy { to }),
            Fault::Delay => self.wait(),
            Fault::ErrorCompletion(id) => endpoints[id].fail(),
            Fault::Unreachable(id) => endpoints[id].end(cm::UNREACHABLE, -ETIMEDOUT, &[]),
            Fault::Mute(id) => endpoints[id].muted = true,
            Fault::Abandon => self.sockets[CLIENT].command(&mut self.out, PeerCommand::Abandon),
            Fault::Kill(index) => {
                self.sockets[index].command(&mut self.out, PeerCommand::Fail(Cause::Abort));
            }
        }
    }

    fn wait(&mut self) {
        if !self.is_whole() {
            // Calls that meet a broken link are tried before its timers run, not between them too.
            (self.budget.writes, self.budget.shutdown) = ([0; 2], false);
        }
        self.out.now = self.timer().unwrap();
    }

    fn reject(&mut self, from: Id, answer: Packet) {
        self.lose(Packet::Request { from });
        self.out.fabric.inject(answer);
    }
}

impl World for Native {
    type Step = Step;

    fn steps(&self, steps: &mut Vec<Step>) {
        steps.extend(self.work().map(Step::Work));
        // A link that works could trade heartbeats for ever.
        let may_wait = self.budget.idles > 0 || !self.is_whole();
        if steps.is_empty() && may_wait && self.timer().is_some() {
            steps.push(Step::Wait);
        }
        for (index, socket) in self.sockets.iter().enumerate() {
            if self.budget.pings[index.min(SERVER)] > 0 && socket.connection.is_open() {
                steps.push(Step::Ping(index));
            }
            steps.extend(self.calls(index).map(|call| Step::Call(index, call)));
        }
        if self.budget.faults > 0 {
            self.faults(|fault| steps.push(Step::Fault(fault)));
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Work(work) => self.do_work(work),
            Step::Call(index, call) => self.call(index, call),
            Step::Fault(fault) => self.suffer(fault),
            Step::Ping(index) => {
                for _ in 0..std::mem::take(&mut self.budget.pings[index.min(SERVER)]) {
                    self.sockets[index].command(&mut self.out, PeerCommand::Ping);
                }
            }
            Step::Wait => {
                self.budget.idles -= u8::from(self.is_whole());
                self.wait();
            }
        }
        for id in self.sockets.iter().flat_map(|socket| &socket.retired) {
            self.out.fabric.endpoints[*id].unheeded();
        }
        self.out.fabric.prune();
    }

    fn rules() -> Vec<Claim<Self>> {
        super::rules::all()
    }
}
