// SPDX-License-Identifier: GPL-2.0

//! A [`Connection`] between a caller and the fabric. It makes no decision of its own.

use super::fabric::{byte, Completion, Fabric, Id, Packet, Payload, Shape, Stage};
use crate::OPTIONS;
use proto::cause::{Cause, Ending};
use proto::connection::{Action, Connection, Disposition, LinkEvent, State};
use proto::dialect::Transmit;
use proto::peer::PeerCommand;
use proto::settings::{PeerSettings, Setting};
use proto::time::Time;
use proto::wire::{Header, Side, MIN_ORDER};
use std::net::Ipv4Addr;

/// A connect outlasts one silent step of an attempt, but not two.
fn settings() -> PeerSettings {
    let connect_ms = |setting| (setting == Setting::Connect).then_some(3000);
    PeerSettings::default().with(connect_ms).unwrap()
}

/// A wrong that shows in a step, and not in the state after it.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Wrong {
    DeadlineIgnored,
    ErrorIgnored,
    FreedTwice,
    NoReceive,
    Byte,
}

/// All that is outside the sockets.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Outside {
    pub now: Time,
    pub shape: Shape,
    pub fabric: Fabric,
    /// There has been a fault, or a caller has given a connection up.
    pub disturbed: bool,
    pub wrong: Option<Wrong>,
}

impl Outside {
    pub fn require(&mut self, right: bool, wrong: Wrong) {
        self.wrong = self.wrong.or((!right).then_some(wrong));
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Socket {
    pub connection: Connection,
    pub link: Option<Id>,
    /// The links that wait to be destroyed.
    pub retired: Vec<Id>,
    /// The endpoints here and there, once the stream has been opened.
    pub between: Option<(Id, Id)>,
    pub inbound: Vec<Payload>,
    pub read: u8,
    /// No message has come since the peer last asked for a heartbeat.
    pub asking: bool,
}

impl Socket {
    fn new(connection: Connection, link: Option<Id>) -> Self {
        Self {
            connection,
            link,
            retired: Vec::new(),
            between: None,
            inbound: Vec::new(),
            read: 0,
            asking: false,
        }
    }

    pub fn connect(now: Time) -> Self {
        Self::new(Connection::connect(now, OPTIONS, &settings()), None)
    }

    /// The caller connects again.
    pub fn reconnect(&mut self, out: &mut Outside) {
        self.connection.abort(Cause::Reset);
        self.settle(out);
        *self = Self {
            retired: std::mem::take(&mut self.retired),
            ..Self::connect(out.now)
        };
    }

    /// The socket for a request that the listener takes.
    pub fn accept(out: &mut Outside, to: Id) -> Self {
        let from = out.fabric.create(Stage::Replying, Some(to));
        out.fabric.endpoints[from].receives = out.shape.depth();
        out.fabric.send(from, Packet::Reply { from, to });
        let link = out.shape.protocol(out.now, Side::Acceptor);
        Self::new(Connection::accept(out.now, OPTIONS, link), Some(from))
    }

    /// Whether the dialect is agreed, so that completions are taken.
    pub fn has_protocol(&self) -> bool {
        self.connection.credits().is_some()
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.connection.poll_timeout().is_some_and(|at| at <= now)
    }

    pub fn is_woken(&self, out: &Outside) -> bool {
        let has_events = |id: Id| {
            let endpoint = &out.fabric.endpoints[id];
            let completions = self.has_protocol() && !endpoint.completions.is_empty();
            completions || endpoint.progress.is_some() || endpoint.ending.is_some()
        };
        self.link.is_some_and(has_events) || self.is_due(out.now)
    }

    /// What the work item does.
    pub fn run(&mut self, out: &mut Outside) {
        while let Some(id) = self.link {
            let endpoint = &mut out.fabric.endpoints[id];
            let ending = || endpoint.ending.take().map(LinkEvent::Fault);
            let event = endpoint.progress.take().or_else(ending);
            self.take_completions(out);
            let Some(event) = event else { break };
            self.handle_link_event(out, event);
        }
        self.connection.handle_timeout(out.now);
        self.transmit(out);
        out.require(!self.is_due(out.now), Wrong::DeadlineIgnored);
    }

    pub fn command(&mut self, out: &mut Outside, command: PeerCommand) {
        self.asking |= command == PeerCommand::Ping;
        let action = (self.connection).handle_command(out.now, &settings(), Some(command));
        self.carry_out(out, action);
        self.transmit(out);
        let failed = matches!(command, PeerCommand::Fail(_));
        out.require(!failed || self.link.is_none(), Wrong::ErrorIgnored);
    }

    pub fn attempt(&mut self, out: &mut Outside) {
        self.command(out, PeerCommand::Attempt(Ipv4Addr::LOCALHOST.into()));
    }

    fn handle_link_event(&mut self, out: &mut Outside, event: LinkEvent) {
        let incomplete = self.connection.is_open() && !self.connection.is_complete();
        let action = self.connection.handle_link_event(out.now, event);
        self.carry_out(out, action);
        if let LinkEvent::Fault(cause) = event {
            let told = !incomplete || self.connection.phase().failure() == Some(cause);
            out.require(told && self.link.is_none(), Wrong::ErrorIgnored);
        }
    }

    fn carry_out(&mut self, out: &mut Outside, action: Option<Action>) {
        let fabric = &mut out.fabric;
        match (action, self.link) {
            (Some(Action::ResolveAddr(_)), None) => {
                self.link = Some(fabric.create(Stage::Resolving(LinkEvent::AddrResolved), None));
            }
            (Some(Action::ResolveRoute), Some(id)) => {
                fabric.endpoints[id].stage = Stage::Resolving(LinkEvent::RouteResolved);
            }
            (Some(Action::Connect(_)), Some(id)) => {
                let endpoint = &mut fabric.endpoints[id];
                (endpoint.stage, endpoint.receives) = (Stage::Requesting, out.shape.depth());
                fabric.send(id, Packet::Request { from: id });
            }
            (Some(Action::ReadReply), Some(_)) => {
                let link = out.shape.protocol(out.now, Side::Connector);
                self.connection.handle_reply(link, true);
            }
            _ => out.require(action.is_none(), Wrong::FreedTwice),
        }
        self.settle(out);
    }

    /// Follows each event.
    fn settle(&mut self, out: &mut Outside) {
        if let Some(ending) = self.connection.poll_ending() {
            let linkless = matches!(ending, Ending::GaveUp(_));
            out.require(self.link.is_some() || linkless, Wrong::FreedTwice);
            self.retired.extend(self.link.take());
            self.asking = false;
        }
        let resetting = self.link.is_some() && self.connection.phase().failure().is_some();
        out.disturbed |= resetting;
        if let (Some(id), true) = (self.link, self.connection.is_open() || resetting) {
            // A stream that went on over a second link would keep its first ends.
            (self.between).get_or_insert((id, out.fabric.endpoints[id].remote.unwrap()));
        }
    }

    fn take_completions(&mut self, out: &mut Outside) {
        while let Some(id) = self.link.filter(|_| self.has_protocol()) {
            let endpoint = &mut out.fabric.endpoints[id];
            if endpoint.completions.is_empty() {
                break;
            }
            match endpoint.completions.remove(0) {
                Completion::Failed(status) => {
                    self.handle_link_event(out, LinkEvent::Fault(Cause::Completion(status)));
                }
                Completion::Sent => {
                    let payload = endpoint.sends.remove(0);
                    self.connection.handle_completion(out.now, payload.into());
                }
                Completion::Received(message) => {
                    endpoint.confirm();
                    self.asking = false;
                    match self.connection.handle_message(out.now, &message) {
                        Disposition::Keep => self.keep(out, &message[Header::LEN..]),
                        Disposition::Repost => {
                            endpoint.receives += 1;
                            self.connection.handle_reposted();
                        }
                    }
                }
            }
            self.settle(out);
        }
    }

    /// Queues a payload. In a crowd, one that fits joins the last and frees its receive.
    fn keep(&mut self, out: &mut Outside, bytes: &[u8]) {
        let crowded = self.inbound.len() >= usize::from(out.shape.data_credits / 2);
        let fits = |last: &&mut Payload| last.len() + bytes.len() <= out.shape.payload.into();
        match self.inbound.last_mut().filter(fits).filter(|_| crowded) {
            Some(last) => {
                last.extend(bytes.iter().copied());
                self.release(out);
            }
            None => self.inbound.push(bytes.try_into().unwrap()),
        }
    }

    fn release(&mut self, out: &mut Outside) {
        if let Some(id) = self.link {
            out.fabric.endpoints[id].receives += 1;
            self.connection.handle_released();
        }
    }

    fn transmit(&mut self, out: &mut Outside) {
        while let Some(id) = self.link {
            let (endpoint, sent) = (&mut out.fabric.endpoints[id], self.connection.sent());
            let gatherable = sent.unsent().min(out.shape.payload.into());
            if endpoint.sends.len() == usize::from(out.shape.depth()) {
                break;
            }
            let transmit = (self.connection).poll_transmit(gatherable, MIN_ORDER..=MIN_ORDER);
            let Some(Transmit::Send {
                header,
                header_len,
                payload,
                ..
            }) = transmit
            else {
                break;
            };
            let bytes = (sent.posted as u8..).take(payload).map(|at| byte(id, at));
            (endpoint.outbox).push(header.into_iter().take(header_len).chain(bytes).collect());
            endpoint.sends.push(payload as u8);
        }
        self.settle(out);
    }

    /// Writes one byte.
    pub fn write(&mut self, out: &mut Outside) {
        self.connection.handle_write(out.now, 1);
        out.fabric.endpoints[self.link.unwrap()].written += 1;
        self.transmit(out);
    }

    /// Reads the oldest message.
    pub fn read(&mut self, out: &mut Outside) {
        let source = self.between.map(|(_, there)| there);
        for got in self.inbound.remove(0) {
            let wanted = source.map(|id| byte(id, self.read));
            out.require(Some(got) == wanted, Wrong::Byte);
            self.read += 1;
            self.connection.handle_read(1);
        }
        self.release(out);
        self.transmit(out);
    }

    pub fn shutdown(&mut self, out: &mut Outside) {
        self.connection.shutdown(false, true);
        self.transmit(out);
    }

    pub fn close(&mut self, out: &mut Outside) {
        out.disturbed |= self.between.is_none();
        self.connection.close(out.now, false);
        self.inbound.clear();
        self.transmit(out);
    }

    pub fn state(&self) -> State {
        self.connection.state()
    }

    pub fn failure(&self) -> Option<Cause> {
        self.connection.phase().failure()
    }

    pub fn unsent(&self) -> usize {
        self.link.map_or(0, |_| self.connection.sent().unsent())
    }
}
