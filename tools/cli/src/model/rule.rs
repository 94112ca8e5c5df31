// SPDX-License-Identifier: GPL-2.0

//! A rule, which has the TCP connections that it matches carried on RDMA.

use std::fmt;

use serde::Serialize;

use super::{parse_name, Invalid, Ports, Selection};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{rule, MAX_SELECTORS};

const SERVICES: [(&str, &[Ports]); 7] = [
    ("nfs", &[Ports::one(2049)]),
    ("smb", &[Ports::one(445)]),
    (
        "ceph",
        &[Ports::one(3300), Ports::one(6789), Ports::new(6800, 7568)],
    ),
    ("beegfs", &[Ports::new(8003, 8005), Ports::one(8008)]),
    (
        "gluster",
        &[Ports::new(24007, 24008), Ports::new(49152, 60999)],
    ),
    ("moosefs", &[Ports::new(9419, 9422)]),
    ("nvme", &[Ports::one(4420), Ports::one(8009)]),
];

/// Empty unless `name` is that of a known service.
pub fn service_ports(name: &str) -> &'static [Ports] {
    let service = SERVICES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    service.map_or(&[], |&(_, ports)| ports)
}

pub fn service_names() -> String {
    SERVICES.map(|(name, _)| name).join(", ")
}

/// The N of a run rule's name, `run-N`.
pub fn run_number(name: &str) -> Option<u64> {
    name.strip_prefix("run-")?.parse().ok()
}

pub fn parse_rule_name(text: &str) -> Result<String, Invalid> {
    match run_number(text) {
        Some(_) => Err(Invalid::RunName),
        None => parse_name(text),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    pub name: String,
    #[serde(flatten)]
    pub selection: Selection,
}

impl Rule {
    /// A named rule. One that is given no ports gets those of the service that it is named for.
    pub fn new(name: String, given: Selection) -> Result<Self, Invalid> {
        let selection = match given.ports() {
            [] => Selection::new(
                service_ports(&name).to_vec(),
                given.nets().to_vec(),
                given.require,
            ),
            _ => given,
        };
        if selection.ports().is_empty() && selection.nets().is_empty() {
            return Err(Invalid::NoSelector);
        }
        selection.check(MAX_SELECTORS)?;
        Ok(Self { name, selection })
    }

    pub fn request(&self, command: u8) -> Request {
        self.selection
            .encode(Request::new(command).string(rule::NAME, &self.name))
    }
}

/// The arguments of `carry add` or `carry set`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.selection)
    }
}

/// A rule as the module lists it.
#[derive(Debug, Serialize)]
pub struct RuleEntry {
    #[serde(flatten)]
    pub rule: Rule,
    /// The process that made a run rule.
    pub pid: Option<u32>,
}

impl RuleEntry {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            rule: Rule {
                name: attributes.require(rule::NAME)?,
                selection: Selection::decode(attributes)?,
            },
            pid: attributes.get(rule::PID)?,
        })
    }

    pub fn is_named(&self) -> bool {
        self.pid.is_none() && run_number(&self.rule.name).is_none()
    }
}
