// SPDX-License-Identifier: GPL-2.0

//! Mapping memory for a device.

use crate::Quirks;
use kernel::prelude::*;

/// What a queue needs in order to post work.
///
/// # Invariants
///
/// The pointers are valid whenever a method of the queue that holds this is
/// called, and `device` also when that queue is dropped.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) device: *mut sys::ib_device,
    pub(crate) qp: *mut sys::ib_qp,
    pub(crate) lkey: u32,
    pub(crate) quirks: Quirks,
}

/// Bytes that the device may access, and the CPU must not change.
///
/// # Invariants
///
/// The range is mapped, in `direction`, for a device that outlives this value.
pub(crate) struct Mapping {
    device: *mut sys::ib_device,
    sge: sys::ib_sge,
    direction: sys::dma_data_direction,
    #[cfg(bounce)]
    _bounce: crate::bounce::Bounce,
}

impl Mapping {
    /// # Safety
    ///
    /// The bytes are physically contiguous, and both they and the target's device
    /// outlive the result. The CPU leaves them alone meanwhile.
    pub(crate) unsafe fn new(
        target: Target,
        start: *mut u8,
        len: usize,
        direction: sys::dma_data_direction,
    ) -> Result<Self> {
        let (device, length) = (target.device, len.try_into()?);
        #[cfg(bounce)]
        // SAFETY: The caller guarantees that the bytes outlive the mapping, which owns the copy.
        let mut bounce = unsafe { crate::bounce::Bounce::new(start, len, direction) }?;
        #[cfg(bounce)]
        let start = bounce.as_mut_ptr();
        // SAFETY: The caller guarantees that the device is alive, and the bytes contiguous.
        let addr = unsafe { sys::rsk_ib_dma_map_single(device, start.cast(), len, direction) };
        // SAFETY: The device is alive, and `addr` is what it has just returned.
        if unsafe { sys::rsk_ib_dma_mapping_error(device, addr) } != 0 {
            return Err(ENOMEM);
        }
        let lkey = target.lkey;
        Ok(Self {
            device,
            sge: sys::ib_sge { addr, length, lkey },
            direction,
            #[cfg(bounce)]
            _bounce: bounce,
        })
    }

    pub(crate) fn sge(&self) -> sys::ib_sge {
        self.sge
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (addr, len) = (self.sge.addr, self.sge.length as usize);
        // SAFETY: By the invariant, this range is mapped in this direction and the device is alive.
        unsafe { sys::rsk_ib_dma_unmap_single(self.device, addr, len, self.direction) };
    }
}
