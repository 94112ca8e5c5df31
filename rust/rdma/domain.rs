// SPDX-License-Identifier: GPL-2.0

//! A connection's protection domain, and registering regions in it.

use crate::buffer::Memory;
use crate::dma::Mapping;
use crate::memory_region::{MemoryRegion, REGION_ADDRESS};
use crate::{Region, Urgency};
use core::ptr::null_mut;
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

/// Each queue pair has its own, so that a key opens its memory to no other connection. Dropping it
/// waits until every [`DomainRef`] has gone.
///
/// # Invariants
///
/// This value owns `pd`, whose device outlives it. `references` counts the [`DomainRef`]s.
pub(crate) struct Domain {
    pd: *mut sys::ib_pd,
    references: Arc<Atomic<i32>>,
}

impl Domain {
    /// # Safety
    ///
    /// `device` outlives the result.
    pub(crate) unsafe fn new(device: *mut sys::ib_device) -> Result<Self> {
        let references = Arc::new(Atomic::new(0), GFP_KERNEL_ACCOUNT)?;
        // SAFETY: The caller guarantees that the device is alive. The name is static.
        let pd = from_err_ptr(unsafe { sys::__ib_alloc_pd(device, 0, c"rdmasock".as_char_ptr()) })?;
        Ok(Self { pd, references })
    }

    pub(crate) fn as_ptr(&self) -> *mut sys::ib_pd {
        self.pd
    }

    pub(crate) fn reference(&self) -> DomainRef {
        self.references.add(1, Relaxed);
        DomainRef {
            pd: self.pd,
            references: self.references.clone(),
        }
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: The count is only accessed atomically. Once it is zero nothing uses our domain.
        unsafe {
            sys::rsk_wait_for_zero(self.references.as_ptr());
            sys::ib_dealloc_pd_user(self.pd, null_mut());
        }
    }
}

/// Lets a thread that does not have the connection register a region for it. The connection's
/// destruction waits until this, or the region, has been dropped.
///
/// # Examples
///
/// ```ignore
/// let domain = qp.domain();
/// // With the connection's lock let go:
/// let registered = domain.register(region)?;
/// ```
///
/// # Invariants
///
/// This value is one of `references`, and so keeps `pd` and its device.
pub struct DomainRef {
    pd: *mut sys::ib_pd,
    references: Arc<Atomic<i32>>,
}

impl DomainRef {
    /// Maps `region`, and gives it a key that opens nothing yet. This sleeps.
    pub fn register<T>(self, region: Region<T>) -> Result<KBox<RegisteredRegion<T>>> {
        let (buffers, flags) = (region.buffers(), Urgency::Wanted.flags());
        // SAFETY: By the invariant, the domain is alive.
        let device = unsafe { (*self.pd).device };
        let mut mappings = KVVec::with_capacity(buffers.len(), flags)?;
        let mut list = KVVec::with_capacity(buffers.len(), flags)?;
        for memory in buffers.iter().map(|buffer| buffer.memory()) {
            let (start, len) = (memory.as_ptr(), memory.size());
            // SAFETY: The mapping is kept with its memory, and is dropped before our reference.
            let mapping = unsafe { Mapping::new(device, start, len, sys::DMA_FROM_DEVICE) }?;
            mappings.push_within_capacity((mapping, memory.clone()))?;
            list.push_within_capacity(sys::scatterlist::default())?;
        }
        let ranges = mappings.iter().map(|(mapping, _)| mapping.range());
        let pages = 1 << (region.order() - PAGE_SHIFT as u8);
        // SAFETY: It is dropped before the mappings, and before our reference to the domain.
        let mr = unsafe { MemoryRegion::new(self.pd, ranges, &mut list, pages) }?;
        if mr.address() != REGION_ADDRESS {
            return Err(ENOMEM);
        }
        let registered = RegisteredRegion {
            mr,
            mappings,
            order: region.order(),
            region: Some(region),
            access: RegionAccess::Closed,
            domain: self,
        };
        Ok(KBox::new(registered, flags)?)
    }
}

impl Drop for DomainRef {
    fn drop(&mut self) {
        // SAFETY: We hold the count's memory, which is only accessed atomically.
        unsafe { sys::rsk_atomic_dec_and_wake_up(self.references.as_ptr()) };
    }
}

/// Whether the other end can write to a region. The oldest offer is the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RegionAccess {
    /// With how many offers the connection had made by then.
    Offered(u64),
    /// It can, but has said that it will not.
    Revoked,
    Closed,
}

/// A region that is mapped for one connection. Dropping it sleeps, and leaves the bytes to whoever
/// has the [`Region`].
///
/// # Examples
///
/// ```ignore
/// let unused = qp.add_region(domain.register(region)?);
/// ```
///
/// # Invariants
///
/// `mr` describes the bytes of `mappings`. Its key can be valid only if it is not `Closed`, and
/// `region` is then here and not shown to anyone.
pub struct RegisteredRegion<T> {
    // Each field is dropped before those that it uses.
    mr: MemoryRegion,
    mappings: KVVec<(Mapping, Arc<Memory<T>>)>,
    /// There is none while a reader has it.
    pub(crate) region: Option<Region<T>>,
    pub(crate) order: u8,
    pub(crate) access: RegionAccess,
    domain: DomainRef,
}

impl<T> RegisteredRegion<T> {
    pub(crate) fn key(&self) -> u32 {
        self.mr.key()
    }

    pub(crate) fn is_in(&self, domain: &Domain) -> bool {
        self.domain.pd == domain.pd
    }

    /// Whether `region` is the one that was registered.
    pub(crate) fn is_of(&self, region: &Region<T>) -> bool {
        let first = self.mappings.first().zip(region.buffers().first());
        first.is_some_and(|((_, memory), buffer)| Arc::ptr_eq(memory, buffer.memory()))
    }

    /// Gives the memory to the device under a new key. Returns the request that makes that valid.
    ///
    /// # Safety
    ///
    /// The region is here, and free.
    pub(crate) unsafe fn open(&mut self, number: u64) -> sys::ib_reg_wr {
        self.access = RegionAccess::Offered(number);
        // The last holder's reads come before the device's writes.
        core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
        for (mapping, _) in self.mappings.iter() {
            // SAFETY: The mapping is ours, and no one else has its bytes.
            unsafe { mapping.range().give_to_device() };
        }
        self.mr.change_key();
        (self.mr).registration(sys::IB_ACCESS_LOCAL_WRITE | sys::IB_ACCESS_REMOTE_WRITE)
    }

    /// Takes the memory back from the device.
    ///
    /// # Safety
    ///
    /// The key that [`Self::open`] made has been invalidated.
    pub(crate) unsafe fn close(&mut self) -> Option<Region<T>> {
        self.access = RegionAccess::Closed;
        for (mapping, _) in self.mappings.iter() {
            // SAFETY: The mapping is ours, the device has done, and the region has been here.
            unsafe { mapping.range().take_from_device() };
        }
        self.region.take()
    }
}
