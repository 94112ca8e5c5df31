// SPDX-License-Identifier: GPL-2.0

//! A peer, as it is defined and as it is doing.

use std::fmt;
use std::net::IpAddr;

use serde::Serialize;

use super::{Bucket, Cause, PeerPath, Settings, Status, Traffic};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{peer, PeerState};

/// What an operator says about a peer. In a change, no addresses means the same addresses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    #[serde(flatten)]
    pub settings: Settings,
}

impl Definition {
    pub fn request(&self, command: u8) -> Request {
        let mut request = Request::new(command).string(peer::NAME, &self.name);
        for &address in &self.addresses {
            request = request.address(peer::ADDRESS, address);
        }
        self.settings.encode(request)
    }
}

/// The arguments of `peer add` or `peer set`.
impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.addresses
            .iter()
            .try_for_each(|address| write!(f, " {address}"))?;
        self.settings
            .words()
            .try_for_each(|(key, value)| write!(f, " --{key} {value}"))
    }
}

#[derive(Debug, Serialize)]
pub struct Peer {
    #[serde(flatten)]
    pub definition: Definition,
    pub implicit: bool,
    pub state: PeerState,
    pub draining: bool,
    pub current: Option<IpAddr>,
    pub links: u32,
    pub waiters: u32,
    pub losses: u64,
    pub attempts: u64,
    pub outage_ms: Option<u64>,
    #[serde(flatten)]
    pub cause: Option<Cause>,
    /// That of each address.
    pub statuses: Vec<Status>,
    pub switches: Option<u64>,
    #[serde(flatten)]
    pub traffic: Option<Traffic>,
    pub outages: Vec<Bucket>,
    pub outages_ms: Option<u64>,
    pub paths: Vec<PeerPath>,
    pub resumptions: Option<u64>,
    pub path_losses: Option<u64>,
}

impl Peer {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            definition: Definition {
                name: attributes.require(peer::NAME)?,
                addresses: attributes.all(peer::ADDRESS)?,
                settings: Settings::decode(attributes)?,
            },
            implicit: attributes.flag(peer::IMPLICIT),
            state: attributes.require(peer::STATE)?,
            draining: attributes.flag(peer::DRAINING),
            current: attributes.get(peer::CURRENT)?,
            links: attributes.get(peer::LINKS)?.unwrap_or(0),
            waiters: attributes.get(peer::WAITERS)?.unwrap_or(0),
            losses: attributes.get(peer::LOSSES)?.unwrap_or(0),
            attempts: attributes.get(peer::ATTEMPTS)?.unwrap_or(0),
            outage_ms: attributes.get(peer::OUTAGE_MS)?,
            cause: Cause::decode(attributes, peer::CAUSE)?,
            statuses: attributes.nests(peer::STATUS, Status::decode)?,
            switches: attributes.get(peer::SWITCHES)?,
            traffic: attributes.nests(peer::TRAFFIC, Traffic::decode)?.pop(),
            outages: attributes.nests(peer::BUCKET, Bucket::decode)?,
            outages_ms: attributes.get(peer::OUTAGES_MS)?,
            paths: attributes.nests(peer::PATH, PeerPath::decode)?,
            resumptions: attributes.get(peer::RESUMPTIONS)?,
            path_losses: attributes.get(peer::PATH_LOSSES)?,
        })
    }
}

#[cfg(test)]
impl Peer {
    /// The peer oss at 192.0.2.1, which is up.
    pub fn with_paths(rails: &str, paths: Vec<PeerPath>) -> Self {
        let message = Request::new(0)
            .string(peer::NAME, "oss")
            .address(peer::ADDRESS, [192, 0, 2, 1].into())
            .bytes(peer::STATE, u32::from(PeerState::Up).to_ne_bytes())
            .bytes(peer::RESUMPTIONS, 5u32.to_ne_bytes())
            .bytes(peer::PATH_LOSSES, 4u32.to_ne_bytes());
        let rails: super::RailChoice = rails.parse().unwrap();
        let payload = rails.encode(message).payload().unwrap();
        let peer = Self::decode(&Attributes::parse(&payload[4..]).unwrap()).unwrap();
        let links = paths.iter().map(|path| path.links).sum();
        Self {
            paths,
            links,
            ..peer
        }
    }
}
