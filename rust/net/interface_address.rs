// SPDX-License-Identifier: GPL-2.0

//! The addresses of a namespace's interfaces.
//!
//! C header: [`include/linux/inetdevice.h`](srctree/include/linux/inetdevice.h)

use crate::address::from_in6;
use crate::namespace::Net;
use core::iter::successors;
use core::net::IpAddr;
use core::ptr::{null_mut, NonNull};
use kernel::sync::rcu;

/// An address that an interface would send from.
///
/// # Examples
///
/// ```ignore
/// let mut count = 0;
/// InterfaceAddress::for_each(&net, |address| count += usize::from(address.ip.is_ipv4()));
/// ```
#[derive(Clone, Copy)]
pub struct InterfaceAddress {
    /// The index of the interface.
    pub interface: u32,
    /// Its name, padded with zeros.
    pub name: [u8; 16],
    /// The address.
    pub ip: IpAddr,
    /// How many of its bits are the network's.
    pub prefix_len: u8,
}

/// The entries of a list, of which `next` gives the one after its argument, or with null the first.
fn entries<T>(next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    successors(NonNull::new(next(null_mut())), move |entry| {
        NonNull::new(next(entry.as_ptr()))
    })
    .map(NonNull::as_ptr)
}

impl InterfaceAddress {
    /// Calls `f`, which must not sleep, with each of global scope that is not secondary, temporary,
    /// tentative or deprecated.
    pub fn for_each(net: &Net, mut f: impl FnMut(Self)) {
        const PASSING: u32 = sys::IFA_F_SECONDARY | sys::IFA_F_TENTATIVE | sys::IFA_F_DEPRECATED;
        let _rcu = rcu::read_lock();
        // SAFETY: The namespace is valid, and RCU keeps each device and each address that is found.
        // The name and the flags change under locks that we do not hold, so they are read as
        // `READ_ONCE` would. A rename can tear the copy, no more.
        unsafe {
            for device in entries(|device| sys::rsk_next_netdev_rcu(net.as_ptr(), device)) {
                let (interface, name) = (
                    (*device).ifindex.unsigned_abs(),
                    (&raw const (*device).name).read_volatile(),
                );
                let mut found = |ip, prefix_len, scope: u16, flags: *const u32| {
                    if scope == 0 && flags.read_volatile() & PASSING == 0 {
                        f(Self {
                            interface,
                            name,
                            ip,
                            prefix_len,
                        });
                    }
                };
                for entry in entries(|entry| sys::rsk_next_in_ifaddr_rcu(device, entry)) {
                    let ip = (*entry).ifa_local.to_ne_bytes().into();
                    found(
                        ip,
                        (*entry).ifa_prefixlen,
                        (*entry).ifa_scope.into(),
                        &raw const (*entry).ifa_flags,
                    );
                }
                for entry in entries(|entry| sys::rsk_next_inet6_ifaddr_rcu(device, entry)) {
                    found(
                        from_in6(&(*entry).addr),
                        (*entry).prefix_len as u8,
                        (*entry).scope,
                        &raw const (*entry).flags,
                    );
                }
            }
        }
    }
}
