// SPDX-License-Identifier: GPL-2.0

//! A change in a peer's state.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use super::{Cause, Fallback, Milliseconds};
use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{event, EventKind};

#[derive(Debug, serde::Serialize)]
pub struct Event {
    pub event: EventKind,
    pub peer: Option<String>,
    pub address: Option<IpAddr>,
    pub path_local: Option<IpAddr>,
    pub path_remote: Option<IpAddr>,
    pub time_ns: u64,
    #[serde(flatten)]
    pub cause: Option<Cause>,
    pub outage_ms: Option<u64>,
    #[serde(flatten)]
    pub fallback: Option<Fallback>,
}

impl Event {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            event: attributes.require(event::KIND)?,
            peer: attributes.get(event::PEER)?,
            address: attributes.get(event::ADDRESS)?,
            path_local: attributes.get(event::PATH_LOCAL)?,
            path_remote: attributes.get(event::PATH_REMOTE)?,
            time_ns: attributes.require(event::TIME_NS)?,
            cause: Cause::decode(attributes, event::CAUSE)?,
            outage_ms: attributes.get(event::OUTAGE_MS)?,
            fallback: Fallback::decode(attributes, event::REASON, event::REASON_TEXT)?,
        })
    }
}

/// The time is in the form of the kernel's log, to be read beside it.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Duration::from_nanos(self.time_ns);
        write!(f, "[{:5}.{:06}]", time.as_secs(), time.subsec_micros())?;
        if let Some(peer) = &self.peer {
            write!(f, " {peer}")?;
        }
        write!(f, " {}", self.event)?;
        if let Some(address) = self.address {
            write!(f, " at {address}")?;
        }
        if let Some((local, remote)) = self.path_local.zip(self.path_remote) {
            write!(f, " from {local} to {remote}")?;
        }
        if let Some(outage) = self.outage_ms {
            write!(f, " after {}", Milliseconds(outage))?;
        }
        if let Some(fallback) = &self.fallback {
            write!(f, ": {fallback}")?;
        }
        self.cause
            .as_ref()
            .map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}
