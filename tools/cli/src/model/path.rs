// SPDX-License-Identifier: GPL-2.0

//! The way from one local port to one port of a server.

use std::net::IpAddr;

use serde::Serialize;

use super::Cause;
use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{path, PeerState};

#[derive(Debug, Serialize)]
pub struct PeerPath {
    /// The peer's address whose server it leads to.
    pub address: IpAddr,
    pub interface: String,
    pub local: IpAddr,
    pub remote: IpAddr,
    /// Unknown until it has answered.
    pub state: PeerState,
    pub links: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed_mbps: Option<u32>,
    pub losses: u64,
    /// That of its last failure.
    #[serde(flatten)]
    pub cause: Option<Cause>,
}

impl PeerPath {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            address: attributes.require(path::ADDRESS)?,
            interface: attributes.require(path::INTERFACE)?,
            local: attributes.require(path::LOCAL)?,
            remote: attributes.require(path::REMOTE)?,
            state: attributes.require(path::STATE)?,
            links: attributes.require(path::LINKS)?,
            speed_mbps: attributes.get(path::SPEED_MBPS)?,
            losses: attributes.require(path::LOSSES)?,
            cause: Cause::decode(attributes, path::CAUSE)?,
        })
    }

    /// Such as `25Gb/s`.
    pub fn speed(&self) -> Option<String> {
        self.speed_mbps.map(|mbps| match mbps {
            ..1000 => format!("{mbps}Mb/s"),
            _ => format!("{}Gb/s", f64::from(mbps) / 1e3),
        })
    }
}

#[cfg(test)]
impl PeerPath {
    /// From port `rail` of a client to port `to` of the server of 192.0.2.1.
    pub fn sample(
        rail: u8,
        to: u8,
        state: PeerState,
        cause: Option<crate::uapi::CauseKind>,
    ) -> Self {
        Self {
            address: [192, 0, 2, 1].into(),
            interface: format!("eth{rail}"),
            local: [192, 0, 2, 10 + rail].into(),
            remote: [192, 0, 2, 1 + to].into(),
            state,
            links: if state == PeerState::Up { 2 } else { 0 },
            speed_mbps: (state != PeerState::Unknown).then_some(2500),
            losses: (state == PeerState::Down).into(),
            cause: cause.map(|cause| Cause {
                cause,
                cm_event: None,
                cm_status: None,
                wc_status: None,
                errno: None,
                reason: None,
            }),
        }
    }
}
