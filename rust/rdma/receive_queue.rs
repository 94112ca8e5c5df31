// SPDX-License-Identifier: GPL-2.0

//! The receives of a queue pair.

use crate::device::WorkCompletion;
use crate::dma::{Mapping, Target};
use crate::{Buffer, Ring};
use kernel::error::to_result;
use kernel::prelude::*;

/// Buffers that the device may write to. They complete in order.
///
/// # Examples
///
/// ```ignore
/// let smallest = qp.receive().orders().min();
/// ```
pub struct ReceiveQueue<T> {
    target: Target,
    // A tuple drops its mapping before its buffer.
    posted: Ring<(Mapping, Buffer<T>)>,
}

impl<T> ReceiveQueue<T> {
    pub(crate) fn new(target: Target, depth: usize) -> Result<Self> {
        let posted = Ring::new(depth)?;
        Ok(Self { target, posted })
    }

    pub(crate) fn limit(&mut self, count: usize) -> Result {
        if !self.posted.is_empty() {
            return Err(EBUSY);
        }
        self.posted = Ring::new(count)?;
        Ok(())
    }

    pub(crate) fn post(&mut self, mut buffer: Buffer<T>) -> Result {
        if self.posted.is_full() {
            return Err(ENOSPC);
        }
        buffer.set_len(0);
        let (start, len) = (buffer.as_ptr(), buffer.room());
        // SAFETY: The buffer is kept with its mapping, out of the caller's reach.
        let mapping = unsafe { Mapping::new(self.target, start, len, sys::DMA_FROM_DEVICE) }?;
        let mut sge = mapping.sge();
        let mut request = sys::ib_recv_wr {
            sg_list: &raw mut sge,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_id = WorkCompletion::RECEIVE_ID;
        // SAFETY: The queue pair is alive. The mapping is kept until the request
        // completes or the queue pair is destroyed.
        to_result(unsafe { sys::rsk_ib_post_recv(self.target.qp, &request) })?;
        self.posted.push((mapping, buffer))
    }

    /// The orders of the posted buffers.
    pub fn orders(&self) -> impl Iterator<Item = u8> + '_ {
        self.posted.iter().map(|(_, buffer)| buffer.order())
    }

    /// # Safety
    ///
    /// The oldest receive has completed.
    pub(crate) unsafe fn complete(&mut self, len: usize) -> Option<Buffer<T>> {
        let (mapping, mut buffer) = self.posted.pop()?;
        drop(mapping);
        buffer.set_len(len);
        Some(buffer)
    }
}
