// SPDX-License-Identifier: GPL-2.0

//! Builds a request, and remembers where its attributes are so that an error can name one.

use std::net::IpAddr;

use netlink_packet_core::{DefaultNla, EncodeError, NetlinkHeader, Nla, NLA_HEADER_SIZE};

use super::Attribute;

/// That of rdmasock's family. The controller ignores it.
pub const VERSION: u8 = 1;
pub const GENERIC_HEADER_LEN: usize = 4;

pub struct Request {
    command: u8,
    attributes: Vec<(Attribute, Vec<u8>)>,
}

impl Request {
    pub fn new(command: u8) -> Self {
        Self {
            command,
            attributes: Vec::new(),
        }
    }

    pub fn bytes(mut self, attribute: Attribute, value: impl Into<Vec<u8>>) -> Self {
        self.attributes.push((attribute, value.into()));
        self
    }

    pub fn optional(self, attribute: Attribute, value: Option<impl Into<Vec<u8>>>) -> Self {
        match value {
            Some(value) => self.bytes(attribute, value),
            None => self,
        }
    }

    pub fn string(self, attribute: Attribute, value: &str) -> Self {
        self.bytes(attribute, format!("{value}\0"))
    }

    pub fn address(self, attribute: Attribute, value: IpAddr) -> Self {
        match value {
            IpAddr::V4(address) => self.bytes(attribute, address.octets()),
            IpAddr::V6(address) => self.bytes(attribute, address.octets()),
        }
    }

    /// All that follows the netlink header.
    pub fn payload(&self) -> Result<Vec<u8>, EncodeError> {
        let mut payload = vec![self.command, VERSION, 0, 0];
        for (attribute, value) in &self.attributes {
            DefaultNla::new(attribute.id, value.clone()).emit(&mut payload)?;
        }
        Ok(payload)
    }

    /// The attribute that covers `offset`, counted from the start of the netlink header.
    pub(super) fn attribute_at(&self, offset: usize) -> Option<&'static str> {
        let mut end = NetlinkHeader::LEN + GENERIC_HEADER_LEN;
        self.attributes.iter().find_map(|(attribute, value)| {
            let start = end;
            end += (NLA_HEADER_SIZE + value.len()).next_multiple_of(4);
            (start..end).contains(&offset).then_some(attribute.name)
        })
    }
}
