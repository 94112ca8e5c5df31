// SPDX-License-Identifier: GPL-2.0

//! The commands on the rules for carrying.

use super::{chosen_name, parse_address};
use crate::access::AccessControl;
use crate::carry::{self, Carry, CarryRule, Descendants, RuleError, Selectors};
use core::net::IpAddr;
use kernel::prelude::*;
use knet::genetlink::{Attribute, Dump, Failure, Message, Request, Rule};
use proto::carry::{Network, Ports, RulePolicy};
use proto::peer::Name;

pub(super) const NAME: &[(u32, Rule)] = &[(
    sys::RDMASOCK_A_RULE_NAME,
    Rule::String(Name::MAX_LEN as u16),
)];

pub(super) const NETWORK: Rule = Rule::Binary(5, 17);

pub(super) const SELECTORS: &[(u32, Rule)] = &[
    (sys::RDMASOCK_A_RULE_PORTS, Rule::Binary(4, 4)),
    (sys::RDMASOCK_A_RULE_NETWORK, NETWORK),
    (sys::RDMASOCK_A_RULE_REQUIRE, Rule::Flag),
];

pub(super) const DEFINITION: &[(u32, Rule)] = &[
    NAME[0],
    SELECTORS[0],
    SELECTORS[1],
    SELECTORS[2],
    (
        sys::RDMASOCK_A_RULE_DIALECT,
        Rule::U32(0, sys::RDMASOCK_DIALECT_BEEGFS),
    ),
    (sys::RDMASOCK_A_RULE_AWAIT_STANDBY, Rule::Flag),
];

impl From<RuleError> for Failure {
    fn from(error: RuleError) -> Self {
        match error {
            RuleError::NoSuchRule => Self::new(ENOENT, c"no rule has this name"),
            RuleError::NameTaken => Self::new(EEXIST, c"a rule has this name already"),
            RuleError::Full => Self::new(ENOSPC, c"this namespace has 256 rules already"),
            RuleError::Other(error) => error.into(),
        }
    }
}

fn ports(attribute: &Attribute<'_>) -> Result<Ports, Failure> {
    let ports = match *attribute.bytes {
        [f0, f1, l0, l1] => Ports::new(u16::from_ne_bytes([f0, f1]), u16::from_ne_bytes([l0, l1])),
        _ => None,
    };
    ports.ok_or(attribute.blame(
        EINVAL,
        c"a range of ports starts above zero, with the lower one",
    ))
}

fn network(attribute: &Attribute<'_>) -> Result<Network, Failure> {
    let parts = attribute.bytes.split_last();
    let network = parts.and_then(|(prefix_len, ip)| Network::new(parse_address(ip)?, *prefix_len));
    network.ok_or(attribute.blame(
        EINVAL,
        c"a network is 4 or 16 bytes, and a prefix length that fits them",
    ))
}

/// Every attribute `id`, of which there may be `most`.
fn list<T>(
    request: &Request<'_>,
    (id, most): (u32, u32),
    parse: fn(&Attribute<'_>) -> Result<T, Failure>,
) -> Result<KVec<T>, Failure> {
    if let Some(surplus) = request.all(id).nth(most as usize) {
        return Err(surplus.blame(
            E2BIG,
            c"there are too many of these; use ranges and wider networks",
        ));
    }
    let mut list =
        KVec::with_capacity(request.all(id).count(), GFP_KERNEL_ACCOUNT).map_err(Error::from)?;
    for attribute in request.all(id) {
        list.push_within_capacity(parse(&attribute)?)
            .map_err(Error::from)?;
    }
    Ok(list)
}

pub(super) fn networks(
    request: &Request<'_>,
    id: u32,
    most: u32,
) -> Result<KVec<Network>, Failure> {
    list(request, (id, most), network)
}

fn selectors(request: &Request<'_>, most: u32) -> Result<Selectors, Failure> {
    let dialect = request.get(sys::RDMASOCK_A_RULE_DIALECT);
    Ok(Selectors {
        ports: list(request, (sys::RDMASOCK_A_RULE_PORTS, most), ports)?,
        networks: networks(request, sys::RDMASOCK_A_RULE_NETWORK, most)?,
        policy: RulePolicy {
            required: request.get(sys::RDMASOCK_A_RULE_REQUIRE).is_some(),
            relayed: dialect
                .is_some_and(|dialect| dialect.number() == sys::RDMASOCK_DIALECT_BEEGFS),
            awaits_standby: request.get(sys::RDMASOCK_A_RULE_AWAIT_STANDBY).is_some(),
        },
    })
}

fn define(request: &Request<'_>, replaces: bool) -> Result<(), Failure> {
    let name = chosen_name(&request.require(sys::RDMASOCK_A_RULE_NAME)?)?;
    if name
        .as_str()
        .strip_prefix("run-")
        .is_some_and(|number| number.parse::<u64>().is_ok())
    {
        return Err(Failure::new(
            EINVAL,
            c"names such as run-1 are those of run rules",
        ));
    }
    let selectors = selectors(request, sys::RDMASOCK_MAX_SELECTORS)?;
    if selectors.ports.is_empty() && selectors.networks.is_empty() {
        return Err(Failure::new(
            EINVAL,
            c"a named rule needs ports or networks",
        ));
    }
    let rule = CarryRule::new(Some(name), selectors)?;
    Ok(carry::add_named(&request.net, &rule, replaces)?)
}

pub(super) fn add(request: &Request<'_>) -> Result<(), Failure> {
    define(request, false)
}

pub(super) fn set(request: &Request<'_>) -> Result<(), Failure> {
    define(request, true)
}

pub(super) fn delete(request: &Request<'_>) -> Result<(), Failure> {
    let name = Name::chosen(request.require(sys::RDMASOCK_A_RULE_NAME)?.text());
    let (carry, name) = Carry::get(&request.net)
        .zip(name)
        .ok_or(RuleError::NoSuchRule)?;
    Ok(carry.delete(&name)?)
}

pub(super) fn run(request: &Request<'_>) -> Result<(), Failure> {
    AccessControl::check_caller(&request.net).map_err(|error| {
        Failure::new(
            error,
            c"this user is not in the group that may use rdmasock",
        )
    })?;
    let rule = CarryRule::new(None, selectors(request, sys::RDMASOCK_MAX_RUN_SELECTORS)?)?;
    Ok(carry::add_run(&request.net, &rule)?)
}

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    let Some(carry) = Carry::get(&dump.net) else {
        return Ok(());
    };
    if dump.cursor == 0 {
        Descendants::prune();
    }
    for (position, rule) in carry.rules_from(dump.cursor) {
        dump.cursor = position;
        dump.entry(|message| put_rule(message, &rule))?;
    }
    Ok(())
}

fn put_rule(message: &mut Message<'_>, rule: &CarryRule) -> Result {
    let Selectors {
        ports,
        networks,
        policy,
    } = &rule.selectors;
    message.text(sys::RDMASOCK_A_RULE_NAME, rule.name.as_str())?;
    message.flag(sys::RDMASOCK_A_RULE_REQUIRE, policy.required)?;
    message.flag(sys::RDMASOCK_A_RULE_AWAIT_STANDBY, policy.awaits_standby)?;
    if policy.relayed {
        message.u32(sys::RDMASOCK_A_RULE_DIALECT, sys::RDMASOCK_DIALECT_BEEGFS)?;
    }
    if rule.is_run {
        let process = &rule.owner.process;
        let pid = knet::credentials::may_inspect(process.kernel_uid()).then(|| process.pid());
        message.u32(sys::RDMASOCK_A_RULE_PID, pid.unwrap_or(0))?;
    }
    // More would not fit in a message.
    if ports.len().max(networks.len()) > sys::RDMASOCK_MAX_SELECTORS as usize {
        return Ok(());
    }
    for range in ports.iter() {
        message.bytes(
            sys::RDMASOCK_A_RULE_PORTS,
            range.ends().map(u16::to_ne_bytes).as_flattened(),
        )?;
    }
    put_networks(message, sys::RDMASOCK_A_RULE_NETWORK, networks)
}

pub(super) fn put_networks(message: &mut Message<'_>, id: u32, networks: &[Network]) -> Result {
    for (ip, prefix_len) in networks.iter().map(|network| network.parts()) {
        let mut bytes = [prefix_len; 17];
        let len = if ip.is_ipv4() { 4 } else { 16 };
        match ip {
            IpAddr::V4(ip) => bytes[..len].copy_from_slice(&ip.octets()),
            IpAddr::V6(ip) => bytes[..len].copy_from_slice(&ip.octets()),
        }
        message.bytes(id, &bytes[..=len])?;
    }
    Ok(())
}
