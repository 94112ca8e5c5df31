// SPDX-License-Identifier: GPL-2.0

//! The module's rules for names and addresses, applied before anything is sent to it.

use std::net::IpAddr;

use super::Invalid;
use crate::uapi::{MAX_ADDRESSES, MAX_NAME_LEN};

pub fn parse_name(text: &str) -> Result<String, Invalid> {
    if text.parse::<IpAddr>().is_ok() {
        return Err(Invalid::NameIsAddress);
    }
    let valid = text.len() <= MAX_NAME_LEN
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    valid.then(|| text.to_owned()).ok_or(Invalid::Name)
}

pub fn parse_address(text: &str) -> Result<IpAddr, Invalid> {
    let address = text
        .trim()
        .parse::<IpAddr>()
        .map_err(|_| Invalid::Address)?
        .to_canonical();
    unusable_kind(address).map_or(Ok(address), |kind| Err(Invalid::AddressKind(kind)))
}

/// What kind of address this is, if RDMA cannot use it.
pub fn unusable_kind(address: IpAddr) -> Option<&'static str> {
    Some(match address {
        _ if address.is_loopback() => "loopback",
        _ if address.is_unspecified() => "wildcard",
        _ if address.is_multicast() => "multicast",
        IpAddr::V4(v4) if v4.is_broadcast() => "broadcast",
        IpAddr::V6(v6) if v6.is_unicast_link_local() => "link-local",
        _ => return None,
    })
}

pub fn check_addresses(addresses: &[IpAddr]) -> Result<(), Invalid> {
    if !(1..=MAX_ADDRESSES).contains(&addresses.len()) {
        return Err(Invalid::AddressCount);
    }
    match (1..addresses.len()).find(|&index| addresses[..index].contains(&addresses[index])) {
        Some(index) => Err(Invalid::Repeated(addresses[index])),
        None => Ok(()),
    }
}
