// SPDX-License-Identifier: GPL-2.0

//! Questions for the routing tables.

use crate::address::{check_family, from_in6, to_in6};
use crate::namespace::Net;
use crate::neighbour::Neighbour;
use core::net::{IpAddr, Ipv4Addr};
use core::ptr::{null, null_mut};
use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::sync::rcu;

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

/// What a route is chosen by.
///
/// # Examples
///
/// ```ignore
/// let source = RouteKey { uid, ..RouteKey::to(server) }.source(&net)?;
/// ```
#[derive(Clone, Copy)]
pub struct RouteKey {
    /// Where the packets go.
    pub destination: IpAddr,
    /// Where they come from, if that is given.
    pub source: Option<IpAddr>,
    /// The interface or the VRF that they must leave by, or zero.
    pub interface: u32,
    /// Their user, as the kernel numbers users.
    pub uid: u32,
}

impl RouteKey {
    /// That of root's packets to `destination`.
    pub fn to(destination: IpAddr) -> Self {
        Self {
            destination,
            source: None,
            interface: 0,
            uid: 0,
        }
    }

    /// The address that the packets would come from, or why they cannot be sent.
    pub fn source(&self, net: &Net) -> Result<IpAddr> {
        let (route, source) = self.look_up(net)?;
        // SAFETY: The lookup gave us this reference.
        unsafe { sys::dst_release(route) };
        Ok(source)
    }

    /// The neighbour that the packets would be sent to: a gateway, or the destination itself.
    pub fn next_hop(&self, net: &Net) -> Option<IpAddr> {
        let (route, _) = self.look_up(net).ok()?;
        // SAFETY: We hold the route until the end, and the key is of its family. The entry comes
        // with a reference.
        unsafe {
            let entry = Neighbour::with_key(self.destination, |key| {
                sys::rsk_dst_neigh_lookup(route, key)
            });
            sys::dst_release(route);
            Neighbour::consume(entry, Neighbour::ip)?
        }
    }

    /// A reference to the route, and the address that the packets would come from.
    pub(crate) fn look_up(&self, net: &Net) -> Result<(*mut sys::dst_entry, IpAddr)> {
        check_family(self.destination)?;
        let common = sys::flowi_common {
            flowic_oif: self.interface as i32,
            flowic_uid: sys::kuid_t { val: self.uid },
            ..Default::default()
        };
        let (route, source) = match self.destination {
            IpAddr::V4(ip) => {
                let mut flow = sys::flowi4 {
                    __fl_common: common,
                    daddr: raw_v4(ip),
                    ..Default::default()
                };
                if let Some(IpAddr::V4(source)) = self.source {
                    flow.saddr = raw_v4(source);
                }
                // SAFETY: The namespace and the flow are valid; the socket is optional.
                let route =
                    unsafe { sys::ip_route_output_flow(net.as_ptr(), &raw mut flow, null()) };
                (
                    route.cast(),
                    Ipv4Addr::from(flow.saddr.to_ne_bytes()).into(),
                )
            }
            IpAddr::V6(_) => {
                let mut flow = sys::flowi6 {
                    __fl_common: common,
                    daddr: to_in6(self.destination),
                    saddr: self.source.map(to_in6).unwrap_or_default(),
                    ..Default::default()
                };
                // SAFETY: The namespace and the flow are valid, and IPv6 is enabled. The socket and
                // the final destination are optional.
                let route = unsafe {
                    sys::ip6_dst_lookup_flow(net.as_ptr(), null(), &raw mut flow, null())
                };
                (route, from_in6(&flow.saddr))
            }
        };
        // A route of either family starts with a `dst_entry`.
        Ok((from_err_ptr(route)?, source))
    }
}

fn raw_v4(ip: Ipv4Addr) -> u32 {
    u32::from_ne_bytes(ip.octets())
}

/// Whether `ip` is one of the namespace's own addresses, in the VRF of `interface`. With zero, or an
/// interface that is in none, it must be in none.
pub fn is_local(net: &Net, ip: IpAddr, interface: u32) -> bool {
    if check_family(ip).is_err() {
        return false;
    }
    let _rcu = rcu::read_lock();
    // SAFETY: The namespace and the address are valid, and IPv6 is used only if it is enabled. RCU
    // keeps the device, which is optional.
    unsafe {
        let device = sys::dev_get_by_index_rcu(net.as_ptr(), interface as i32);
        match ip {
            IpAddr::V4(ip) => {
                sys::inet_addr_type_dev_table(net.as_ptr(), device, raw_v4(ip)) == sys::RTN_LOCAL
            }
            IpAddr::V6(_) => sys::ipv6_chk_addr(net.as_ptr(), &to_in6(ip), device, 0) != 0,
        }
    }
}

/// The index of an interface that has the address `ip`, in any VRF.
pub fn interface_with(net: &Net, ip: IpAddr) -> Option<u32> {
    check_family(ip).ok()?;
    let _rcu = rcu::read_lock();
    // SAFETY: The namespace and the address are valid, and IPv6 is used only if it is enabled. RCU
    // keeps the device that is found.
    unsafe {
        let device = match ip {
            IpAddr::V4(ip) => sys::__ip_dev_find(net.as_ptr(), raw_v4(ip), false),
            IpAddr::V6(_) => sys::ipv6_dev_find(net.as_ptr(), &to_in6(ip), null_mut()),
        };
        (!device.is_null()).then(|| (*device).ifindex.unsigned_abs())
    }
}

/// Whether the sysctl `ip_nonlocal_bind` is on for the family of `ip`.
pub fn allows_nonlocal_bind(net: &Net, ip: IpAddr) -> bool {
    // SAFETY: The namespace is valid.
    unsafe { sys::rsk_ip_nonlocal_bind(net.as_ptr(), ip.is_ipv6()) }
}
