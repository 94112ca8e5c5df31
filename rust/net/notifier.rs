// SPDX-License-Identifier: GPL-2.0

//! Notifiers for changes of neighbours, interfaces and local addresses, and for a reboot.

use crate::address::from_in6;
use crate::namespace::Net;
use crate::neighbour::Neighbour;
use core::net::IpAddr;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::rcu;
use kernel::types::Opaque;

/// Is told of those changes. Its functions are called in atomic context.
pub trait Observer {
    /// A neighbour entry has changed.
    fn neighbour_changed(neighbour: &Neighbour);

    /// An interface or a local address has come up.
    fn came_up(net: &Net);

    /// An interface has gone down, or lost its carrier.
    fn went_down(net: &Net);

    /// A local address has been removed, or is `present`. It may have been so before.
    fn address_changed(net: &Net, ip: IpAddr, present: bool);
}

type NotifierFn = unsafe extern "C" fn(*mut sys::notifier_block, c_ulong, *mut c_void) -> c_int;
type RegisterFn = unsafe extern "C" fn(*mut sys::notifier_block) -> c_int;

/// # Invariants
///
/// `block` is on the chain that `unregister` takes it off.
struct NotifierBlock {
    block: Pin<KBox<Opaque<sys::notifier_block>>>,
    unregister: RegisterFn,
}

// SAFETY: The block is only touched by the kernel, under the chain's lock.
unsafe impl Send for NotifierBlock {}
// SAFETY: A shared reference gives no access to the block.
unsafe impl Sync for NotifierBlock {}

impl NotifierBlock {
    /// # Safety
    ///
    /// The three functions belong to one notifier chain.
    unsafe fn new(
        register: RegisterFn,
        unregister: RegisterFn,
        callback: NotifierFn,
    ) -> Result<Self> {
        // SAFETY: The caller's promise is the same.
        unsafe { Self::with_priority(register, unregister, callback, 0) }
    }

    /// # Safety
    ///
    /// As for [`Self::new`].
    unsafe fn with_priority(
        register: RegisterFn,
        unregister: RegisterFn,
        callback: NotifierFn,
        priority: c_int,
    ) -> Result<Self> {
        let block = sys::notifier_block {
            notifier_call: Some(callback),
            priority,
            ..Default::default()
        };
        let block = KBox::pin(Opaque::new(block), GFP_KERNEL)?;
        // SAFETY: The block is pinned until `drop` unregisters it.
        to_result(unsafe { register(block.get()) })?;
        Ok(Self { block, unregister })
    }
}

impl Drop for NotifierBlock {
    fn drop(&mut self) {
        // SAFETY: By the invariant, the block is on the chain that this function takes it off.
        unsafe { (self.unregister)(self.block.get()) };
    }
}

/// Keeps an [`Observer`] informed.
///
/// # Examples
///
/// ```ignore
/// let _notifiers = NotifierRegistration::new::<MyObserver>()?;
/// ```
pub struct NotifierRegistration {
    _chains: [NotifierBlock; 5],
}

impl NotifierRegistration {
    /// Starts to inform `T`.
    pub fn new<T: Observer>() -> Result<Self> {
        // SAFETY: Each line names one chain, and a callback for its data.
        let chains = unsafe {
            [
                NotifierBlock::new(
                    sys::register_netevent_notifier,
                    sys::unregister_netevent_notifier,
                    netevent::<T>,
                )?,
                NotifierBlock::new(
                    sys::register_netdevice_notifier,
                    sys::unregister_netdevice_notifier,
                    netdevice::<T>,
                )?,
                // This comes before the drivers, which may fail their queue pairs at the same event.
                // The others must come after the routes have changed.
                NotifierBlock::with_priority(
                    sys::register_netdevice_notifier,
                    sys::unregister_netdevice_notifier,
                    netdevice_early,
                    1,
                )?,
                NotifierBlock::new(
                    sys::register_inetaddr_notifier,
                    sys::unregister_inetaddr_notifier,
                    inetaddr::<T>,
                )?,
                NotifierBlock::new(
                    sys::register_inet6addr_notifier,
                    sys::unregister_inet6addr_notifier,
                    inet6addr::<T>,
                )?,
            ]
        };
        Ok(Self { _chains: chains })
    }
}

/// Is told that the node is about to reboot, halt or power off.
pub trait RebootObserver {
    /// It may sleep. The network devices still work.
    fn rebooting();
}

/// Keeps a [`RebootObserver`] informed.
///
/// # Examples
///
/// ```ignore
/// let _reboot = RebootRegistration::new::<FlushAtReboot>()?;
/// ```
pub struct RebootRegistration {
    _chain: NotifierBlock,
}

impl RebootRegistration {
    /// Starts to inform `T`.
    pub fn new<T: RebootObserver>() -> Result<Self> {
        let (register, unregister) = (
            sys::register_reboot_notifier,
            sys::unregister_reboot_notifier,
        );
        // SAFETY: Both are of the reboot chain, and the callback reads none of its data.
        let _chain = unsafe { NotifierBlock::new(register, unregister, reboot::<T>) }?;
        Ok(Self { _chain })
    }
}

extern "C" fn reboot<T: RebootObserver>(
    _: *mut sys::notifier_block,
    _: c_ulong,
    _: *mut c_void,
) -> c_int {
    T::rebooting();
    sys::NOTIFY_DONE as c_int
}

/// # Safety
///
/// For the netevent chain to call.
unsafe extern "C" fn netevent<T: Observer>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    if event == sys::NETEVENT_NEIGH_UPDATE as c_ulong {
        // SAFETY: This event's data is an entry that the caller holds.
        T::neighbour_changed(unsafe { &*data.cast::<Neighbour>() });
    }
    sys::NOTIFY_DONE as c_int
}

/// # Safety
///
/// For the netdevice chain to call.
unsafe extern "C" fn netdevice_early(
    _: *mut sys::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    // SAFETY: This chain's data names a device.
    let device = unsafe { (*data.cast::<sys::netdev_notifier_info>()).dev };
    crate::interface::note_event(device, event as u32);
    sys::NOTIFY_DONE as c_int
}

/// # Safety
///
/// For the netdevice chain to call.
unsafe extern "C" fn netdevice<T: Observer>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    let up = matches!(event as u32, sys::NETDEV_UP | sys::NETDEV_CHANGE);
    // SAFETY: This chain's data names a device that the caller holds. RCU keeps its namespace.
    unsafe {
        let device = (*data.cast::<sys::netdev_notifier_info>()).dev;
        let changed = matches!(event as u32, sys::NETDEV_DOWN | sys::NETDEV_CHANGE);
        if changed && !(sys::rsk_netif_running(device) && sys::rsk_netif_carrier_ok(device)) {
            let _rcu = rcu::read_lock();
            Net::try_get(sys::rsk_dev_net(device)).inspect(|net| T::went_down(net));
        }
        report::<T>(device, up && sys::rsk_netif_oper_up(device), None)
    }
}

/// # Safety
///
/// For the inetaddr chain to call.
unsafe extern "C" fn inetaddr<T: Observer>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    // SAFETY: This chain's data is an address, which holds its device.
    unsafe {
        let address = data.cast::<sys::in_ifaddr>();
        let ip = (*address).ifa_local.to_ne_bytes().into();
        report::<T>(
            (*(*address).ifa_dev).dev,
            event as u32 == sys::NETDEV_UP,
            Some(ip),
        )
    }
}

/// # Safety
///
/// For the inet6addr chain to call.
unsafe extern "C" fn inet6addr<T: Observer>(
    _: *mut sys::notifier_block,
    event: c_ulong,
    data: *mut c_void,
) -> c_int {
    // SAFETY: This chain's data is an address, which holds its device.
    unsafe {
        let address = data.cast::<sys::inet6_ifaddr>();
        let ip = from_in6(&(*address).addr);
        report::<T>(
            (*(*address).idev).dev,
            event as u32 == sys::NETDEV_UP,
            Some(ip),
        )
    }
}

/// # Safety
///
/// `device` is valid.
unsafe fn report<T: Observer>(
    device: *mut sys::net_device,
    up: bool,
    address: Option<IpAddr>,
) -> c_int {
    let _rcu = rcu::read_lock();
    // SAFETY: RCU keeps the memory of a valid device's namespace.
    if let Some(net) = unsafe { Net::try_get(sys::rsk_dev_net(device)) } {
        address.inspect(|ip| T::address_changed(&net, *ip, up));
        up.then(|| T::came_up(&net));
    }
    sys::NOTIFY_DONE as c_int
}
