// SPDX-License-Identifier: GPL-2.0

//! What a server reports of one of its addresses.

use super::Ports;
use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{checkup, full, Shortage};

#[derive(Debug, Default)]
pub struct Checkup {
    pub draining: bool,
    /// How many rdmasock sockets listen there.
    pub listeners: u32,
    /// The ports that its rules have.
    pub carried: Vec<Ports>,
    /// The ports whose listeners have no room for this node.
    pub full: Vec<(u16, Shortage)>,
}

impl Checkup {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            draining: attributes.flag(checkup::DRAINING),
            listeners: attributes.require(checkup::LISTENERS)?,
            carried: attributes.all(checkup::CARRIED)?,
            full: attributes.nests(checkup::FULL, |nest| {
                Ok((nest.require(full::PORT)?, nest.require(full::SHORTAGE)?))
            })?,
        })
    }
}
