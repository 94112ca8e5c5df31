// SPDX-License-Identifier: GPL-2.0

//! Questions for the routing tables.

use crate::address::{check_family, from_in6, to_in6};
use crate::namespace::Net;
use core::net::{IpAddr, Ipv4Addr};
use core::ptr::{null, null_mut};
use kernel::error::from_err_ptr;
use kernel::prelude::*;

/// What a route does with its packets.
#[derive(Clone, Copy)]
pub struct Egress {
    /// The index of the interface by which they leave.
    pub interface: u32,
    /// IPsec transforms them.
    pub ipsec: bool,
    /// The route itself puts them in a tunnel.
    pub encapsulated: bool,
}

impl Egress {
    /// # Safety
    ///
    /// `route` is null, or is valid in the caller's RCU section.
    pub(crate) unsafe fn of(route: *const sys::dst_entry) -> Option<Self> {
        // SAFETY: The caller guarantees the route, and RCU keeps its device.
        (!route.is_null()).then(|| unsafe {
            Self {
                interface: sys::rsk_dst_ifindex(route).unsigned_abs(),
                ipsec: sys::rsk_dst_has_xfrm(route),
                encapsulated: sys::rsk_dst_has_lwtstate(route),
            }
        })
    }
}

/// The address that packets to `destination` would come from. A non-zero
/// `interface` is the one that they must leave by.
pub fn source(net: &Net, destination: IpAddr, interface: u32) -> Result<IpAddr> {
    let (route, source) = look_up(net, destination, interface)?;
    // SAFETY: The lookup gave us this reference.
    unsafe { sys::dst_release(route) };
    Ok(source)
}

/// A reference to the route for `destination`, and the address that packets would come from.
pub(crate) fn look_up(
    net: &Net,
    destination: IpAddr,
    interface: u32,
) -> Result<(*mut sys::dst_entry, IpAddr)> {
    check_family(destination)?;
    let common = sys::flowi_common {
        flowic_oif: interface as i32,
        ..Default::default()
    };
    let (route, source) = match destination {
        IpAddr::V4(ip) => {
            let mut flow = sys::flowi4 {
                __fl_common: common,
                daddr: u32::from_ne_bytes(ip.octets()),
                ..Default::default()
            };
            // SAFETY: The namespace and the flow are valid; the socket is optional.
            let route = unsafe { sys::ip_route_output_flow(net.as_ptr(), &raw mut flow, null()) };
            (
                route.cast(),
                Ipv4Addr::from(flow.saddr.to_ne_bytes()).into(),
            )
        }
        IpAddr::V6(_) => {
            let mut flow = sys::flowi6 {
                __fl_common: common,
                daddr: to_in6(destination),
                ..Default::default()
            };
            // SAFETY: The namespace and the flow are valid, and IPv6 is enabled. The socket and
            // the final destination are optional.
            let route =
                unsafe { sys::ip6_dst_lookup_flow(net.as_ptr(), null(), &raw mut flow, null()) };
            (route, from_in6(&flow.saddr))
        }
    };
    // A route of either family starts with a `dst_entry`.
    Ok((from_err_ptr(route)?, source))
}

/// Whether `ip` is one of the namespace's own addresses.
pub fn is_local(net: &Net, ip: IpAddr) -> bool {
    match ip {
        _ if check_family(ip).is_err() => false,
        IpAddr::V4(ip) => {
            // SAFETY: The namespace is valid.
            let kind =
                unsafe { sys::inet_addr_type(net.as_ptr(), u32::from_ne_bytes(ip.octets())) };
            kind == sys::RTN_LOCAL
        }
        // SAFETY: IPv6 is enabled, the namespace and the address are valid, and the device
        // is optional.
        IpAddr::V6(_) => unsafe {
            sys::ipv6_chk_addr(net.as_ptr(), &to_in6(ip), null_mut(), 0) != 0
        },
    }
}
