// SPDX-License-Identifier: GPL-2.0

//! The answer to a test of one path.

use std::fmt;
use std::net::IpAddr;

use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::ping;

#[derive(Debug, serde::Serialize)]
pub struct Ping {
    pub address: IpAddr,
    pub port: Option<u16>,
    pub source: Option<IpAddr>,
    pub device: String,
    pub device_port: Option<u32>,
    pub gid: Option<IpAddr>,
    pub round_trip_us: u32,
    /// Absent if no port was asked about.
    pub listening: Option<bool>,
}

impl Ping {
    pub fn decode(
        attributes: &Attributes,
        address: IpAddr,
        port: Option<u16>,
    ) -> Result<Self, NetlinkError> {
        Ok(Self {
            address,
            port,
            source: attributes.get(ping::SOURCE)?,
            device: attributes.require(ping::DEVICE)?,
            device_port: attributes.get(ping::DEVICE_PORT)?,
            gid: attributes.get(ping::GID)?,
            round_trip_us: attributes.require(ping::ROUND_TRIP_US)?,
            listening: port.map(|_| attributes.flag(ping::LISTENING)),
        })
    }
}

impl fmt::Display for Ping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let milliseconds = f64::from(self.round_trip_us) / 1e3;
        write!(
            f,
            "{} answered in {milliseconds:.3} ms: device {}",
            self.address, self.device
        )?;
        if let Some(port) = self.device_port {
            write!(f, "/{port}")?;
        }
        for (label, address) in [("gid", self.gid), ("source", self.source)] {
            if let Some(address) = address {
                write!(f, " {label} {address}")?;
            }
        }
        match self.port.zip(self.listening) {
            Some((port, true)) => write!(f, "; BeeGFS or rdmasock listens on port {port}"),
            Some((port, false)) => write!(f, "; no rdmasock socket listens on port {port}"),
            None => Ok(()),
        }
    }
}
