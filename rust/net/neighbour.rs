// SPDX-License-Identifier: GPL-2.0

//! Entries of the ARP and NDISC tables.
//!
//! C header: [`include/net/neighbour.h`](srctree/include/net/neighbour.h)

use crate::address::{check_family, from_in6, to_in6};
use crate::context::NoSoftirqs;
use crate::namespace::Net;
use core::net::{IpAddr, Ipv4Addr};
use core::ptr::{null, null_mut, NonNull};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::rcu;
use kernel::types::Opaque;

/// A hardware address, padded with zeros.
pub type HardwareAddress = [u8; 32];

/// An entry of a neighbour table.
///
/// # Examples
///
/// ```ignore
/// let mac = Neighbour::with(&net, ip, interface, Neighbour::hardware_address).flatten();
/// ```
///
/// # Invariants
///
/// Someone holds a reference to the entry, which holds one to its device.
#[repr(transparent)]
pub struct Neighbour(Opaque<sys::neighbour>);

impl Neighbour {
    /// Calls `f`, which must not sleep, with the entry for `ip` on `interface`.
    /// An address behind a router has none.
    pub fn with<R>(net: &Net, ip: IpAddr, interface: u32, f: impl FnOnce(&Self) -> R) -> Option<R> {
        check_family(ip).ok()?;
        let table = match ip {
            IpAddr::V4(_) => &raw mut sys::arp_tbl,
            IpAddr::V6(_) => &raw mut sys::nd_tbl,
        };
        let _rcu = rcu::read_lock();
        // SAFETY: RCU keeps the device, the table is in use, and the key has its length.
        // The entry comes with a reference.
        unsafe {
            let device = NonNull::new(sys::dev_get_by_index_rcu(net.as_ptr(), interface as i32))?;
            Self::consume(
                Self::with_key(ip, |key| sys::neigh_lookup(table, key, device.as_ptr())),
                f,
            )
        }
    }

    /// Calls `f` with `ip` as a key of its family's table.
    pub(crate) fn with_key<R>(ip: IpAddr, f: impl FnOnce(*const c_void) -> R) -> R {
        let key = to_in6(ip);
        let start = if ip.is_ipv4() { 12 } else { 0 };
        f((&raw const key).cast::<u8>().wrapping_add(start).cast())
    }

    /// Calls `f` with the result of a lookup, and gives its reference up.
    ///
    /// # Safety
    ///
    /// `entry` is null, or the caller owns a reference to it.
    pub(crate) unsafe fn consume<R>(
        entry: *mut sys::neighbour,
        f: impl FnOnce(&Self) -> R,
    ) -> Option<R> {
        // SAFETY: The type is transparent, and the reference is ours until the last call.
        unsafe {
            let result = f(entry.cast::<Self>().as_ref()?);
            sys::rsk_neigh_release(entry);
            Some(result)
        }
    }

    /// The entry's address, if it is of ARP or NDISC.
    pub fn ip(&self) -> Option<IpAddr> {
        // SAFETY: The table and the key never change, and the table gives the
        // key's type.
        unsafe {
            let key = (&raw const (*self.0.get()).primary_key).cast::<u8>();
            match (*self.0.get()).tbl {
                table if table == &raw mut sys::arp_tbl => {
                    Some(Ipv4Addr::from(key.cast::<[u8; 4]>().read()).into())
                }
                table if table == &raw mut sys::nd_tbl => {
                    Some(from_in6(&key.cast::<sys::in6_addr>().read_unaligned()))
                }
                _ => None,
            }
        }
    }

    /// The index of the entry's interface.
    pub fn interface(&self) -> u32 {
        // SAFETY: The entry holds its device.
        unsafe { (*(*self.0.get()).dev).ifindex }.unsigned_abs()
    }

    /// The entry's namespace, unless that is being dismantled.
    pub fn net(&self) -> Option<ARef<Net>> {
        let _rcu = rcu::read_lock();
        // SAFETY: The entry holds its device, and RCU the device's namespace.
        unsafe { Net::try_get(sys::rsk_dev_net((*self.0.get()).dev)) }
    }

    /// The hardware address, if the entry is valid.
    pub fn hardware_address(&self) -> Option<HardwareAddress> {
        // A local address has a `NOARP` entry, if any, that says nothing.
        let state = self.state();
        let valid = state & sys::RSK_NUD_VALID != 0 && u32::from(state) != sys::NUD_NOARP;
        valid.then(|| self.last_hardware_address())
    }

    /// The hardware address that the entry last had, or zeros.
    pub fn last_hardware_address(&self) -> HardwareAddress {
        let mut address = [0; 32];
        // SAFETY: The entry is valid, and the array has `MAX_ADDR_LEN` bytes.
        unsafe { sys::rsk_neigh_ha_snapshot(address.as_mut_ptr(), self.0.get()) };
        address
    }

    /// How many packets wait for the address to be found.
    pub fn waiting_packets(&self) -> u32 {
        // SAFETY: The entry is valid, and C reads this field with `READ_ONCE`.
        unsafe { (&raw const (*self.0.get()).arp_queue.qlen).read_volatile() }
    }

    /// Stops trusting what was learnt, and asks the whole link again. An entry
    /// that an operator made permanent stays as it is.
    pub fn forget(&self) {
        if self.hardware_address().is_some() {
            self.fail();
        }
        self.solicit();
    }

    /// The same, unless an answer or a connection has confirmed the entry within the last second.
    pub fn doubt(&self) {
        // SAFETY: The entry is valid, and C reads this field with `READ_ONCE`. The call takes no pointer.
        let (confirmed, second) = unsafe {
            (
                (&raw const (*self.0.get()).confirmed).read_volatile(),
                sys::nsecs_to_jiffies(1_000_000_000),
            )
        };
        if crate::time::jiffies().wrapping_sub(confirmed) > second {
            self.forget();
        }
    }

    /// Ends a search for the address, if one is under way, and drops the packets that wait.
    pub fn stop_asking(&self) {
        if u32::from(self.state()) == sys::NUD_INCOMPLETE {
            self.fail();
        }
    }

    fn fail(&self) {
        let (state, flags) = (sys::NUD_FAILED as u8, sys::RSK_NEIGH_UPDATE_F_OVERRIDE);
        // SAFETY: The entry is valid, and this state needs no address.
        unsafe { sys::neigh_update(self.0.get(), null(), state, flags, 0) };
    }

    /// Uses the entry, which keeps it, and asks the link now if it is not valid.
    pub fn solicit(&self) {
        if u32::from(self.state()) == sys::NUD_INCOMPLETE {
            return self.send_request();
        }
        // SAFETY: The entry is valid.
        unsafe { sys::rsk_neigh_event_send(self.0.get()) };
    }

    /// Sends one ARP request or neighbour solicitation, and leaves the entry as it
    /// is. Whoever has the address learns ours from it.
    pub fn send_request(&self) {
        let _softirqs = NoSoftirqs::new();
        // SAFETY: This is how the entry's timer calls it; the packet is optional.
        unsafe {
            if let Some(solicit) = (*(*self.0.get()).ops).solicit {
                solicit(self.0.get(), null_mut());
            }
        }
    }

    fn state(&self) -> u8 {
        // SAFETY: The entry is valid, and C reads this field with `READ_ONCE`.
        unsafe { (&raw const (*self.0.get()).nud_state).read_volatile() }
    }
}
