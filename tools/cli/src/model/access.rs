// SPDX-License-Identifier: GPL-2.0

//! Which nodes may connect to this namespace's listeners, and which users may make sockets.

use std::fmt;

use nix::unistd::Group;
use serde::Serialize;

use super::{Invalid, Network};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{access, command, MAX_SELECTORS};

/// The default lets everyone in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Access {
    pub allow: Vec<Network>,
    pub group: Option<u32>,
}

/// A group's number, or its name.
pub fn parse_group(text: &str) -> Result<u32, Invalid> {
    let by_name = || Some(Group::from_name(text.trim()).ok()??.gid.as_raw());
    (text.trim().parse().ok().or_else(by_name)).ok_or(Invalid::Group)
}

impl Access {
    pub fn new(mut allow: Vec<Network>, group: Option<u32>) -> Result<Self, Invalid> {
        Network::normalise(&mut allow);
        if allow.len() > MAX_SELECTORS {
            return Err(Invalid::TooMany("networks", MAX_SELECTORS));
        }
        Ok(Self { allow, group })
    }

    pub fn request(&self) -> Request {
        let request = Request::new(command::ACCESS_SET)
            .optional(access::GROUP, self.group.map(u32::to_ne_bytes));
        (self.allow.iter()).fold(request, |request, network| {
            request.bytes(access::NETWORK, network.encode())
        })
    }
}

/// The options of `access set`.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.allow.iter()).try_for_each(|network| write!(f, " --allow {network}"))?;
        self.group
            .map_or(Ok(()), |group| write!(f, " --group {group}"))
    }
}

/// What the module reports.
#[derive(Debug, Serialize)]
pub struct AccessReport {
    #[serde(flatten)]
    pub access: Access,
    pub rejected_requests: u64,
    pub denied_users: u64,
}

impl AccessReport {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            access: Access {
                allow: attributes.all(access::NETWORK)?,
                group: attributes.get(access::GROUP)?,
            },
            rejected_requests: attributes.require(access::REJECTED_REQUESTS)?,
            denied_users: attributes.require(access::DENIED_USERS)?,
        })
    }
}
