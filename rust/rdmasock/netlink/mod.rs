// SPDX-License-Identifier: GPL-2.0

//! The generic netlink family. `Documentation/netlink/specs/rdmasock.yaml`
//! describes it.

mod checkup;
mod clients;
mod drains;
mod limits;
mod peers;
mod ping;
mod rails;
mod rules;
mod sockets;

use crate::carry::{Carry, Counter};
use crate::clients::Clients;
use crate::event::CHANNEL;
use crate::params;
use crate::peer::Peers;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use knet::genetlink::{Access, Attribute, Command, Dump, Failure, Family};
use knet::genetlink::{FamilyRegistration, Handler, Request, Rule};
use knet::namespace::PerNet;
use proto::peer::Name;

const ADDRESS: Rule = Rule::Binary(4, 16);

const fn query(id: u32, policy: &'static [(u32, Rule)], run: Handler) -> Command {
    Command {
        id,
        access: Access::Anyone,
        policy,
        run: Some(run),
        dump: None,
    }
}

const fn change(id: u32, policy: &'static [(u32, Rule)], run: Handler) -> Command {
    Command {
        access: Access::NamespaceAdmin,
        ..query(id, policy, run)
    }
}

const fn listing(id: u32, dump: fn(&mut Dump<'_>) -> Result) -> Command {
    Command {
        id,
        access: Access::Anyone,
        policy: &[],
        run: None,
        dump: Some(dump),
    }
}

struct NetlinkFamily;

impl Family for NetlinkFamily {
    const NAME: &'static [u8] = sys::RDMASOCK_FAMILY_NAME;
    const VERSION: u32 = sys::RDMASOCK_FAMILY_VERSION;
    const GROUP: &'static [u8] = sys::RDMASOCK_MCGRP_EVENTS;
    const COMMANDS: &'static [Command] = &[
        query(sys::RDMASOCK_CMD_INFO_GET, &[], info),
        change(sys::RDMASOCK_CMD_PEER_ADD, peers::DEFINITION, peers::add),
        change(sys::RDMASOCK_CMD_PEER_SET, peers::DEFINITION, peers::set),
        change(sys::RDMASOCK_CMD_PEER_DEL, peers::NAME, peers::delete),
        Command {
            dump: Some(peers::dump),
            ..query(sys::RDMASOCK_CMD_PEER_GET, peers::NAME, peers::get)
        },
        change(
            sys::RDMASOCK_CMD_PEER_FAILOVER,
            peers::NAME,
            peers::failover,
        ),
        change(sys::RDMASOCK_CMD_PEER_ABORT, peers::NAME, peers::abort),
        change(sys::RDMASOCK_CMD_PEER_RESUME, peers::NAME, peers::resume),
        listing(sys::RDMASOCK_CMD_SOCKET_GET, sockets::dump),
        // It sleeps, and so holds up whoever adds or removes a netlink family.
        Command {
            access: Access::Admin,
            ..query(sys::RDMASOCK_CMD_PING, ping::POLICY, ping::run)
        },
        change(sys::RDMASOCK_CMD_CARRY_ADD, rules::DEFINITION, rules::add),
        change(sys::RDMASOCK_CMD_CARRY_SET, rules::DEFINITION, rules::set),
        change(sys::RDMASOCK_CMD_CARRY_DEL, rules::NAME, rules::delete),
        listing(sys::RDMASOCK_CMD_CARRY_GET, rules::dump),
        query(sys::RDMASOCK_CMD_CARRY_RUN, rules::SELECTORS, rules::run),
        query(sys::RDMASOCK_CMD_LIMITS_GET, &[], limits::get_limits),
        // They are the whole node's.
        Command {
            access: Access::Admin,
            ..query(
                sys::RDMASOCK_CMD_LIMITS_SET,
                limits::LIMITS,
                limits::set_limits,
            )
        },
        query(sys::RDMASOCK_CMD_ACCESS_GET, &[], limits::get_access),
        change(
            sys::RDMASOCK_CMD_ACCESS_SET,
            limits::ACCESS,
            limits::set_access,
        ),
        listing(sys::RDMASOCK_CMD_CLIENT_GET, clients::dump),
        change(
            sys::RDMASOCK_CMD_SOCKET_KILL,
            sockets::TARGETS,
            sockets::kill,
        ),
        change(sys::RDMASOCK_CMD_DRAIN_ADD, drains::POLICY, drains::add),
        change(sys::RDMASOCK_CMD_DRAIN_DEL, drains::POLICY, drains::delete),
        listing(sys::RDMASOCK_CMD_DRAIN_GET, drains::dump),
        // It sleeps, as a ping does.
        Command {
            access: Access::Admin,
            ..query(sys::RDMASOCK_CMD_CHECKUP, checkup::POLICY, checkup::run)
        },
    ];
}

pub(crate) fn register(module: &'static ThisModule) -> Result<FamilyRegistration> {
    CHANNEL.open::<NetlinkFamily>(module)
}

fn info(request: &Request<'_>) -> Result<(), Failure> {
    let (peers, clients) = (Peers::of(&request.net)?, Clients::of(&request.net)?);
    Ok(request.reply(|message| {
        message.u32(sys::RDMASOCK_A_INFO_PROTOCOL, params::protocol().into())?;
        for (counter, id) in Counter::ALL {
            message.uint(
                id,
                Carry::get(&request.net).map_or(0, |carry| carry.counted(counter)),
            )?;
        }
        peers.traffic.put(message, sys::RDMASOCK_A_INFO_TRAFFIC)?;
        message.uint(
            sys::RDMASOCK_A_INFO_CLIENTS_LOST,
            clients.lost.load(Relaxed),
        )?;
        message.uint(
            sys::RDMASOCK_A_INFO_REJECTED,
            clients.rejected.load(Relaxed),
        )?;
        message.nest(sys::RDMASOCK_A_INFO_DEFAULTS, |nest| {
            peers::put_settings(nest, &params::default_settings())
        })
    })?)
}

fn address(attribute: &Attribute<'_>) -> Result<IpAddr, Failure> {
    let ip = parse_address(attribute.bytes)
        .ok_or(attribute.blame(EINVAL, c"an address has 4 or 16 bytes"))?;
    Ok(ip.to_canonical())
}

fn parse_address(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

fn chosen_name(attribute: &Attribute<'_>) -> Result<Name, Failure> {
    const RULE: &CStr = c"a name is letters, digits and . _ -, starts with a letter or digit, \
        and is not an address";
    Name::chosen(attribute.text()).ok_or(attribute.blame(EINVAL, RULE))
}

/// Shows a name that someone else chose, up to its first zero, as printable ASCII.
struct Printable<'a>(&'a [u8]);

impl core::fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        (self.0.iter().take_while(|byte| **byte != 0))
            .map(|byte| {
                if (b' '..=b'~').contains(byte) {
                    char::from(*byte)
                } else {
                    '?'
                }
            })
            .try_for_each(|character| core::fmt::Write::write_char(f, character))
    }
}

/// The `enum rdmasock_peer_state` of an address or a path.
fn state_number(reachable: Option<bool>) -> u32 {
    match reachable {
        None => sys::RDMASOCK_PEER_STATE_UNKNOWN,
        Some(true) => sys::RDMASOCK_PEER_STATE_UP,
        Some(false) => sys::RDMASOCK_PEER_STATE_DOWN,
    }
}
