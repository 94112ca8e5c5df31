// SPDX-License-Identifier: GPL-2.0

//! A large receive in scattered memory, which the other end fills by RDMA WRITE.

use crate::{Buffer, LentBuffer, Urgency};
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;

/// The memory of a region: buffers of one size, which are filled from the first on. Whoever has this
/// value can read them, and the other end then cannot write to them.
///
/// # Examples
///
/// ```ignore
/// let region = Region::new(20, 17, || Buffer::new(17, node, Urgency::Wanted, ()))?;
/// let unused = qp.add_region(domain.register(region)?);
/// ```
///
/// # Invariants
///
/// There is at least one buffer. They have the same order, which is that of a page or more.
pub struct Region<T> {
    buffers: KVec<LentBuffer<T>>,
}

impl<T> Region<T> {
    /// A region of `1 << order` bytes, for which `allocate` gives buffers of `buffer_order`.
    pub fn new(
        order: u8,
        buffer_order: u8,
        mut allocate: impl FnMut() -> Result<Buffer<T>>,
    ) -> Result<Self> {
        let count = (order.checked_sub(buffer_order))
            .filter(|_| usize::from(buffer_order) >= PAGE_SHIFT && order < 32)
            .map(|order| 1 << order)
            .ok_or(EINVAL)?;
        let mut buffers = KVec::with_capacity(count, Urgency::Wanted.flags())?;
        for _ in 0..count {
            let buffer = Some(allocate()?).filter(|buffer| buffer.order() == buffer_order);
            buffers.push_within_capacity(LentBuffer::new(buffer.ok_or(EINVAL)?))?;
        }
        Ok(Self { buffers })
    }

    /// It holds `1 << order` bytes.
    pub fn order(&self) -> u8 {
        self.buffers[0].order() + self.buffers.len().ilog2() as u8
    }

    /// Its buffers, of which others may hold fragments.
    pub fn buffers(&self) -> &[LentBuffer<T>] {
        &self.buffers
    }

    /// Says how many of its bytes the other end has written. The others are what it wrote before.
    pub fn set_len(&mut self, mut len: usize) {
        for buffer in self.buffers.iter_mut() {
            len -= buffer.set_len(len);
        }
    }

    /// The filled bytes from `offset` on, as far as they are contiguous.
    pub fn filled_from(&self, offset: usize) -> &[u8] {
        let order = self.buffers[0].order();
        let buffer = self.buffers.get(offset >> order);
        let bytes = buffer.and_then(|buffer| buffer.filled().get(offset & ((1 << order) - 1)..));
        bytes.unwrap_or_default()
    }

    /// Whether every fragment has gone.
    pub(crate) fn is_free(&self) -> bool {
        self.buffers.iter().all(LentBuffer::is_free)
    }
}
