// SPDX-License-Identifier: GPL-2.0

//! `struct sockaddr_in` and `struct sockaddr_in6`, as [`SocketAddr`].

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use kernel::prelude::*;

const INET_LEN: usize = 16;
const INET6_LEN: usize = 28;
/// RFC 2133 had no scope, and such addresses are still accepted.
const INET6_MIN_LEN: usize = 24;

/// An address family.
///
/// # Examples
///
/// ```ignore
/// let address: SocketAddr = sock.family().parse(sockaddr_bytes)?;
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AddressFamily {
    /// `AF_INET`.
    Inet,
    /// `AF_INET6`.
    Inet6,
}

impl AddressFamily {
    /// The family of `ip`.
    pub fn of(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(_) => Self::Inet,
            IpAddr::V6(_) => Self::Inet6,
        }
    }

    /// The wildcard address, with no port.
    pub fn wildcard(self) -> SocketAddr {
        match self {
            Self::Inet => (Ipv4Addr::UNSPECIFIED, 0).into(),
            Self::Inet6 => (Ipv6Addr::UNSPECIFIED, 0).into(),
        }
    }

    /// Reads an address for a socket of this family, with TCP's errors. A
    /// v4-mapped address becomes IPv4.
    pub fn parse(self, bytes: &[u8]) -> Result<SocketAddr> {
        let (number, min_len) = match self {
            Self::Inet => (sys::AF_INET, INET_LEN),
            Self::Inet6 => (sys::AF_INET6, INET6_MIN_LEN),
        };
        if bytes.len() < min_len {
            return Err(EINVAL);
        }
        if family_number(bytes) != Some(number) {
            return Err(EAFNOSUPPORT);
        }
        let port = u16::from_be_bytes(field(bytes, 2));
        if self == Self::Inet {
            return Ok((field::<4>(bytes, 4), port).into());
        }
        let ip = Ipv6Addr::from(field::<16>(bytes, 8));
        let scope = match ip.is_unicast_link_local() {
            true => u32::from_ne_bytes(field(bytes, 24)),
            false => 0,
        };
        Ok(match ip.to_ipv4_mapped() {
            Some(ip) => (ip, port).into(),
            None => SocketAddrV6::new(ip, port, 0, scope).into(),
        })
    }

    /// `address` as a socket of this family shows it, as far as it can.
    pub fn present(self, address: SocketAddr) -> SocketAddr {
        match (self, address) {
            (Self::Inet, SocketAddr::V6(address)) => (Ipv4Addr::UNSPECIFIED, address.port()).into(),
            (Self::Inet6, SocketAddr::V4(address)) => {
                (address.ip().to_ipv6_mapped(), address.port()).into()
            }
            _ => address,
        }
    }
}

/// Gives `EAFNOSUPPORT` for an IPv6 address on a kernel booted with `ipv6.disable=1`.
///
/// Such a kernel has IPv6's functions but not their tables, and they do not check. So this
/// comes before every call that takes an address of either family.
pub fn check_family(ip: IpAddr) -> Result {
    // SAFETY: It only reads a parameter that is fixed at boot.
    let enabled = ip.is_ipv4() || unsafe { sys::rsk_ipv6_mod_enabled() };
    enabled.then_some(()).ok_or(EAFNOSUPPORT)
}

/// Whether `bytes` is the address that dissolves a connection.
pub fn is_unspec(bytes: &[u8]) -> bool {
    family_number(bytes) == Some(sys::AF_UNSPEC)
}

/// Reads an address of either family that the kernel filled in.
pub fn from_storage(storage: &sys::__kernel_sockaddr_storage) -> Option<SocketAddr> {
    // SAFETY: The storage is plain bytes, and is larger than this.
    let bytes = unsafe { &*core::ptr::from_ref(storage).cast::<[u8; INET6_LEN]>() };
    (AddressFamily::Inet.parse(bytes).ok()).or_else(|| AddressFamily::Inet6.parse(bytes).ok())
}

fn family_number(bytes: &[u8]) -> Option<u32> {
    Some(u16::from_ne_bytes(*bytes.first_chunk()?).into())
}

/// The bytes at `offset`, or zeros if they are not all there.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    let chunk = bytes.get(offset..).and_then(|rest| rest.first_chunk());
    chunk.copied().unwrap_or([0; N])
}

/// An address in the form that C takes.
///
/// # Examples
///
/// ```ignore
/// let raw = RawAddress::new(address);
/// out.copy_from_slice(raw.as_bytes());
/// ```
#[repr(C, align(4))]
pub struct RawAddress {
    bytes: [u8; INET6_LEN],
    len: usize,
}

impl RawAddress {
    /// Encodes `address`.
    pub fn new(address: SocketAddr) -> Self {
        let mut bytes = [0; INET6_LEN];
        bytes[2..4].copy_from_slice(&address.port().to_be_bytes());
        let (family, len) = match address {
            SocketAddr::V4(address) => {
                bytes[4..8].copy_from_slice(&address.ip().octets());
                (sys::AF_INET as u16, INET_LEN)
            }
            SocketAddr::V6(address) => {
                bytes[4..8].copy_from_slice(&address.flowinfo().to_be_bytes());
                bytes[8..24].copy_from_slice(&address.ip().octets());
                bytes[24..].copy_from_slice(&address.scope_id().to_ne_bytes());
                (sys::AF_INET6 as u16, INET6_LEN)
            }
        };
        bytes[..2].copy_from_slice(&family.to_ne_bytes());
        Self { bytes, len }
    }

    /// A pointer to an address that is whole for its family.
    pub fn as_mut_ptr(&mut self) -> *mut sys::sockaddr {
        self.bytes.as_mut_ptr().cast()
    }

    /// The bytes of the address.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// `ip` as an `in6_addr`, v4-mapped if it is IPv4.
pub fn to_in6(ip: IpAddr) -> sys::in6_addr {
    let mut raw = sys::in6_addr::default();
    raw.in6_u.u6_addr8 = match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    };
    raw
}

/// The inverse of [`to_in6`].
pub fn from_in6(raw: &sys::in6_addr) -> IpAddr {
    // SAFETY: Every member of the union is plain bytes.
    Ipv6Addr::from(unsafe { raw.in6_u.u6_addr8 }).to_canonical()
}
