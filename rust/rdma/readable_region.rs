// SPDX-License-Identifier: GPL-2.0

//! A few bytes that the other end of one connection may read, to see that it lives.

use crate::dma::{Mapping, Target};
use crate::memory_region::MemoryRegion;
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
pub(crate) struct ReadableRegion {
    // Dropped before the mapping that it describes.
    mr: MemoryRegion,
    _mapping: Mapping,
}

impl ReadableRegion {
    /// # Safety
    ///
    /// `pd` is of the target's device, and both outlive the result.
    pub(crate) unsafe fn new(target: Target, pd: *mut sys::ib_pd) -> Result<Self> {
        let list = &mut [sys::scatterlist::default()];
        // SAFETY: The caller guarantees that the device and `pd` outlive the region, and the zero
        // page never changes or goes.
        unsafe {
            let zeros = sys::rsk_zero_page_address().cast();
            let mapping = Mapping::new(target.device, zeros, LEN, sys::DMA_TO_DEVICE)?;
            Ok(Self {
                mr: MemoryRegion::new(pd, [mapping.range()].into_iter(), list, 1)?,
                _mapping: mapping,
            })
        }
    }

    pub(crate) fn remote(&self) -> RemoteRegion {
        RemoteRegion {
            address: self.mr.address(),
            key: self.mr.key(),
        }
    }

    /// The work request that lets the other end read it, and do nothing else.
    pub(crate) fn registration(&self) -> sys::ib_reg_wr {
        self.mr.registration(sys::IB_ACCESS_REMOTE_READ)
    }
}
