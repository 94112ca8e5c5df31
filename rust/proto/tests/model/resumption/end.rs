// SPDX-License-Identifier: GPL-2.0

//! One end of a resumable stream: a [`Connection`], its reader and its present link.

use crate::OPTIONS;
use arrayvec::ArrayVec;
use proto::cause::{Cause, Ending};
use proto::connection::{Connection, Disposition, LinkEvent, LinkProtocol, State};
use proto::dialect::Transmit;
use proto::peer::PeerCommand;
use proto::settings::PeerSettings;
use proto::time::Time;
use proto::window::{CONTROL_CREDITS, RECEIVES};
use proto::wire::{Header, Hello, Proposal, Side, Terms, MIN_ORDER};
use std::net::Ipv4Addr;

/// A header, and at most one byte. That byte is its own offset in the stream.
pub type Message = ArrayVec<u8, { Header::COUNTED_LEN + 1 }>;

/// A wrong that shows in a step, and not in the state after it.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Wrong {
    Byte,
    DeadlineIgnored,
    NoReceive,
    ReleasedTwice,
    Violation,
}

/// What is at the other end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Far {
    /// The other end's present link.
    Joined,
    /// The connector's successor, which has yet to get the reply.
    Awaited,
    /// Nothing. Sends may still complete, as on iWARP, and a disconnect may or may not come.
    Gone,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Link {
    pub far: Far,
    /// The messages that the software has yet to see.
    pub inbox: Vec<Message>,
    /// The payload of each send that has not completed.
    pub sends: ArrayVec<u8, RECEIVES>,
    pub receives: usize,
}

impl Link {
    fn new(far: Far, receives: usize) -> Self {
        Self {
            far,
            inbox: Vec::new(),
            sends: ArrayVec::new(),
            receives,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct End {
    pub connection: Connection,
    pub link: Option<Link>,
    /// How many bytes have been read, and how many messages of one byte wait for the reader.
    pub read: u8,
    pub held: u8,
    /// The bytes before this offset have been freed.
    pub released: u64,
    pub wrong: Option<Wrong>,
}

fn protocol(now: Time, side: Side) -> LinkProtocol {
    let request = Proposal::request(1, u16::MAX, &PeerSettings::default());
    let hello = Hello {
        resumable: true,
        ..request.native.unwrap()
    };
    let ours = Proposal {
        native: Some(hello),
        beegfs: None,
    };
    LinkProtocol::new(now, side, (&ours, &Terms::Native(hello)), 0, false).unwrap()
}

impl End {
    /// An end whose part of the first handshake is done. The acceptor has had no confirmation.
    pub fn new(now: Time, side: Side) -> Self {
        let connection = match side {
            Side::Acceptor => Connection::accept(now, OPTIONS, protocol(now, side)),
            Side::Connector => {
                let settings = PeerSettings::default();
                let mut connection = Connection::connect(now, OPTIONS, &settings);
                let attempt = PeerCommand::Attempt(Ipv4Addr::LOCALHOST.into());
                connection.handle_command(now, &settings, Some(attempt));
                connection.handle_link_event(now, LinkEvent::AddrResolved);
                connection.handle_link_event(now, LinkEvent::RouteResolved);
                connection.handle_reply(protocol(now, side), true);
                connection
            }
        };
        Self {
            connection,
            link: Some(Link::new(Far::Joined, RECEIVES)),
            read: 0,
            held: 0,
            released: 0,
            wrong: None,
        }
    }

    pub fn require(&mut self, right: bool, wrong: Wrong) {
        self.wrong = self.wrong.or((!right).then_some(wrong));
    }

    pub fn far(&self) -> Option<Far> {
        self.link.as_ref().map(|link| link.far)
    }

    pub fn state(&self) -> State {
        self.connection.state()
    }

    pub fn failure(&self) -> Option<Cause> {
        self.connection.phase().failure()
    }

    /// Whether no message and no completion waits.
    pub fn is_quiet(&self) -> bool {
        (self.link.iter()).all(|link| link.inbox.is_empty() && link.sends.is_empty())
    }

    /// Gives the stream a new link. Returns whether it took it.
    pub fn succeed(&mut self, now: Time, side: Side, far: Far) -> bool {
        let Some(receives) = self.connection.handle_successor(protocol(now, side)) else {
            return false;
        };
        self.link = Some(Link::new(far, receives + usize::from(CONTROL_CREDITS)));
        true
    }

    pub fn receive(&mut self, now: Time) {
        let Some(link) = &mut self.link else { return };
        let (message, offset) = (link.inbox.remove(0), self.connection.received());
        match self.connection.handle_message(now, &message) {
            Disposition::Keep => (link.receives, self.held) = (link.receives - 1, self.held + 1),
            Disposition::Repost => self.connection.handle_reposted(),
        }
        let byte = message.get(Header::COUNTED_LEN);
        self.require(
            byte.is_none_or(|byte| u64::from(*byte) == offset),
            Wrong::Byte,
        );
        self.settle();
    }

    pub fn complete(&mut self, now: Time) {
        let payload = self.link.as_mut().unwrap().sends.remove(0);
        self.connection.handle_completion(now, payload.into());
        self.settle();
    }

    pub fn read(&mut self) {
        (self.read, self.held) = (self.read + 1, self.held - 1);
        if let Some(link) = &mut self.link {
            link.receives += 1;
        }
        self.connection.handle_read(1);
        self.connection.handle_released();
    }

    pub fn ping(&mut self, now: Time) {
        (self.connection).handle_command(now, &PeerSettings::default(), Some(PeerCommand::Ping));
    }

    /// Posts the next message, if one is due and the send queue has room.
    pub fn post(&mut self) -> Option<Message> {
        self.settle();
        let link = self.link.as_mut().filter(|link| !link.sends.is_full())?;
        let sent = self.connection.sent();
        let transmit = (self.connection).poll_transmit(sent.unsent().min(1), MIN_ORDER..=MIN_ORDER);
        let Some(Transmit::Send {
            header,
            header_len,
            payload,
            ..
        }) = transmit
        else {
            self.settle();
            return None;
        };
        link.sends.push(payload as u8);
        self.require(payload == 0 || sent.posted >= self.released, Wrong::Byte);
        let bytes = (sent.posted as u8..).take(payload);
        Some(header.into_iter().take(header_len).chain(bytes).collect())
    }

    /// Takes a message from the network.
    pub fn arrive(&mut self, message: Message) {
        let link = self.link.as_mut().unwrap();
        let has_receive = link.inbox.len() < link.receives;
        if has_receive {
            link.inbox.push(message);
        }
        self.require(has_receive, Wrong::NoReceive);
    }

    /// Follows each event.
    fn settle(&mut self) {
        let released = self.connection.released();
        self.require(released >= self.released, Wrong::ReleasedTwice);
        self.released = released;
        if let Some(ending) = self.connection.poll_ending() {
            let is_breach = matches!(ending, Ending::Failed(cause) if cause.is_breach());
            self.require(!is_breach, Wrong::Violation);
            self.link = None;
        }
    }
}
