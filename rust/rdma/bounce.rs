// SPDX-License-Identifier: GPL-2.0

//! For debug builds: the device gets a copy of the memory that is mapped for it.
//!
//! Soft devices use the very bytes, so code that touches them at the wrong time
//! works there and corrupts data on hardware. With a copy it fails there too.

use kernel::prelude::*;

/// What the device's copy holds where nothing has been written.
const POISON: u8 = 0xdb;

pub(crate) struct Bounce(KVec<u8>);

impl Bounce {
    /// # Safety
    ///
    /// The bytes are readable.
    pub(crate) unsafe fn new(
        start: *mut u8,
        len: usize,
        direction: sys::dma_data_direction,
    ) -> Result<Self> {
        // This stands in for memory that is set aside at boot. Only a power of two is aligned.
        let flags = GFP_ATOMIC | kernel::alloc::flags::__GFP_NOWARN;
        let mut copy = KVec::with_capacity(len.next_power_of_two(), flags)?;
        // SAFETY: The caller guarantees that `len` bytes are readable, and the copy has room.
        unsafe { to_device(start, copy.as_mut_ptr(), len, direction) };
        Ok(Self(copy))
    }

    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// Readies the device's `copy` of the bytes at `start`.
///
/// # Safety
///
/// Both have `len` bytes.
pub(crate) unsafe fn to_device(
    start: *const u8,
    copy: *mut u8,
    len: usize,
    direction: sys::dma_data_direction,
) {
    // SAFETY: The caller guarantees the lengths, and the copy is a separate allocation.
    unsafe {
        match direction == sys::DMA_FROM_DEVICE {
            true => copy.write_bytes(POISON, len),
            false => copy.copy_from_nonoverlapping(start, len),
        }
    }
}
