// SPDX-License-Identifier: GPL-2.0

//! An adapter, and what its queue pairs share.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod completion_queue;
mod mailbox;
mod pool;
mod quirks;

pub use completion_queue::CqClaim;
pub(crate) use mailbox::{FilledReceive, Mailbox, WorkCompletion};
pub use pool::CqPoolRegistration;
pub(crate) use pool::CqShare;
pub use quirks::Quirks;

use core::marker::PhantomData;
use core::ptr::NonNull;

/// One port of an adapter, borrowed from a CM id that is bound to it.
///
/// # Examples
///
/// ```ignore
/// let node = id.device().map_or(-1, Device::numa_node);
/// ```
///
/// # Invariants
///
/// The device stays registered for `'a`, and has this port.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    raw: NonNull<sys::ib_device>,
    port: u32,
    _id: PhantomData<&'a ()>,
}

impl Device<'_> {
    /// # Safety
    ///
    /// `id` outlives the result, and nothing is resolving its address.
    pub(crate) unsafe fn of(id: *mut sys::rdma_cm_id) -> Option<Self> {
        // SAFETY: The caller guarantees that the id is alive, and that these do not change.
        let (raw, port) = unsafe { ((*id).device, (*id).port_num) };
        // INVARIANT: A device's removal waits for its ids.
        NonNull::new(raw).map(|raw| Self {
            raw,
            port,
            _id: PhantomData,
        })
    }

    /// Its name, padded with zeros.
    pub fn name(self) -> [u8; 64] {
        // SAFETY: The device is alive. A rename can tear the copy, no more.
        unsafe { (&raw const (*self.as_ptr()).name).read_volatile() }
    }

    /// The number of the port.
    pub fn port(self) -> u32 {
        self.port
    }

    /// Its NUMA node, or -1.
    pub fn numa_node(self) -> i32 {
        // SAFETY: By the invariant, the device is alive.
        unsafe { sys::rsk_ibdev_to_node(self.as_ptr()) }
    }

    /// Whether the port speaks RoCE, where a changed neighbour raises an event.
    pub fn is_roce(self) -> bool {
        // SAFETY: By the invariant, the device is alive and has this port.
        unsafe { sys::rsk_rdma_protocol_roce(self.as_ptr(), self.port) }
    }

    /// Whether the port speaks iWARP.
    pub fn is_iwarp(self) -> bool {
        // SAFETY: By the invariant, the device is alive and has this port.
        unsafe { sys::rsk_rdma_protocol_iwarp(self.as_ptr(), self.port) }
    }

    /// Whether the port was down at the driver's last event. Some drivers raise none.
    pub fn seems_down(self) -> bool {
        let mut state = sys::IB_PORT_ACTIVE;
        // SAFETY: By the invariant, the device is alive and has this port.
        unsafe { sys::ib_get_cached_port_state(self.as_ptr(), self.port, &raw mut state) };
        state < sys::IB_PORT_ACTIVE
    }

    /// Whether the port is down. If it seems so this sleeps, to ask the driver.
    pub fn is_down(self) -> bool {
        let mut attributes = sys::ib_port_attr::default();
        if !self.seems_down() {
            return false;
        }
        // SAFETY: By the invariant, the device is alive and has this port.
        let status = unsafe { sys::ib_query_port(self.as_ptr(), self.port, &raw mut attributes) };
        status == 0 && attributes.state < sys::IB_PORT_ACTIVE
    }

    /// The speed of the port in Mb/s, or zero if it is not known. This sleeps, and may take the RTNL.
    pub fn speed(self) -> u32 {
        /// That of one lane, for each bit of `enum ib_port_speed`.
        const LANES: [u32; 9] = [
            2500, 5000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000,
        ];
        let mut attributes = sys::ib_port_attr::default();
        // SAFETY: By the invariant, the device is alive and has this port. Any width is accepted.
        let (status, width) = unsafe {
            let status = sys::ib_query_port(self.as_ptr(), self.port, &raw mut attributes);
            (
                status,
                sys::rsk_ib_width_enum_to_int(attributes.active_width),
            )
        };
        let lane = LANES
            .get(attributes.active_speed.trailing_zeros() as usize)
            .filter(|_| status == 0);
        lane.map_or(0, |lane| lane * u32::try_from(width).unwrap_or(0))
    }

    /// Whether it can write to regions, and if so the order of the largest that it can offer.
    pub fn largest_region(self) -> Option<u8> {
        // SAFETY: By the invariant the device is alive, and these never change.
        let (flags, pages) = unsafe {
            let attributes = &(*self.as_ptr()).attrs;
            (
                attributes.device_cap_flags,
                attributes.max_fast_reg_page_list_len,
            )
        };
        (flags & u64::from(sys::RSK_IB_DEVICE_MEM_MGT_EXTENSIONS) != 0)
            .then(|| (pages.max(1).ilog2() + kernel::page::PAGE_SHIFT as u32) as u8)
    }

    /// What it needs that others do not.
    pub fn quirks(self) -> Quirks {
        // SAFETY: By the invariant, the device is alive.
        let driver = unsafe { sys::rsk_ibdev_driver(self.as_ptr()) };
        Quirks::of(driver, self.is_iwarp())
    }

    /// Takes room for `entries` completions in a queue that is shared with others.
    ///
    /// # Safety
    ///
    /// The device outlives the result.
    pub(crate) unsafe fn share_cq(self, entries: u32) -> kernel::error::Result<CqShare> {
        // SAFETY: The caller guarantees that the device outlives the share.
        unsafe { CqShare::new(self.as_ptr(), entries, self.quirks().keeps_dead_completions) }
    }

    pub(crate) fn as_ptr(self) -> *mut sys::ib_device {
        self.raw.as_ptr()
    }
}
