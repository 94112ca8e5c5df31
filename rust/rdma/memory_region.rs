// SPDX-License-Identifier: GPL-2.0

//! The verbs' memory region, which a work request opens to the other end.

use crate::dma::DmaRange;
use core::ptr::{null_mut, NonNull};
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

/// The page in which every region seems to start. Its DMA address could be a kernel pointer.
pub const REGION_ADDRESS: u64 = 1 << 32;

/// Dropping it sleeps, and ends all access by its key.
///
/// # Invariants
///
/// This value owns the memory region, whose domain outlives it.
pub(crate) struct MemoryRegion(NonNull<sys::ib_mr>);

impl MemoryRegion {
    /// Describes `ranges`, which together touch so many `pages`. `list` has an entry for each.
    ///
    /// # Safety
    ///
    /// `pd` and the mappings of `ranges`, which are for its device, outlive the result.
    pub(crate) unsafe fn new(
        pd: *mut sys::ib_pd,
        ranges: impl Iterator<Item = DmaRange>,
        list: &mut [sys::scatterlist],
        pages: u32,
    ) -> Result<Self> {
        let count = c_int::try_from(list.len())?;
        // SAFETY: The domain is alive. The list has `count` entries, and is read only by this call.
        unsafe {
            let mr = from_err_ptr(sys::ib_alloc_mr(pd, sys::IB_MR_TYPE_MEM_REG, pages))?;
            let region = Self(NonNull::new(mr).ok_or(ENOMEM)?);
            sys::sg_init_table(list.as_mut_ptr(), count.unsigned_abs());
            for (entry, range) in list.iter_mut().zip(ranges) {
                sys::rsk_sg_set_dma(entry, range.address, range.len);
            }
            let list = list.as_mut_ptr();
            if sys::ib_map_mr_sg(mr, list, count, null_mut(), PAGE_SIZE as u32) != count {
                return Err(ENOMEM);
            }
            (*mr).iova = REGION_ADDRESS + (*mr).iova % PAGE_SIZE as u64;
            Ok(region)
        }
    }

    /// Where the other end finds its first byte.
    pub(crate) fn address(&self) -> u64 {
        // SAFETY: We own it.
        unsafe { (*self.0.as_ptr()).iova }
    }

    pub(crate) fn key(&self) -> u32 {
        // SAFETY: We own it.
        unsafe { (*self.0.as_ptr()).rkey }
    }

    pub(crate) fn change_key(&mut self) {
        let next = (self.key() as u8).wrapping_add(1);
        // SAFETY: We own it.
        unsafe { sys::rsk_ib_update_fast_reg_key(self.0.as_ptr(), next) };
    }

    /// The work request that makes its key valid, with these `enum ib_access_flags`.
    pub(crate) fn registration(&self, access: u32) -> sys::ib_reg_wr {
        sys::ib_reg_wr {
            wr: sys::ib_send_wr {
                opcode: sys::IB_WR_REG_MR,
                ..Default::default()
            },
            mr: self.0.as_ptr(),
            key: self.key(),
            access: access as c_int,
        }
    }
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: We own it, and by the invariant its domain is alive.
        unsafe { sys::ib_dereg_mr_user(self.0.as_ptr(), null_mut()) };
    }
}
