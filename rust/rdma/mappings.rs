// SPDX-License-Identifier: GPL-2.0

//! Keeping a connection's buffers mapped from one use to the next. Behind an IOMMU, to map and
//! unmap costs more than to send.

use crate::buffer::{abandoned_count, Memory};
use crate::dma::{DmaRange, Mapping};
use crate::Urgency;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;

/// An idle connection's table has no more places than this.
const FEW: usize = 16;

/// A buffer can outlive its connection, and so its device. So the mapping is kept here, with a
/// reference to the memory, and not in the buffer.
///
/// # Invariants
///
/// `device` outlives this value. Each mapping is of all the memory beside it.
pub(crate) struct Mappings<T> {
    device: *mut sys::ib_device,
    // A tuple drops its mapping before its memory.
    kept: KVec<(Mapping, Arc<Memory<T>>)>,
    /// What [`abandoned_count`] was at the last sweep.
    swept: usize,
}

impl<T> Mappings<T> {
    /// # Safety
    ///
    /// `device` outlives the result.
    pub(crate) unsafe fn new(device: *mut sys::ib_device) -> Result<Self> {
        Ok(Self {
            device,
            kept: KVec::with_capacity(FEW, GFP_KERNEL_ACCOUNT)?,
            swept: 0,
        })
    }

    /// All of `memory`, which stays mapped for as long as its buffer lives. If the table cannot grow
    /// just now, it stays so only for as long as the mapping that comes with it.
    #[inline(always)]
    pub(crate) fn map(
        &mut self,
        memory: &Arc<Memory<T>>,
        direction: sys::dma_data_direction,
    ) -> Result<(DmaRange, Option<Mapping>)> {
        match self.kept.get(memory.place.load(Relaxed)) {
            Some((mapping, kept))
                if Arc::ptr_eq(kept, memory) && mapping.direction() == direction =>
            {
                Ok((mapping.range(), None))
            }
            _ => self.add(memory, direction),
        }
    }

    fn add(
        &mut self,
        memory: &Arc<Memory<T>>,
        direction: sys::dma_data_direction,
    ) -> Result<(DmaRange, Option<Mapping>)> {
        let (start, len) = (memory.as_ptr(), memory.size());
        // SAFETY: By the invariant the device is alive. The memory is kept with the mapping, here
        // or by the caller.
        let mapping = unsafe { Mapping::new(self.device, start, len, direction) }?;
        let range = mapping.range();
        if self.kept.len() == self.kept.capacity() {
            self.sweep();
        }
        if self.kept.reserve(1, Urgency::Optional.flags()).is_err() {
            return Ok((range, Some(mapping)));
        }
        memory.place.store(self.kept.len(), Relaxed);
        self.kept.push_within_capacity((mapping, memory.clone()))?;
        Ok((range, None))
    }

    /// Unmaps and frees the memory of buffers that have been dropped.
    pub(crate) fn sweep(&mut self) {
        let count = abandoned_count();
        if core::mem::replace(&mut self.swept, count) == count {
            return;
        }
        self.kept.retain(|(_, memory)| !memory.is_abandoned());
        if self.kept.len() <= FEW && self.kept.capacity() > 2 * FEW {
            if let Ok(small) = KVec::with_capacity(FEW, Urgency::Optional.flags()) {
                for entry in core::mem::replace(&mut self.kept, small) {
                    // There is room.
                    let _ = self.kept.push_within_capacity(entry);
                }
            }
        }
        for (place, (_, memory)) in self.kept.iter().enumerate() {
            memory.place.store(place, Relaxed);
        }
    }
}
