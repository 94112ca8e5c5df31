// SPDX-License-Identifier: GPL-2.0

//! A rule, which has the TCP connections that it matches carried on RDMA.

use std::fmt;

use serde::Serialize;

use super::{parse_boolean, parse_name, Invalid, Ports, Selection};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{rule, Dialect, MAX_SELECTORS};

/// Those of BeeGFS's storage and metadata servers. Its other services speak only TCP.
const BEEGFS_RDMA_PORTS: [Ports; 2] = [Ports::one(8003), Ports::one(8005)];
/// The services whose clients give a connect a few seconds, and sleep before they try again.
const IMPATIENT: [&str; 2] = ["beegfs", "smb"];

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

/// A rule cannot leave the choice to the server, as `auto` would.
pub fn parse_rule_dialect(text: &str) -> Result<Dialect, Invalid> {
    let dialect = text.parse().ok();
    dialect
        .filter(|dialect| *dialect != Dialect::Auto)
        .ok_or(Invalid::RuleDialect)
}

/// What only a named rule can say. Where it says nothing, its name decides.
#[derive(Default, clap::Args)]
#[group(skip)]
pub struct RuleOptions {
    /// beegfs: the servers are BeeGFS's, with no rdmasock; the rule is then for clients alone, and
    /// takes only new connections
    #[arg(long, value_name = "native|beegfs", value_parser = parse_rule_dialect)]
    pub dialect: Option<Dialect>,
    /// Reset a dead server's connections only once its standby serves; the default for beegfs and smb
    #[arg(long, value_name = "yes|no", value_parser = parse_boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "yes")]
    pub await_standby: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rule {
    pub name: String,
    #[serde(flatten)]
    pub selection: Selection,
    pub dialect: Dialect,
    pub await_standby: bool,
}

impl Rule {
    /// A named rule. One that is given no ports gets those of the service that it is named for.
    pub fn new(name: String, given: Selection, options: RuleOptions) -> Result<Self, Invalid> {
        let dialect = options.dialect.unwrap_or(Dialect::Native);
        let usual = match dialect {
            Dialect::Beegfs => &BEEGFS_RDMA_PORTS,
            _ => service_ports(&name),
        };
        let selection = match given.ports() {
            [] => Selection::new(usual.to_vec(), given.nets().to_vec(), given.require),
            _ => given,
        };
        if selection.ports().is_empty() && selection.nets().is_empty() {
            return Err(Invalid::NoSelector);
        }
        selection.check(MAX_SELECTORS)?;
        Ok(Self {
            await_standby: options
                .await_standby
                .unwrap_or(awaits_standby(&name, dialect)),
            name,
            selection,
            dialect,
        })
    }

    pub fn request(&self, command: u8) -> Request {
        self.selection
            .encode(Request::new(command).string(rule::NAME, &self.name))
            .bytes(rule::DIALECT, u32::from(self.dialect).to_ne_bytes())
            .optional(rule::AWAIT_STANDBY, self.await_standby.then_some([]))
    }
}

/// Whether a rule does so that does not say.
pub fn awaits_standby(name: &str, dialect: Dialect) -> bool {
    dialect == Dialect::Beegfs
        || IMPATIENT
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
}

/// The arguments of `carry add` or `carry set`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.selection)?;
        if self.dialect != Dialect::Native {
            write!(f, " --dialect {}", self.dialect)?;
        }
        f.write_str(
            match (self.await_standby, awaits_standby(&self.name, self.dialect)) {
                (true, false) => " --await-standby",
                (false, true) => " --await-standby=no",
                _ => "",
            },
        )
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
                dialect: attributes.get(rule::DIALECT)?.unwrap_or(Dialect::Native),
                await_standby: attributes.flag(rule::AWAIT_STANDBY),
            },
            pid: attributes.get(rule::PID)?,
        })
    }

    pub fn is_named(&self) -> bool {
        self.pid.is_none() && run_number(&self.rule.name).is_none()
    }
}
