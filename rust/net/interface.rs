// SPDX-License-Identifier: GPL-2.0

//! Questions about a network interface.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use crate::namespace::Net;
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::sync::rcu;

/// Where an interface takes its packets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// Back to this node.
    Loopback,
    /// To Ethernet or InfiniBand, as they are.
    Wire,
    /// Anywhere else, or into other packets.
    Tunnel,
}

/// The kinds of interface that look like Ethernet, and wrap or reroute what they are given.
const ETHERNET_TUNNELS: [&CStr; 10] = [
    c"erspan",
    c"geneve",
    c"gretap",
    c"ip6erspan",
    c"ip6gretap",
    c"macsec",
    c"tun",
    c"vrf",
    c"vxlan",
    c"batadv",
];

/// That of the interface with this index, if there is one.
pub fn medium(net: &Net, index: u32) -> Option<Medium> {
    let _rcu = rcu::read_lock();
    // SAFETY: The namespace is valid, and RCU keeps the device that is found, with its driver.
    let (hardware, kind) = unsafe {
        let device = NonNull::new(sys::dev_get_by_index_rcu(net.as_ptr(), index as i32))?.as_ptr();
        let kind = CStr::from_char_ptr(sys::rsk_netdev_kind(device));
        ((&raw const (*device).type_).read_volatile(), kind)
    };
    Some(match hardware.into() {
        sys::ARPHRD_LOOPBACK => Medium::Loopback,
        sys::ARPHRD_ETHER | sys::ARPHRD_INFINIBAND if !ETHERNET_TUNNELS.contains(&kind) => {
            Medium::Wire
        }
        _ => Medium::Tunnel,
    })
}

/// Whether the interface with this index has left the namespace, or is being deleted.
pub fn is_gone(net: &Net, index: u32) -> bool {
    let _rcu = rcu::read_lock();
    // SAFETY: The namespace is valid, and RCU keeps the device that is found. Its flag is
    // set once, under a lock that we do not hold, so it is read as `READ_ONCE` would.
    unsafe {
        let device = sys::dev_get_by_index_rcu(net.as_ptr(), index as i32);
        device.is_null() || (&raw const (*device).dismantle).read_volatile()
    }
}
