// SPDX-License-Identifier: GPL-2.0

//! The receives of a queue pair.

use crate::device::WorkCompletion;
use crate::dma::{DmaRange, Mapping, Target};
use crate::mappings::Mappings;
use crate::{Buffer, Ring};
use core::ops::RangeInclusive;
use kernel::error::to_result;
use kernel::prelude::*;

struct PostedReceive<T> {
    range: DmaRange,
    // Dropped before the buffer.
    _mapping: Option<Mapping>,
    buffer: Buffer<T>,
}

/// Buffers that the device may write to. They complete in order.
///
/// # Examples
///
/// ```ignore
/// let smallest = *qp.receive().orders()?.start();
/// ```
pub struct ReceiveQueue<T> {
    target: Target,
    posted: Ring<PostedReceive<T>>,
    /// How many of them have each order, and a bit for each order that any has.
    of_order: [u16; u32::BITS as usize],
    orders: u32,
}

impl<T> ReceiveQueue<T> {
    pub(crate) fn new(target: Target, depth: usize) -> Result<Self> {
        u16::try_from(depth)?;
        Ok(Self {
            target,
            posted: Ring::new(depth)?,
            of_order: [0; u32::BITS as usize],
            orders: 0,
        })
    }

    pub(crate) fn limit(&mut self, count: usize) -> Result {
        if !self.posted.is_empty() {
            return Err(EBUSY);
        }
        *self = Self::new(self.target, count)?;
        Ok(())
    }

    pub(crate) fn post(&mut self, mut buffer: Buffer<T>, mappings: &mut Mappings<T>) -> Result {
        if self.posted.is_full() {
            return Err(ENOSPC);
        }
        buffer.set_len(0);
        let order = buffer.order();
        let count = self.of_order.get_mut(usize::from(order)).ok_or(EINVAL)?;
        let (range, _mapping) = mappings.map(buffer.memory(), sys::DMA_FROM_DEVICE)?;
        let mut sge = range.sge(self.target.lkey);
        let mut request = sys::ib_recv_wr {
            sg_list: &raw mut sge,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_id = WorkCompletion::RECEIVE_ID;
        // SAFETY: The queue pair is alive. The buffer keeps its mapping, and is out of the caller's
        // reach until the request completes or the queue pair is destroyed.
        to_result(unsafe {
            range.give_to_device();
            sys::rsk_ib_post_recv(self.target.qp, &request)
        })?;
        (*count, self.orders) = (*count + 1, self.orders | (1 << order));
        self.posted.push(PostedReceive {
            range,
            _mapping,
            buffer,
        })
    }

    #[cfg(kunit)]
    pub(crate) fn posted(&self) -> usize {
        self.posted.len()
    }

    /// The orders of the smallest and the largest buffer, if any is posted.
    pub fn orders(&self) -> Option<RangeInclusive<u8>> {
        Some(self.orders.trailing_zeros() as u8..=self.orders.checked_ilog2()? as u8)
    }

    /// # Safety
    ///
    /// The oldest receive has completed.
    pub(crate) unsafe fn complete(&mut self, len: usize) -> Option<Buffer<T>> {
        let mut receive = self.posted.pop()?;
        let order = receive.buffer.order();
        let count = &mut self.of_order[usize::from(order)];
        *count -= 1;
        self.orders &= !(u32::from(*count == 0) << order);
        // SAFETY: The buffer has kept its mapping, and the device has done with it.
        unsafe { receive.range.part(0, len).take_from_device() };
        receive.buffer.set_len(len);
        Some(receive.buffer)
    }
}
