// SPDX-License-Identifier: GPL-2.0

//! A client with two sockets, and the servers that come and go at its peer's addresses.

use super::client::{mac, Client, Link, Socket, FALLBACK, INTERFACE, SOCKETS, UNREACHABLE, VIP};
use crate::explore::{Claim, World};
use proto::cause::{wc, Cause};
use proto::connection::State;
use proto::peer::{Addresses, Health};
use proto::settings::{PeerSettings, Setting};
use proto::time::{earliest, Duration};
use std::net::IpAddr;

pub const FIRST: u8 = 1;
pub const STANDBY: u8 = 2;
/// The server at the fallback address, which never fails.
pub const SPARE: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Command,
    /// The other end, or the connection manager, has something to say.
    Hear,
    Destroy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    PowerOff,
    TakeOver { announced: bool, listening: bool },
    Failover,
    Abort,
    Break(usize),
    GiveUp(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Work(usize, Work),
    Poll,
    Connect(usize),
    Fault(Fault),
    Wait,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Cluster {
    pub client: Client,
    /// Who has the VIP.
    pub holder: Option<u8>,
    pub listening: bool,
    pub connects: u8,
    pub faults: u8,
    /// How often time may still pass while all is well.
    pub idles: u8,
    /// How long a link has had no server, since the last fault.
    pub bereft: Duration,
    /// How long a connect has waited with no attempt in flight, since the last fault.
    pub neglected: Duration,
    /// An operator has ordered a failover, and the peer has not been up since.
    pub failing_over: bool,
    /// The address in use has changed, though its server listened and no one ordered that.
    pub left_working_address: bool,
}

impl Cluster {
    /// Both sockets have a link to the first holder of the VIP.
    pub fn linked(fallback: bool, connects: u8, faults: u8) -> Self {
        let mut addresses = Addresses::new(VIP).unwrap();
        if fallback {
            addresses.push(FALLBACK).unwrap();
        }
        let settings = PeerSettings::default().with(|setting| match setting {
            Setting::Heartbeat | Setting::Death => Some(1000),
            Setting::Connect => Some(2000),
            Setting::BackoffMin | Setting::BackoffMax => Some(800),
            Setting::Failback => None,
        });
        let mut world = Self {
            client: Client::new(addresses, settings.unwrap()),
            holder: Some(FIRST),
            listening: true,
            connects,
            faults,
            idles: 1,
            bereft: Duration::ZERO,
            neglected: Duration::ZERO,
            failing_over: false,
            left_working_address: false,
        };
        (0..SOCKETS).for_each(|index| world.client.connect(index));
        world.settle();
        assert_eq!(world.count(Socket::is_linked), SOCKETS);
        world
    }

    /// The VIP's holder has stopped listening, and one of its two links has been closed.
    pub fn refusing(connects: u8, faults: u8) -> Self {
        let mut world = Self::linked(true, connects, faults + 1);
        world.listening = false;
        world.suffer(Fault::GiveUp(1));
        world.settle();
        world
    }

    /// That socket has gone to the fallback address, and the VIP's holder listens again.
    pub fn split(connects: u8, faults: u8) -> Self {
        let mut world = Self::refusing(connects + 1, faults);
        world.take(Step::Connect(1));
        world.settle();
        world.listening = true;
        assert_eq!([VIP, FALLBACK].map(|ip| world.links_at(ip)), [1, 1]);
        world
    }

    fn settle(&mut self) {
        for _ in 0..100 {
            let Some(step) = self.work().next() else {
                break;
            };
            self.take(step);
        }
    }

    pub fn count(&self, is: impl Fn(&Socket) -> bool) -> usize {
        self.client
            .sockets
            .iter()
            .filter(|socket| is(socket))
            .count()
    }

    pub fn at_rest(&self) -> bool {
        self.work().next().is_none()
    }

    fn server(&self, link: &Link) -> Option<u8> {
        [self.holder, Some(SPARE)][usize::from(link.ip == FALLBACK)]
    }

    fn is_bereft(&self) -> bool {
        let gone = |link: Link| link.server != self.server(&link);
        self.count(|socket| socket.is_linked() && socket.link.is_some_and(gone)) > 0
    }

    fn work(&self) -> impl Iterator<Item = Step> + '_ {
        let due = |at| Some(self.client.now) >= at && at.is_some();
        let sockets = self.client.sockets.iter().enumerate();
        let steps = sockets.flat_map(move |(index, socket)| {
            let link_event = socket.link.is_some_and(|link| {
                let there = self.server(&link);
                let answers =
                    there.is_some() && link.server.is_none_or(|server| Some(server) == there);
                link.unreachable || (answers && (link.pings > 0 || !socket.is_linked()))
            });
            [
                (Work::Command, socket.notified || due(socket.deadline())),
                (Work::Hear, link_event),
                (Work::Destroy, !socket.retired.is_empty()),
            ]
            .map(|(work, due)| due.then_some(Step::Work(index, work)))
        });
        (steps.flatten()).chain(due(self.client.wake).then_some(Step::Poll))
    }

    fn hear(&mut self, index: usize) {
        let socket = &self.client.sockets[index];
        let (link, state) = (
            socket.link.unwrap(),
            socket.connection.as_ref().unwrap().state(),
        );
        let (there, client) = (self.server(&link), &mut self.client);
        match (state, there) {
            _ if link.unreachable => client.fault(index, UNREACHABLE, there),
            (State::ResolvingAddr, Some(server)) => client.resolved(index, server),
            (State::Connecting, Some(server)) if self.listening || server == SPARE => {
                client.established(index, server);
            }
            (State::Connecting, _) => client.fault(index, Cause::Refused, None),
            _ => client.answered(index),
        }
    }

    fn possible_faults(&self) -> impl Iterator<Item = Fault> + '_ {
        let take_over = |announced, listening| {
            let fault = Fault::TakeOver {
                announced,
                listening,
            };
            (fault, self.holder != Some(STANDBY))
        };
        let shared = [
            (Fault::PowerOff, self.holder == Some(FIRST)),
            take_over(true, true),
            take_over(true, false),
            take_over(false, true),
            (Fault::Failover, true),
            (Fault::Abort, self.client.peer.health() != Health::Aborted),
        ];
        let own = self
            .client
            .sockets
            .iter()
            .enumerate()
            .flat_map(|(index, socket)| {
                [
                    (Fault::Break(index), socket.is_linked()),
                    (Fault::GiveUp(index), socket.membership.is_some()),
                ]
            });
        (shared.into_iter().chain(own)).filter_map(|(fault, possible)| possible.then_some(fault))
    }

    fn suffer(&mut self, fault: Fault) {
        self.faults -= 1;
        (self.bereft, self.neglected) = (Duration::ZERO, Duration::ZERO);
        let client = &mut self.client;
        match fault {
            Fault::PowerOff => self.holder = None,
            Fault::TakeOver {
                announced,
                listening,
            } => {
                (self.holder, self.listening) = (Some(STANDBY), listening);
                if announced {
                    client.drive(|peer, cx| peer.neighbour(cx, VIP, INTERFACE, mac(STANDBY)));
                    for link in client
                        .sockets
                        .iter_mut()
                        .flat_map(|socket| &mut socket.link)
                    {
                        link.unreachable = link.server == Some(FIRST);
                    }
                }
            }
            Fault::Failover => {
                self.failing_over = true;
                client.drive(|peer, cx| peer.failover(cx));
            }
            Fault::Abort => client.drive(|peer, cx| peer.abort(cx)),
            Fault::Break(index) => client.fault(index, Cause::Completion(wc::RETRY_EXCEEDED), None),
            Fault::GiveUp(index) => {
                client.handle(index, None, |connection, _| connection.abort(Cause::Reset));
            }
        }
    }

    /// `old` was in use before the last step.
    fn judge_switch(&mut self, old: IpAddr) {
        let works = old == FALLBACK || (self.holder == Some(FIRST) && self.listening);
        let monitor = &self.client.monitor;
        self.left_working_address |= monitor.in_use != old && works && !self.failing_over;
        self.failing_over &= monitor.interrupted;
    }

    fn all_is_well(&self) -> bool {
        !self.is_bereft() && self.count(Socket::is_connecting) == 0
    }

    fn wait(&mut self) {
        let deadlines = self.client.sockets.iter().map(|socket| socket.deadline());
        // With no timer at all, the rules see the time pass.
        let next = earliest(deadlines.chain([self.client.wake]));
        let passed = next.map_or(Duration::from_secs(60), |next| next - self.client.now);
        let grow = |duration: Duration, goes_on: bool| {
            if goes_on {
                duration + passed
            } else {
                Duration::ZERO
            }
        };
        let waiting = self.count(Socket::is_connecting) > 0 && self.count(Socket::is_trying) == 0;
        self.neglected = grow(self.neglected, waiting);
        self.bereft = grow(self.bereft, self.is_bereft());
        self.idles -= u8::from(self.all_is_well());
        self.client.now = self.client.now + passed;
    }
}

impl World for Cluster {
    type Step = Step;

    fn steps(&self, steps: &mut Vec<Step>) {
        steps.extend(self.work());
        if steps.is_empty() && (self.idles > 0 || !self.all_is_well()) {
            steps.push(Step::Wait);
        }
        let admits = self.connects > 0 && self.client.peer.health() != Health::Aborted;
        let failed = |index: &usize| admits && self.client.sockets[*index].membership.is_none();
        steps.extend((0..SOCKETS).filter(failed).map(Step::Connect));
        if self.faults > 0 {
            steps.extend(self.possible_faults().map(Step::Fault));
        }
    }

    fn take(&mut self, step: Step) {
        let in_use = self.client.monitor.in_use;
        match step {
            Step::Work(index, Work::Command) => self.client.handle_command(index),
            Step::Work(index, Work::Hear) => self.hear(index),
            Step::Work(index, Work::Destroy) => self.client.destroy(index),
            Step::Poll => self.client.drive(|_, _| ()),
            Step::Connect(index) => {
                self.connects -= 1;
                self.client.connect(index);
            }
            Step::Fault(fault) => self.suffer(fault),
            Step::Wait => self.wait(),
        }
        self.judge_switch(in_use);
        if self.count(Socket::is_trying) > 0 {
            self.neglected = Duration::ZERO;
        }
    }

    fn rules() -> Vec<Claim<Self>> {
        [super::rules(), super::status::rules()].concat()
    }
}
