// SPDX-License-Identifier: GPL-2.0

//! Reads the attributes of a message. Those that nobody asks for are passed over.

use std::net::IpAddr;

use netlink_packet_core::{parse_i32, parse_ip, NlaBuffer, NlasIterator};

use super::NetlinkError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute {
    pub id: u16,
    pub name: &'static str,
    pub min: u32,
    pub max: u32,
}

impl Attribute {
    pub const fn new(id: u16, name: &'static str) -> Self {
        Self {
            id,
            name,
            min: 0,
            max: u32::MAX,
        }
    }
}

pub trait Decode: Sized {
    fn decode(bytes: &[u8]) -> Option<Self>;
}

pub struct Attributes<'a>(Vec<NlaBuffer<'a>>);

impl<'a> Attributes<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, NetlinkError> {
        Ok(Self(NlasIterator::new(bytes)?.collect()))
    }

    pub fn values(&self) -> impl Iterator<Item = &'a [u8]> + '_ {
        self.0.iter().map(NlaBuffer::value)
    }

    fn find(&self, attribute: Attribute) -> impl Iterator<Item = &'a [u8]> + '_ {
        self.0
            .iter()
            .filter(move |nla| nla.kind_bare() == attribute.id)
            .map(NlaBuffer::value)
    }

    pub fn all<T: Decode>(&self, attribute: Attribute) -> Result<Vec<T>, NetlinkError> {
        let decode = |bytes| T::decode(bytes).ok_or(NetlinkError::Attribute(attribute.name));
        self.find(attribute).map(decode).collect()
    }

    pub fn get<T: Decode>(&self, attribute: Attribute) -> Result<Option<T>, NetlinkError> {
        Ok(self.all(attribute)?.pop())
    }

    pub fn require<T: Decode>(&self, attribute: Attribute) -> Result<T, NetlinkError> {
        self.get(attribute)?
            .ok_or(NetlinkError::Missing(attribute.name))
    }

    pub fn flag(&self, attribute: Attribute) -> bool {
        self.find(attribute).next().is_some()
    }

    pub fn nest(&self, attribute: Attribute) -> Result<Option<Self>, NetlinkError> {
        self.find(attribute).next().map(Self::parse).transpose()
    }

    /// Decodes each nest of a repeated attribute.
    pub fn nests<T>(
        &self,
        attribute: Attribute,
        decode: fn(&Self) -> Result<T, NetlinkError>,
    ) -> Result<Vec<T>, NetlinkError> {
        self.find(attribute)
            .map(|bytes| decode(&Self::parse(bytes)?))
            .collect()
    }
}

/// Any width will do, since that of a `uint` depends on its value.
macro_rules! unsigned {
    ($($type:ty),*) => {$(
        impl Decode for $type {
            fn decode(bytes: &[u8]) -> Option<Self> {
                let value: u64 = match *bytes {
                    [a] => a.into(),
                    [a, b] => u16::from_ne_bytes([a, b]).into(),
                    [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
                    _ => u64::from_ne_bytes(bytes.try_into().ok()?),
                };
                value.try_into().ok()
            }
        }
    )*};
}

unsigned!(u8, u16, u32, u64);

impl Decode for i32 {
    fn decode(bytes: &[u8]) -> Option<Self> {
        parse_i32(bytes).ok()
    }
}

impl Decode for IpAddr {
    fn decode(bytes: &[u8]) -> Option<Self> {
        parse_ip(bytes).ok()
    }
}

/// The name of a device need not be UTF-8.
impl Decode for String {
    fn decode(bytes: &[u8]) -> Option<Self> {
        let text = bytes.split(|&byte| byte == 0).next()?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}
