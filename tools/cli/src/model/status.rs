// SPDX-License-Identifier: GPL-2.0

//! How an address or a client is doing, and the counts that never fall.

use std::fmt;
use std::net::IpAddr;

use serde::Serialize;

use super::Cause;
use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{bucket, client, status, traffic, PeerState, Rejection};

#[derive(Debug, Serialize)]
pub struct Status {
    pub address: IpAddr,
    pub state: PeerState,
    pub links: u32,
    pub losses: u64,
    #[serde(flatten)]
    pub cause: Option<Cause>,
}

impl Status {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            address: attributes.require(status::ADDRESS)?,
            state: attributes.require(status::STATE)?,
            links: attributes.require(status::LINKS)?,
            losses: attributes.require(status::LOSSES)?,
            cause: Cause::decode(attributes, status::CAUSE)?,
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "state {} links {} losses {}",
            self.state, self.links, self.losses
        )?;
        match (&self.cause, self.state) {
            (Some(cause), PeerState::Down) => write!(f, ": {cause}"),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Traffic {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub link_errors: u64,
    pub connect_errors: u64,
}

impl Traffic {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            bytes_sent: attributes.require(traffic::BYTES_SENT)?,
            bytes_received: attributes.require(traffic::BYTES_RECEIVED)?,
            link_errors: attributes.require(traffic::LINK_ERRORS)?,
            connect_errors: attributes.require(traffic::CONNECT_ERRORS)?,
        })
    }
}

/// How many outages took no longer than a limit. The last has none.
#[derive(Debug, Serialize)]
pub struct Bucket {
    pub limit_ms: Option<u32>,
    pub count: u64,
}

impl Bucket {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            limit_ms: attributes.get(bucket::LIMIT_MS)?,
            count: attributes.require(bucket::COUNT)?,
        })
    }
}

/// A node that has connected to this one, or tried to.
#[derive(Debug, Serialize)]
pub struct RemoteClient {
    #[serde(flatten)]
    pub status: Status,
    pub accepted: u64,
    pub rejected: u64,
    pub rejection: Option<Rejection>,
    #[serde(flatten)]
    pub traffic: Option<Traffic>,
}

impl RemoteClient {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        let status = attributes.nests(client::STATUS, Status::decode)?.pop();
        Ok(Self {
            status: status.ok_or(NetlinkError::Missing(client::STATUS.name))?,
            accepted: attributes.require(client::ACCEPTED)?,
            rejected: attributes.require(client::REJECTED)?,
            rejection: attributes.get(client::REJECTION)?,
            traffic: attributes.nests(client::TRAFFIC, Traffic::decode)?.pop(),
        })
    }
}
