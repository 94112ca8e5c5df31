// SPDX-License-Identifier: GPL-2.0

//! Questions about a network interface.
//!
//! C header: [`include/linux/netdevice.h`](srctree/include/linux/netdevice.h)

use crate::namespace::Net;
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::rcu;

/// The address of the interface that is being taken down, or zero. Its own state shows that only
/// after its notifiers have run.
static GOING_DOWN: Atomic<usize> = Atomic::new(0);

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

/// The index of the VRF that the interface with this index is, or is in. Otherwise zero.
pub fn vrf(net: &Net, index: u32) -> u32 {
    // SAFETY: The namespace is valid, and any index is accepted.
    unsafe { sys::rsk_l3mdev_master_ifindex_by_index(net.as_ptr(), index as i32) }.unsigned_abs()
}

/// Whether a TCP socket whose `SO_BINDTODEVICE` is `bound`, or zero, gets what arrives by the
/// interface with this index.
pub fn is_served(net: &Net, bound: u32, index: u32) -> bool {
    let (arrival, enslaved) = match vrf(net, index) {
        0 => (index, 0),
        vrf => (vrf, index),
    };
    // SAFETY: The namespace is valid, and the rest are only compared.
    unsafe {
        sys::rsk_inet_sk_bound_dev_eq(net.as_ptr(), bound as i32, arrival as i32, enslaved as i32)
    }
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

/// For the notifier to call, with each `enum netdev_cmd`.
pub(crate) fn note_event(device: *mut sys::net_device, event: u32) {
    match event {
        sys::NETDEV_GOING_DOWN => GOING_DOWN.store(device.addr(), Relaxed),
        sys::NETDEV_DOWN => _ = GOING_DOWN.cmpxchg(device.addr(), 0, Relaxed),
        _ => {}
    }
}

/// Whether the interface with this index is up, has its carrier, and is not being taken down.
pub fn is_running(net: &Net, index: u32) -> bool {
    let _rcu = rcu::read_lock();
    // SAFETY: The namespace is valid, and RCU keeps the device that is found.
    unsafe {
        let device = sys::dev_get_by_index_rcu(net.as_ptr(), index as i32);
        !device.is_null()
            && device.addr() != GOING_DOWN.load(Relaxed)
            && sys::rsk_netif_running(device)
            && sys::rsk_netif_carrier_ok(device)
    }
}
