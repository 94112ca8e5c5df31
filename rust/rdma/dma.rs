// SPDX-License-Identifier: GPL-2.0

//! Mapping memory for a device.

use crate::Quirks;
use core::ptr::NonNull;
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

/// Bytes of a [`Mapping`], which pass between the processor and the device.
#[derive(Clone, Copy)]
pub(crate) struct DmaRange {
    device: NonNull<sys::ib_device>,
    pub(crate) address: u64,
    pub(crate) len: u32,
    direction: sys::dma_data_direction,
    #[cfg(bounce)]
    start: *mut u8,
}

impl DmaRange {
    /// So many of its bytes, from `offset` on.
    pub(crate) fn part(self, offset: usize, len: usize) -> Self {
        let offset = offset.min(self.len as usize);
        Self {
            address: self.address + offset as u64,
            len: len.min(self.len as usize - offset) as u32,
            #[cfg(bounce)]
            start: self.start.wrapping_add(offset),
            ..self
        }
    }

    /// # Safety
    ///
    /// The mapping is alive. The processor leaves these bytes alone until the device has done.
    pub(crate) unsafe fn give_to_device(self) {
        let len = self.len as usize;
        // SAFETY: The caller guarantees that the range is mapped.
        unsafe {
            #[cfg(bounce)]
            crate::bounce::to_device(self.start, self.address as *mut u8, len, self.direction);
            sys::rsk_ib_dma_sync_single_for_device(
                self.device.as_ptr(),
                self.address,
                len,
                self.direction,
            );
        }
    }

    /// Shows the processor what the device has written.
    ///
    /// # Safety
    ///
    /// The mapping is alive, the device has done with these bytes, and nothing has a slice of them.
    pub(crate) unsafe fn take_from_device(self) {
        let len = self.len as usize;
        // SAFETY: The caller guarantees that the range is mapped, and ours to write.
        unsafe {
            sys::rsk_ib_dma_sync_single_for_cpu(
                self.device.as_ptr(),
                self.address,
                len,
                self.direction,
            );
            #[cfg(bounce)]
            self.start.copy_from(self.address as *const u8, len);
        }
    }

    pub(crate) fn sge(self, lkey: u32) -> sys::ib_sge {
        let (addr, length) = (self.address, self.len);
        sys::ib_sge { addr, length, lkey }
    }
}

/// Bytes that a device can reach. It starts with the device, and dropping it changes none of them.
///
/// # Invariants
///
/// `range` is mapped, for a device that outlives this value.
pub(crate) struct Mapping {
    range: DmaRange,
    #[cfg(bounce)]
    _bounce: crate::bounce::Bounce,
}

impl Mapping {
    /// # Safety
    ///
    /// The bytes are physically contiguous, and both they and `device` outlive the result.
    #[inline]
    pub(crate) unsafe fn new(
        device: *mut sys::ib_device,
        start: *mut u8,
        len: usize,
        direction: sys::dma_data_direction,
    ) -> Result<Self> {
        let length = len.try_into()?;
        #[cfg(not(bounce))]
        let shown = start;
        #[cfg(bounce)]
        // SAFETY: The caller guarantees that the bytes are there.
        let mut bounce = unsafe { crate::bounce::Bounce::new(start, len, direction) }?;
        #[cfg(bounce)]
        let shown = bounce.as_mut_ptr();
        // SAFETY: The caller guarantees that the device is alive, and the bytes contiguous.
        let address = unsafe { sys::rsk_ib_dma_map_single(device, shown.cast(), len, direction) };
        if address == u64::MAX {
            return Err(ENOMEM);
        }
        let range = DmaRange {
            // SAFETY: A device that is alive is not at address zero.
            device: unsafe { NonNull::new_unchecked(device) },
            address,
            len: length,
            direction,
            #[cfg(bounce)]
            start,
        };
        Ok(Self {
            range,
            #[cfg(bounce)]
            _bounce: bounce,
        })
    }

    pub(crate) fn range(&self) -> DmaRange {
        self.range
    }

    pub(crate) fn direction(&self) -> sys::dma_data_direction {
        self.range.direction
    }
}

impl Drop for Mapping {
    #[inline]
    fn drop(&mut self) {
        let DmaRange {
            device,
            address,
            len,
            direction,
            ..
        } = self.range;
        // SAFETY: By the invariant, this range is mapped in this direction and the device is alive.
        unsafe {
            sys::rsk_ib_dma_unmap_unsynced(device.as_ptr(), address, len as usize, direction)
        };
    }
}
