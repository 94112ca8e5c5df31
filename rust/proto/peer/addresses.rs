// SPDX-License-Identifier: GPL-2.0

//! A peer's ordered addresses.

use core::net::{IpAddr, Ipv4Addr};

/// Why an address cannot join a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressError {
    /// It is not the address of one server that RDMA can reach.
    Unusable,
    /// It is in the list already.
    Repeated,
    /// The list is full.
    TooMany,
}

/// One to [`Addresses::MAX`] distinct addresses, the preferred one first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Addresses {
    slots: [IpAddr; Self::MAX],
    len: usize,
}

impl Addresses {
    /// The most addresses that a peer can have.
    pub const MAX: usize = 8;

    /// The list of an implicit peer: whatever a caller connected to.
    pub fn implicit(ip: IpAddr) -> Self {
        Self {
            slots: [ip; Self::MAX],
            len: 1,
        }
    }

    /// Starts the list of a named peer.
    pub fn new(ip: IpAddr) -> Result<Self, AddressError> {
        Self::usable(ip).map(Self::implicit)
    }

    /// Adds a fallback.
    pub fn push(&mut self, ip: IpAddr) -> Result<(), AddressError> {
        let ip = Self::usable(ip)?;
        if self.position(ip).is_some() {
            return Err(AddressError::Repeated);
        }
        *self.slots.get_mut(self.len).ok_or(AddressError::TooMany)? = ip;
        self.len += 1;
        Ok(())
    }

    /// `ip` in its canonical form, if a named peer can use it.
    pub fn usable(ip: IpAddr) -> Result<IpAddr, AddressError> {
        let ip = ip.to_canonical();
        let special = match ip {
            IpAddr::V4(ip) => ip == Ipv4Addr::BROADCAST,
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        if special || ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() {
            return Err(AddressError::Unusable);
        }
        Ok(ip)
    }

    /// The address that callers connect to.
    pub fn first(&self) -> IpAddr {
        self.slots[0]
    }

    /// The addresses, in order.
    pub fn iter(&self) -> impl Iterator<Item = IpAddr> + '_ {
        self.slots.iter().take(self.len).copied()
    }

    pub(super) fn position(&self, ip: IpAddr) -> Option<usize> {
        self.iter().position(|address| address == ip)
    }

    /// Every address once, starting from `ip`.
    pub(super) fn rotation(&self, ip: IpAddr) -> impl Iterator<Item = IpAddr> + '_ {
        let start = self.position(ip).unwrap_or(0);
        self.iter().skip(start).chain(self.iter().take(start))
    }

    pub(super) fn after(&self, ip: IpAddr) -> IpAddr {
        self.rotation(ip).nth(1).unwrap_or(self.first())
    }

    /// The bit that stands for `ip` in a set of these addresses.
    pub(super) fn bit(&self, ip: IpAddr) -> u8 {
        self.position(ip).map_or(0, |position| 1 << position)
    }

    /// The set of all these addresses.
    pub(super) fn all(&self) -> u8 {
        u8::MAX >> (Self::MAX - self.len)
    }
}
