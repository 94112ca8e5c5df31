// SPDX-License-Identifier: GPL-2.0

//! The connection managers, the queue pairs, and the network between them.

use arrayvec::ArrayVec;
use proto::cause::{cm, wc, Cause};
use proto::connection::{LinkEvent, LinkProtocol};
use proto::time::Time;
use proto::wire::{
    Header, Hello, Proposal, Rejection, Side, Terms, MIN_CONTROL_CREDITS, MIN_ORDER,
};

/// The most bytes in one message, and in one receive.
pub const PAYLOAD: usize = 2;

const REJECT_TIMEOUT: i32 = 4;
const REJECT_INVALID_SERVICE: i32 = 8;
const REJECT_CONSUMER: i32 = 28;

/// Names an [`Endpoint`]. None is used twice.
pub type Id = usize;
pub type Message = ArrayVec<u8, { Header::LEN + PAYLOAD }>;
pub type Payload = ArrayVec<u8, PAYLOAD>;

/// The byte at `offset` in the stream that `id` sends. No two are the same.
pub fn byte(id: Id, offset: u8) -> u8 {
    16 * id as u8 + offset
}

/// The sizes of a link, the same at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Shape {
    pub data_credits: u8,
    /// The most bytes that one send gathers, and that one receive is filled up to.
    pub payload: u8,
    pub either_first: bool,
}

impl Shape {
    /// The depth of each queue.
    pub fn depth(self) -> u8 {
        self.data_credits + MIN_CONTROL_CREDITS
    }

    /// The sequence numbers differ, and both wrap.
    fn hello(self, connector: bool) -> Hello {
        Hello {
            order: MIN_ORDER,
            probe: false,
            lowers_mtu: false,
            resumable: false,
            several_ports: false,
            regions: false,
            either_first: self.either_first,
            ack_exponent: 0,
            data_credits: self.data_credits,
            control_credits: MIN_CONTROL_CREDITS,
            sequence: u16::MAX - u16::from(connector),
            link_timeout: 0,
            node: 1,
        }
    }

    pub fn protocol(self, now: Time, side: Side) -> LinkProtocol {
        let connector = side == Side::Connector;
        let ours = Proposal {
            native: Some(self.hello(connector)),
            beegfs: None,
        };
        let theirs = Terms::Native(Hello::decode(&self.hello(!connector).encode()).unwrap());
        LinkProtocol::new(now, side, (&ours, &theirs), 0, false).unwrap()
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Completion {
    Received(Message),
    Sent,
    Failed(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Stage {
    #[default]
    Idle,
    /// This event is to come.
    Resolving(LinkEvent),
    Requesting,
    Replying,
    Connected,
    Destroyed,
}

/// A message between connection managers. They arrive in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Packet {
    Request { from: Id },
    Reply { from: Id, to: Id },
    Ready { to: Id },
    Refused { to: Id },
    Busy { to: Id },
    Goodbye { from: Id, to: Id },
}

/// A CM id with its queue pair.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Endpoint {
    pub stage: Stage,
    pub remote: Option<Id>,
    pub progress: Option<LinkEvent>,
    pub ending: Option<Cause>,
    pub receives: u8,
    /// The payload length of each send that has not completed.
    pub sends: Vec<u8>,
    /// Sends that have not arrived.
    pub outbox: Vec<Message>,
    /// Acknowledgements on their way here.
    pub acks: u8,
    pub completions: Vec<Completion>,
    pub failed: bool,
    /// All that it sends is lost, and no completion says so.
    pub muted: bool,
    /// The bytes that its socket took from the caller, and that reached it.
    pub written: u8,
    pub arrived: u8,
}

impl Endpoint {
    pub fn lives(&self) -> bool {
        self.stage != Stage::Destroyed
    }

    pub fn works(&self) -> bool {
        self.lives() && !self.failed
    }

    pub fn fail(&mut self) {
        (self.failed, self.acks) = (true, 0);
        self.completions
            .push(Completion::Failed(wc::RETRY_EXCEEDED));
    }

    pub fn end(&mut self, event: u32, status: i32, data: &[u8]) {
        (self.ending).get_or_insert(Cause::from_cm(event, status, data));
    }

    /// Drops what its socket will never take, now that it waits to be destroyed.
    pub fn unheeded(&mut self) {
        (self.progress, self.ending, self.acks) = (None, None, 0);
        self.completions.clear();
        self.sends.clear();
        if matches!(self.stage, Stage::Resolving(_)) {
            self.stage = Stage::Idle;
        }
    }

    /// The handshake is over, by its last packet or by a message that overtook it.
    pub fn confirm(&mut self) {
        if self.stage == Stage::Replying {
            (self.stage, self.progress) = (Stage::Connected, Some(LinkEvent::Established));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Fabric {
    pub endpoints: Vec<Endpoint>,
    pub packets: Vec<Packet>,
}

impl Fabric {
    pub fn create(&mut self, stage: Stage, remote: Option<Id>) -> Id {
        self.endpoints.push(Endpoint {
            stage,
            remote,
            ..Endpoint::default()
        });
        self.endpoints.len() - 1
    }

    pub fn destroy(&mut self, id: Id) {
        if let Some(to) = self.endpoints[id].remote {
            self.send(id, Packet::Goodbye { from: id, to });
        }
        let endpoint = &mut self.endpoints[id];
        *endpoint = Endpoint {
            stage: Stage::Destroyed,
            written: endpoint.written,
            arrived: endpoint.arrived,
            ..Endpoint::default()
        };
    }

    pub fn send(&mut self, from: Id, packet: Packet) {
        if !self.endpoints[from].muted {
            self.inject(packet);
        }
    }

    pub fn inject(&mut self, packet: Packet) {
        if let Err(at) = self.packets.binary_search(&packet) {
            self.packets.insert(at, packet);
        }
    }

    /// Takes any packet but a request, which is for the listener.
    pub fn arrive(&mut self, packet: Packet) {
        match packet {
            Packet::Request { .. } => unreachable!(),
            Packet::Reply { from, to } => {
                let endpoint = &mut self.endpoints[to];
                if endpoint.stage == Stage::Requesting && endpoint.ending.is_none() {
                    (endpoint.stage, endpoint.remote) = (Stage::Connected, Some(from));
                }
                if endpoint.remote == Some(from) {
                    // A repeated reply raises the event again, which the real one spares us.
                    endpoint.progress = Some(LinkEvent::Established);
                    self.send(to, Packet::Ready { to: from });
                } else {
                    self.send(to, Packet::Goodbye { from: to, to: from });
                }
            }
            Packet::Ready { to } => self.endpoints[to].confirm(),
            Packet::Refused { to } => {
                self.endpoints[to].end(cm::REJECTED, REJECT_INVALID_SERVICE, &[]);
            }
            Packet::Busy { to } => {
                self.endpoints[to].end(cm::REJECTED, REJECT_CONSUMER, &Rejection::Busy.encode());
            }
            Packet::Goodbye { from, to } => match &mut self.endpoints[to] {
                endpoint if endpoint.stage == Stage::Requesting => {
                    endpoint.end(cm::REJECTED, REJECT_TIMEOUT, &[])
                }
                endpoint if endpoint.remote == Some(from) => endpoint.end(cm::DISCONNECTED, 0, &[]),
                _ => {}
            },
        }
    }

    /// Moves the oldest send of `id` across. Returns false if no receive was posted for it.
    pub fn deliver(&mut self, id: Id) -> bool {
        let message = self.endpoints[id].outbox.remove(0);
        let remote = self.endpoints[id].remote.unwrap();
        let to = &mut self.endpoints[remote];
        let Some(receives) = to.receives.checked_sub(1) else {
            return false;
        };
        to.receives = receives;
        to.arrived += (message.len() - Header::LEN) as u8;
        to.completions.push(Completion::Received(message));
        self.endpoints[id].acks += u8::from(!to.muted);
        true
    }

    /// Whether what `id` sends can arrive.
    pub fn reaches(&self, id: Id) -> bool {
        let endpoint = &self.endpoints[id];
        endpoint.works()
            && !endpoint.muted
            && endpoint.remote.is_some_and(|to| self.endpoints[to].works())
    }

    /// Forgets what can no longer have an effect, so that equal states look equal.
    pub fn prune(&mut self) {
        for id in 0..self.endpoints.len() {
            if !self.reaches(id) {
                self.endpoints[id].outbox.clear();
            }
        }
        self.packets.retain(|packet| match *packet {
            Packet::Request { .. } => true,
            Packet::Reply { from, to } => {
                self.endpoints[from].lives() || self.endpoints[to].lives()
            }
            Packet::Ready { to } => self.endpoints[to].stage == Stage::Replying,
            Packet::Refused { to } | Packet::Busy { to } => {
                self.endpoints[to].stage == Stage::Requesting
            }
            Packet::Goodbye { to, .. } => self.endpoints[to].lives(),
        });
    }
}
