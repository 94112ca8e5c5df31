// SPDX-License-Identifier: GPL-2.0

//! A buffer whose bytes are passed on to the network stack with no copy.

use crate::buffer::{Buffer, Memory};
use kernel::page::PAGE_SHIFT;
use kernel::sync::Arc;
use knet::socket::Fragment;

/// A buffer of which others may hold fragments. It cannot be changed until they have all gone, and
/// if it is dropped first they keep its pages.
///
/// # Examples
///
/// ```ignore
/// let lent = LentBuffer::new(buffer);
/// packet.attach(lent.fragment(&lent.filled()[8..]).ok_or(EINVAL)?, memory)?;
/// // Later:
/// if lent.is_free() {
///     qp.post_receive(lent.reclaim().ok_or(EBUSY)?)?;
/// }
/// ```
pub struct LentBuffer<T>(Buffer<T>);

impl<T> LentBuffer<T> {
    /// Lends `buffer`.
    pub fn new(buffer: Buffer<T>) -> Self {
        Self(buffer)
    }

    /// See [`Buffer::order`].
    pub fn order(&self) -> u8 {
        self.0.order()
    }

    /// See [`Buffer::filled`].
    pub fn filled(&self) -> &[u8] {
        self.0.filled()
    }

    /// A reference to `bytes`, if they are a part of [`Self::filled`] and the buffer is whole pages.
    pub fn fragment(&self, bytes: &[u8]) -> Option<Fragment> {
        let offset = bytes.as_ptr().addr().checked_sub(self.0.as_ptr().addr())?;
        if bytes.is_empty() || offset + bytes.len() > self.filled().len() {
            return None;
        }
        // SAFETY: The buffer holds its compound page, which has these bytes.
        unsafe { Fragment::hold(self.page()?, offset, bytes.len()) }
    }

    /// Whether every fragment has gone.
    pub fn is_free(&self) -> bool {
        self.page()
            // SAFETY: The buffer holds its page.
            .is_none_or(|page| unsafe { sys::rsk_page_ref_count(page) } == 1)
    }

    /// The buffer, if it is free.
    pub fn reclaim(self) -> Option<Buffer<T>> {
        let free = self.is_free();
        // The last holder's reads come before the device's writes.
        core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
        free.then_some(self.0)
    }

    /// Has up to `len` bytes count as filled. Returns how many do.
    pub(crate) fn set_len(&mut self, len: usize) -> usize {
        self.0.set_len(len);
        self.filled().len()
    }

    pub(crate) fn memory(&self) -> &Arc<Memory<T>> {
        self.0.memory()
    }

    fn page(&self) -> Option<*mut sys::page> {
        (usize::from(self.order()) >= PAGE_SHIFT)
            // SAFETY: A buffer of this order is from the page allocator, and is always mapped.
            .then(|| unsafe { sys::rsk_virt_to_page(self.0.as_ptr().cast()) })
    }
}
