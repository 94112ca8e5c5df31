// SPDX-License-Identifier: GPL-2.0

//! A few bytes that the other end of one connection may read, to see that it lives.

use crate::dma::{Mapping, Target};
use core::ptr::{null_mut, NonNull};
use kernel::error::from_err_ptr;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

/// How many bytes a region has.
pub(crate) const LEN: usize = 8;

/// Where a region is, as RDMA READ names it.
#[derive(Clone, Copy)]
pub struct RemoteRegion {
    /// The address of the first byte.
    pub address: u64,
    /// The remote key.
    pub key: u32,
}

/// A region of zeros. Its key opens nothing until [`Self::registration`] has run.
///
/// # Invariants
///
/// This value owns `mr`, which describes the bytes of `_mapping`.
pub(crate) struct ReadableRegion {
    mr: NonNull<sys::ib_mr>,
    _mapping: Mapping,
}

impl ReadableRegion {
    /// # Safety
    ///
    /// `pd` is of the target's device, and both outlive the result.
    pub(crate) unsafe fn new(target: Target, pd: *mut sys::ib_pd) -> Result<Self> {
        // SAFETY: The caller guarantees that the device and `pd` outlive the region, and the zero
        // page never changes or goes.
        unsafe {
            let zeros = sys::rsk_zero_page_address().cast();
            let mapping = Mapping::new(target.device, zeros, LEN, sys::DMA_TO_DEVICE)?;
            let address = mapping.range().address;
            let mr = from_err_ptr(sys::ib_alloc_mr(pd, sys::IB_MR_TYPE_MEM_REG, 1))?;
            let region = Self {
                mr: NonNull::new(mr).ok_or(ENOMEM)?,
                _mapping: mapping,
            };
            let mut list = sys::scatterlist::default();
            sys::sg_init_table(&raw mut list, 1);
            sys::rsk_sg_set_dma(&raw mut list, address, LEN as u32);
            if sys::ib_map_mr_sg(mr, &raw mut list, 1, null_mut(), PAGE_SIZE as u32) != 1 {
                return Err(ENOMEM);
            }
            (*mr).iova = crate::REGION_ADDRESS + address % PAGE_SIZE as u64;
            Ok(region)
        }
    }

    pub(crate) fn remote(&self) -> RemoteRegion {
        let mr = self.mr.as_ptr();
        // SAFETY: We own the region.
        let (address, key) = unsafe { ((*mr).iova, (*mr).rkey) };
        RemoteRegion { address, key }
    }

    /// The work request that lets the other end read it, and do nothing else.
    pub(crate) fn registration(&self) -> sys::ib_reg_wr {
        sys::ib_reg_wr {
            wr: sys::ib_send_wr {
                opcode: sys::IB_WR_REG_MR,
                ..Default::default()
            },
            mr: self.mr.as_ptr(),
            key: self.remote().key,
            access: sys::IB_ACCESS_REMOTE_READ as c_int,
        }
    }
}

impl Drop for ReadableRegion {
    fn drop(&mut self) {
        // SAFETY: We own the region. This ends all access before the mapping goes.
        unsafe { sys::ib_dereg_mr_user(self.mr.as_ptr(), null_mut()) };
    }
}
