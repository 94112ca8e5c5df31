// SPDX-License-Identifier: GPL-2.0

//! The commands on peers.

use super::{address, chosen_name, rails, state_number, ADDRESS};
use crate::explain::put_cause;
use crate::peer::{Peer, Peers, TableError};
use crate::{clock, dialect, params};
use core::ops::RangeInclusive;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::context::without_io;
use knet::genetlink::{Attribute, Dump, Failure, Message, Request, Rule};
use knet::namespace::PerNet;
use proto::local_port::InterfaceName;
use proto::peer::{AddressError, AddressStatus, Addresses, Health, Name, OUTAGE_LIMITS_MS};
use proto::settings::{PeerSettings, Setting};
use proto::wire::Sizes;

const fn attribute_of(setting: Setting) -> u32 {
    match setting {
        Setting::Heartbeat => sys::RDMASOCK_A_PEER_HEARTBEAT_MS,
        Setting::Death => sys::RDMASOCK_A_PEER_DEATH_MS,
        Setting::Connect => sys::RDMASOCK_A_PEER_CONNECT_MS,
        Setting::BackoffMin => sys::RDMASOCK_A_PEER_BACKOFF_MIN_MS,
        Setting::BackoffMax => sys::RDMASOCK_A_PEER_BACKOFF_MAX_MS,
        Setting::Failback => sys::RDMASOCK_A_PEER_FAILBACK_MS,
    }
}

const fn rule_of(setting: Setting) -> (u32, Rule) {
    let range = setting.range();
    let min = if setting.optional() {
        0
    } else {
        *range.start()
    };
    (attribute_of(setting), Rule::U32(min, *range.end()))
}

const fn within(range: RangeInclusive<u32>) -> Rule {
    Rule::U32(*range.start(), *range.end())
}

static_assert!(Name::MAX_LEN == sys::RDMASOCK_MAX_NAME_LEN as usize);
static_assert!(Addresses::MAX == sys::RDMASOCK_MAX_ADDRESSES as usize);

pub(super) const NAME: &[(u32, Rule)] = &[(
    sys::RDMASOCK_A_PEER_NAME,
    Rule::String(Name::MAX_LEN as u16),
)];

pub(super) const DEFINITION: &[(u32, Rule)] = &[
    NAME[0],
    (sys::RDMASOCK_A_PEER_ADDRESS, ADDRESS),
    (sys::RDMASOCK_A_PEER_SOURCE, ADDRESS),
    (sys::RDMASOCK_A_PEER_TOS, Rule::U8),
    rule_of(Setting::Heartbeat),
    rule_of(Setting::Death),
    rule_of(Setting::Connect),
    rule_of(Setting::BackoffMin),
    rule_of(Setting::BackoffMax),
    rule_of(Setting::Failback),
    (
        sys::RDMASOCK_A_PEER_DIALECT,
        Rule::U32(0, sys::RDMASOCK_DIALECT_AUTO),
    ),
    (sys::RDMASOCK_A_PEER_BUFFERS, within(Sizes::COUNTS)),
    (sys::RDMASOCK_A_PEER_BUFFER_SIZE, within(Sizes::LENGTHS)),
    (
        sys::RDMASOCK_A_PEER_RAILS,
        Rule::U32(0, sys::RDMASOCK_RAILS_LISTED),
    ),
    (
        sys::RDMASOCK_A_PEER_RAIL,
        Rule::String(size_of::<InterfaceName>() as u16 - 1),
    ),
];

fn refusal(request: &Request<'_>, error: TableError) -> Failure {
    let (name, address) = (sys::RDMASOCK_A_PEER_NAME, sys::RDMASOCK_A_PEER_ADDRESS);
    let (id, message) = match error {
        TableError::NoSuchPeer => (name, c"no peer has this name"),
        TableError::NameTaken => (name, c"a peer has this name already"),
        TableError::Implicit => (name, c"an implicit peer cannot be changed; add a named one"),
        TableError::FirstAddressTaken => (address, c"another peer has this first address"),
        TableError::Full => return Failure::new(ENOSPC, c"this namespace has 65536 peers already"),
        TableError::Other(error) => return error.into(),
    };
    let error = error.into();
    (request.all(id).next()).map_or(Failure::new(error, message), |attribute| {
        attribute.blame(error, message)
    })
}

fn name(request: &Request<'_>) -> Result<Name, Failure> {
    let text = request.require(sys::RDMASOCK_A_PEER_NAME)?.text();
    Name::parse(text).ok_or_else(|| refusal(request, TableError::NoSuchPeer))
}

fn find(request: &Request<'_>) -> Result<Arc<Peer>, Failure> {
    let peer = Peers::of(&request.net)?.peer(&name(request)?);
    peer.ok_or_else(|| refusal(request, TableError::NoSuchPeer))
}

fn bad_address(attribute: &Attribute<'_>, error: AddressError) -> Failure {
    let message = match error {
        AddressError::Unusable => c"not a unicast address that RDMA can reach",
        AddressError::Repeated => c"this address is in the list twice",
        AddressError::TooMany => c"a peer has at most 8 addresses",
    };
    attribute.blame(EINVAL, message)
}

fn addresses(request: &Request<'_>) -> Result<Option<Addresses>, Failure> {
    let mut list: Option<Addresses> = None;
    for attribute in request.all(sys::RDMASOCK_A_PEER_ADDRESS) {
        let ip = address(&attribute)?;
        let added = match &mut list {
            Some(list) => list.push(ip),
            None => Addresses::new(ip).map(|first| list = Some(first)),
        };
        added.map_err(|error| bad_address(&attribute, error))?;
    }
    Ok(list)
}

fn settings(request: &Request<'_>, base: PeerSettings) -> Result<PeerSettings, Failure> {
    let given = |setting| request.get(attribute_of(setting));
    let mut settings = base
        .with(|setting| Some(given(setting)?.number()))
        .map_err(|setting| {
            let message = match setting {
                Setting::Heartbeat => c"the heartbeat interval is 0 or at least 50 ms",
                Setting::Failback => c"the failback time is 0 or at least 100 ms",
                _ => c"the least backoff must not exceed the greatest",
            };
            given(setting).map_or(Failure::new(ERANGE, message), |attribute| {
                attribute.blame(ERANGE, message)
            })
        })?;
    if let Some(attribute) = request.get(sys::RDMASOCK_A_PEER_SOURCE) {
        let ip = Some(address(&attribute)?).filter(|ip| !ip.is_unspecified());
        let source = ip.map(Addresses::usable).transpose();
        settings.source = source.map_err(|error| bad_address(&attribute, error))?;
    }
    if let Some(tos) = request.get(sys::RDMASOCK_A_PEER_TOS) {
        settings.tos = tos.number() as u8;
    }
    if let Some(dialect) = request.get(sys::RDMASOCK_A_PEER_DIALECT) {
        settings.dialect = dialect::parse(dialect.number())?;
    }
    settings.sizes = sizes(request, settings.sizes)?;
    settings.rails = rails::choice(request)?.unwrap_or(settings.rails);
    Ok(settings)
}

fn sizes(request: &Request<'_>, base: Sizes) -> Result<Sizes, Failure> {
    const RULE: &CStr = c"the buffers together must not exceed 128 MiB";
    let count = request.get(sys::RDMASOCK_A_PEER_BUFFERS);
    let len = request.get(sys::RDMASOCK_A_PEER_BUFFER_SIZE);
    let number = |given: &Option<Attribute<'_>>| given.as_ref().map(Attribute::number);
    base.with(number(&count), number(&len)).ok_or_else(|| {
        (len.or(count)).map_or(Failure::new(ERANGE, RULE), |attribute| {
            attribute.blame(ERANGE, RULE)
        })
    })
}

pub(super) fn add(request: &Request<'_>) -> Result<(), Failure> {
    let name = chosen_name(&request.require(sys::RDMASOCK_A_PEER_NAME)?)?;
    request.require(sys::RDMASOCK_A_PEER_ADDRESS)?;
    let addresses = addresses(request)?.ok_or(EINVAL)?;
    let settings = settings(request, params::default_settings())?;
    (Peers::of(&request.net)?.add_peer(name, addresses, settings))
        .map_err(|error| refusal(request, error))
}

pub(super) fn set(request: &Request<'_>) -> Result<(), Failure> {
    let change = |old, base| Ok((addresses(request)?.unwrap_or(old), settings(request, base)?));
    Peers::of(&request.net)?.set_peer(&name(request)?, change, |error| refusal(request, error))
}

pub(super) fn delete(request: &Request<'_>) -> Result<(), Failure> {
    (Peers::of(&request.net)?.delete_peer(&name(request)?)).map_err(|error| refusal(request, error))
}

pub(super) fn failover(request: &Request<'_>) -> Result<(), Failure> {
    find(request)?.drive(|rules, cx| {
        if rules.health() == Health::Aborted {
            return Err(Failure::new(EBUSY, c"the peer is aborted; resume it first"));
        }
        rules.failover(cx);
        Ok(())
    })
}

pub(super) fn abort(request: &Request<'_>) -> Result<(), Failure> {
    find(request).map(|peer| peer.drive(|rules, cx| rules.abort(cx)))
}

pub(super) fn resume(request: &Request<'_>) -> Result<(), Failure> {
    find(request).map(|peer| peer.drive(|rules, cx| rules.resume(cx)))
}

pub(super) fn get(request: &Request<'_>) -> Result<(), Failure> {
    let peer = find(request)?;
    Ok(without_io(|| {
        request.reply(|message| put_peer(message, &peer))
    })?)
}

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    for peer in Peers::of(&dump.net)?.peers_from(dump.cursor) {
        dump.cursor = peer.id;
        dump.entry(|message| put_peer(message, &peer))?;
    }
    Ok(())
}

fn put_peer(message: &mut Message<'_>, peer: &Peer) -> Result {
    let state = peer.state.lock();
    let (rules, stats) = (&state.rules, state.rules.stats());
    let (health, outage) = match rules.health() {
        Health::Unknown => (sys::RDMASOCK_PEER_STATE_UNKNOWN, stats.outage),
        Health::Up => (sys::RDMASOCK_PEER_STATE_UP, stats.outage),
        Health::Down { since, .. } => (sys::RDMASOCK_PEER_STATE_DOWN, Some(clock::now() - since)),
        Health::Aborted => (sys::RDMASOCK_PEER_STATE_ABORTED, stats.outage),
    };
    message.text(sys::RDMASOCK_A_PEER_NAME, state.name().as_str())?;
    for ip in rules.addresses().iter() {
        message.address(sys::RDMASOCK_A_PEER_ADDRESS, ip)?;
    }
    put_settings(message, rules.settings())?;
    message.flag(sys::RDMASOCK_A_PEER_IMPLICIT, state.chosen_name.is_none())?;
    message.u32(sys::RDMASOCK_A_PEER_STATE, health)?;
    message.flag(sys::RDMASOCK_A_PEER_DRAINING, rules.is_draining())?;
    message.address(sys::RDMASOCK_A_PEER_CURRENT, rules.current())?;
    message.u32(sys::RDMASOCK_A_PEER_LINKS, rules.links() as u32)?;
    message.u32(sys::RDMASOCK_A_PEER_WAITERS, rules.waiters() as u32)?;
    message.uint(sys::RDMASOCK_A_PEER_LOSSES, stats.losses)?;
    message.uint(sys::RDMASOCK_A_PEER_ATTEMPTS, stats.attempts)?;
    if let Some(outage) = outage {
        message.uint(sys::RDMASOCK_A_PEER_OUTAGE_MS, outage.as_millis())?;
    }
    for status in rules.address_statuses() {
        put_status(message, sys::RDMASOCK_A_PEER_STATUS, &status)?;
    }
    message.uint(sys::RDMASOCK_A_PEER_SWITCHES, stats.switches)?;
    peer.traffic.put(message, sys::RDMASOCK_A_PEER_TRAFFIC)?;
    for (limit, count) in OUTAGE_LIMITS_MS.into_iter().zip(stats.outages_within) {
        put_bucket(message, Some(limit), count.into())?;
    }
    put_bucket(message, None, stats.outages.0)?;
    message.uint(sys::RDMASOCK_A_PEER_OUTAGES_MS, stats.outages.1.as_millis())?;
    for path in rules.path_statuses() {
        rails::put_path(message, &path)?;
    }
    message.uint(sys::RDMASOCK_A_PEER_RESUMPTIONS, stats.resumptions)?;
    message.uint(sys::RDMASOCK_A_PEER_PATH_LOSSES, stats.path_losses)?;
    put_cause(message, sys::RDMASOCK_A_PEER_CAUSE, stats.cause)
}

fn put_bucket(message: &mut Message<'_>, limit: Option<u32>, count: u64) -> Result {
    message.nest(sys::RDMASOCK_A_PEER_BUCKET, |nest| {
        limit.map_or(Ok(()), |limit| {
            nest.u32(sys::RDMASOCK_A_BUCKET_LIMIT_MS, limit)
        })?;
        nest.uint(sys::RDMASOCK_A_BUCKET_COUNT, count)
    })
}

pub(super) fn put_status(message: &mut Message<'_>, id: u32, status: &AddressStatus) -> Result {
    message.nest(id, |nest| {
        nest.address(sys::RDMASOCK_A_STATUS_ADDRESS, status.ip)?;
        nest.u32(sys::RDMASOCK_A_STATUS_STATE, state_number(status.reachable))?;
        nest.u32(sys::RDMASOCK_A_STATUS_LINKS, status.links as u32)?;
        nest.uint(sys::RDMASOCK_A_STATUS_LOSSES, status.losses)?;
        put_cause(nest, sys::RDMASOCK_A_STATUS_CAUSE, status.cause)
    })
}

pub(super) fn put_settings(message: &mut Message<'_>, settings: &PeerSettings) -> Result {
    for setting in Setting::ALL {
        message.u32(attribute_of(setting), settings.millis(setting))?;
    }
    if let Some(source) = settings.source {
        message.address(sys::RDMASOCK_A_PEER_SOURCE, source)?;
    }
    message.u32(
        sys::RDMASOCK_A_PEER_DIALECT,
        dialect::number(settings.dialect),
    )?;
    message.u32(sys::RDMASOCK_A_PEER_BUFFERS, settings.sizes.count())?;
    message.u32(
        sys::RDMASOCK_A_PEER_BUFFER_SIZE,
        settings.sizes.buffer_len(),
    )?;
    rails::put_choice(message, &settings.rails)?;
    message.bytes(sys::RDMASOCK_A_PEER_TOS, &[settings.tos])
}
