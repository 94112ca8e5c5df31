// SPDX-License-Identifier: GPL-2.0

//! The module's netlink commands.

use std::net::IpAddr;

use crate::model::{
    self, Access, AccessReport, Checkup, Definition, Event, Limits, LimitsReport, Peer, Ping,
    RemoteClient, Rule, RuleEntry, Selection, Settings, Traffic,
};
use crate::netlink::{Attributes, Family, Message, NetlinkError, NetlinkSocket, Refusal, Request};
use crate::uapi::{self, checkup, command, drain, info, peer, ping, rule, socket};

/// A request with so many fits in a socket's default buffer.
const IDS_PER_REQUEST: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the rdmasock module is not loaded; load it with `modprobe rdmasock`")]
    NotLoaded,
    #[error(transparent)]
    Netlink(#[from] NetlinkError),
}

pub struct Info {
    pub protocol: u32,
    pub defaults: Settings,
    /// Absent if the module is too old to carry connections.
    pub counters: Option<CarryCounters>,
    pub totals: Option<Totals>,
}

/// Those of the whole namespace.
#[derive(Debug)]
pub struct Totals {
    pub traffic: Traffic,
    pub clients_lost: u64,
    pub rejected: u64,
}

impl Totals {
    fn decode(attributes: &Attributes) -> Result<Option<Self>, NetlinkError> {
        let Some(traffic) = attributes.nests(info::TRAFFIC, Traffic::decode)?.pop() else {
            return Ok(None);
        };
        Ok(Some(Self {
            traffic,
            clients_lost: attributes.require(info::CLIENTS_LOST)?,
            rejected: attributes.require(info::REJECTED)?,
        }))
    }
}

#[derive(Debug)]
pub struct CarryCounters {
    pub carried: u64,
    pub fallbacks: u64,
    pub resets: u64,
    pub missed: u64,
}

impl CarryCounters {
    fn decode(attributes: &Attributes) -> Result<Option<Self>, NetlinkError> {
        let Some(carried) = attributes.get(info::CARRIED)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            carried,
            fallbacks: attributes.get(info::FALLBACKS)?.unwrap_or(0),
            resets: attributes.get(info::RESETS)?.unwrap_or(0),
            missed: attributes.get(info::MISSED)?.unwrap_or(0),
        }))
    }
}

pub enum Notice {
    Event(Box<Event>),
    /// Events were lost: the reader fell behind, or the kernel had no memory for one.
    Overrun,
    Unloaded,
}

pub struct Client {
    socket: NetlinkSocket,
    family: Family,
}

impl Client {
    pub fn open() -> Result<Self, OpenError> {
        let mut socket = NetlinkSocket::open()?;
        let family = Family::find(&mut socket, uapi::FAMILY)?.ok_or(OpenError::NotLoaded)?;
        Ok(Self { socket, family })
    }

    pub fn info(&mut self) -> Result<Info, NetlinkError> {
        self.get(Request::new(command::INFO_GET), |attributes| {
            let defaults = attributes
                .nest(info::DEFAULTS)?
                .ok_or(NetlinkError::Missing(info::DEFAULTS.name))?;
            Ok(Info {
                protocol: attributes.require(info::PROTOCOL)?,
                defaults: Settings::decode(&defaults)?,
                counters: CarryCounters::decode(attributes)?,
                totals: Totals::decode(attributes)?,
            })
        })
    }

    pub fn peer(&mut self, name: &str) -> Result<Peer, NetlinkError> {
        self.get(
            Request::new(command::PEER_GET).string(peer::NAME, name),
            Peer::decode,
        )
    }

    /// Named peers by name, then implicit ones by address.
    pub fn peers(&mut self) -> Result<Vec<Peer>, NetlinkError> {
        let mut peers = self.dump(command::PEER_GET, Peer::decode)?;
        peers.sort_by_cached_key(|peer| {
            (
                peer.definition.name.parse::<IpAddr>().ok(),
                peer.definition.name.clone(),
            )
        });
        Ok(peers)
    }

    pub fn sockets(&mut self) -> Result<Vec<model::Socket>, NetlinkError> {
        self.dump(command::SOCKET_GET, model::Socket::decode)
    }

    /// Those that have gone meanwhile are passed over.
    pub fn kill(&mut self, sockets: &[model::Socket]) -> Result<(), NetlinkError> {
        sockets.chunks(IDS_PER_REQUEST).try_for_each(|sockets| {
            let add = |request: Request, it: &model::Socket| {
                request.bytes(socket::TARGET, it.id.to_ne_bytes())
            };
            self.send(sockets.iter().fold(Request::new(command::SOCKET_KILL), add))
        })
    }

    /// By address.
    pub fn clients(&mut self) -> Result<Vec<RemoteClient>, NetlinkError> {
        let mut clients = self
            .dump(command::CLIENT_GET, RemoteClient::decode)
            .map_err(detect_old_module)?;
        clients.sort_by_key(|client| client.status.address);
        Ok(clients)
    }

    /// Adds or sets a peer.
    pub fn define(&mut self, command: u8, definition: &Definition) -> Result<(), NetlinkError> {
        self.socket
            .call(self.family.id, &definition.request(command))
            .map(drop)
    }

    /// Sends a command that takes only a peer's name.
    pub fn order(&mut self, command: u8, name: &str) -> Result<(), NetlinkError> {
        self.socket
            .call(
                self.family.id,
                &Request::new(command).string(peer::NAME, name),
            )
            .map(drop)
    }

    /// Named rules, then run rules.
    pub fn rules(&mut self) -> Result<Vec<RuleEntry>, NetlinkError> {
        self.dump(command::CARRY_GET, RuleEntry::decode)
            .map_err(detect_old_module)
    }

    pub fn named_rules(&mut self) -> Result<Vec<Rule>, NetlinkError> {
        let named = self.rules()?.into_iter().filter(RuleEntry::is_named);
        Ok(named.map(|entry| entry.rule).collect())
    }

    /// Adds or sets a named rule.
    pub fn define_rule(&mut self, command: u8, rule: &Rule) -> Result<(), NetlinkError> {
        self.send(rule.request(command))
    }

    pub fn delete_rule(&mut self, name: &str) -> Result<(), NetlinkError> {
        self.send(Request::new(command::CARRY_DEL).string(rule::NAME, name))
    }

    /// Makes a run rule for this process and its later descendants.
    pub fn carry_descendants(&mut self, selection: &Selection) -> Result<(), NetlinkError> {
        self.send(selection.encode(Request::new(command::CARRY_RUN)))
    }

    pub fn access(&mut self) -> Result<AccessReport, NetlinkError> {
        (self.get(Request::new(command::ACCESS_GET), AccessReport::decode))
            .map_err(detect_old_module)
    }

    pub fn set_access(&mut self, access: &Access) -> Result<(), NetlinkError> {
        self.send(access.request())
    }

    pub fn limits(&mut self) -> Result<LimitsReport, NetlinkError> {
        (self.get(Request::new(command::LIMITS_GET), LimitsReport::decode))
            .map_err(detect_old_module)
    }

    pub fn set_limits(&mut self, limits: &Limits) -> Result<(), NetlinkError> {
        self.send(limits.request())
    }

    fn send(&mut self, request: Request) -> Result<(), NetlinkError> {
        self.socket
            .call(self.family.id, &request)
            .map(drop)
            .map_err(detect_old_module)
    }

    pub fn ping(
        &mut self,
        address: IpAddr,
        port: Option<u16>,
        timeout_ms: Option<u32>,
    ) -> Result<Ping, NetlinkError> {
        let request = Request::new(command::PING)
            .address(ping::ADDRESS, address)
            .optional(ping::PORT, port.map(u16::to_ne_bytes))
            .optional(ping::TIMEOUT_MS, timeout_ms.map(u32::to_ne_bytes));
        self.get(request, |attributes| {
            Ping::decode(attributes, address, port)
        })
    }

    /// It must follow a knock.
    pub fn checkup(&mut self, address: IpAddr) -> Result<Checkup, NetlinkError> {
        let request = Request::new(command::CHECKUP).address(checkup::ADDRESS, address);
        self.get(request, Checkup::decode)
            .map_err(detect_old_module)
    }

    pub fn drains(&mut self) -> Result<Vec<IpAddr>, NetlinkError> {
        self.dump(command::DRAIN_GET, |entry| entry.require(drain::ADDRESS))
            .map_err(detect_old_module)
    }

    /// Begins or ends a drain.
    pub fn order_drain(&mut self, command: u8, address: IpAddr) -> Result<(), NetlinkError> {
        self.send(Request::new(command).address(drain::ADDRESS, address))
    }

    pub fn subscribe(mut self) -> Result<Subscription, NetlinkError> {
        // An unload ends the membership of the module's own group without a word.
        self.socket.subscribe(Family::ANNOUNCEMENTS)?;
        self.socket.subscribe(self.family.group(uapi::EVENTS)?)?;
        Ok(Subscription(self))
    }

    fn get<T>(
        &mut self,
        request: Request,
        decode: impl Fn(&Attributes) -> Result<T, NetlinkError>,
    ) -> Result<T, NetlinkError> {
        let reply = self.socket.call(self.family.id, &request)?;
        decode(
            &reply
                .ok_or(NetlinkError::Missing("a reply"))?
                .attributes()?,
        )
    }

    fn dump<T>(
        &mut self,
        command: u8,
        decode: impl Fn(&Attributes) -> Result<T, NetlinkError>,
    ) -> Result<Vec<T>, NetlinkError> {
        let replies = self.socket.dump(self.family.id, &Request::new(command))?;
        replies
            .iter()
            .map(|reply: &Message| decode(&reply.attributes()?))
            .collect()
    }
}

/// None if the loaded module is too old for the request, as after an upgrade of the packages.
pub fn unless_too_old<T>(result: Result<T, NetlinkError>) -> Result<Option<T>, NetlinkError> {
    match result {
        Err(NetlinkError::UnknownCommand) => Ok(None),
        result => result.map(Some),
    }
}

/// Generic netlink refuses a command that the family lacks, and gives no message.
fn detect_old_module(error: NetlinkError) -> NetlinkError {
    match error {
        NetlinkError::Refused(Refusal {
            errno: libc::EOPNOTSUPP,
            message: None,
            ..
        }) => NetlinkError::UnknownCommand,
        other => other,
    }
}

pub struct Subscription(Client);

impl Subscription {
    pub fn wait(&mut self) -> Result<Notice, NetlinkError> {
        let Client { socket, family } = &mut self.0;
        loop {
            let message = match socket.notification() {
                Err(error) if error.errno() == Some(libc::ENOBUFS) => return Ok(Notice::Overrun),
                result => result?,
            };
            if message.is(family.id, command::EVENT) {
                return Ok(Notice::Event(Event::decode(&message.attributes()?)?.into()));
            }
            if family.is_removed_by(&message)? {
                return Ok(Notice::Unloaded);
            }
        }
    }
}
