// SPDX-License-Identifier: GPL-2.0

//! Bytes that are passed on in their own page, with no copy.

use core::ptr::NonNull;

/// Part of one page, which may be a compound one. Its owner may still write to it, so it is never a slice.
///
/// # Examples
///
/// ```ignore
/// let taken = source.splice(wanted, |fragment| send_buffer.splice(fragment));
/// ```
///
/// # Invariants
///
/// This value holds a reference to `page`, in which `start` has `size` bytes, at least one.
pub struct Fragment {
    page: NonNull<sys::page>,
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: A page's reference can be put from any thread.
unsafe impl Send for Fragment {}

impl Fragment {
    /// There is none for a page that a reference would not keep, such as slab.
    ///
    /// # Safety
    ///
    /// `page` is alive, and has `size` bytes at `offset`, at least one.
    #[inline]
    pub unsafe fn hold(page: *mut sys::page, offset: usize, size: usize) -> Option<Self> {
        // SAFETY: The caller guarantees that the page is alive, and so not null, and holds these bytes.
        // INVARIANT: This takes the reference.
        unsafe {
            let start = NonNull::new(sys::rsk_get_sendable_page(page))?.cast::<u8>();
            let (page, start) = (NonNull::new_unchecked(page), start.add(offset));
            Some(Self { page, start, size })
        }
    }

    /// The page, with this value's reference, and the offset in it.
    pub(crate) fn into_raw(self) -> (*mut sys::page, usize) {
        let this = core::mem::ManuallyDrop::new(self);
        // SAFETY: Our reference keeps the page.
        let base = unsafe { sys::rsk_page_address(this.page.as_ptr()) };
        (this.page.as_ptr(), this.start.addr().get() - base.addr())
    }

    /// The first byte.
    pub fn as_ptr(&self) -> *const u8 {
        self.start.as_ptr()
    }

    /// How many bytes there are.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Clone for Fragment {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: Our reference keeps the page. INVARIANT: This takes another.
        unsafe { sys::rsk_get_page(self.page.as_ptr()) };
        Self { ..*self }
    }
}

impl Drop for Fragment {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: This is the reference of the invariant.
        unsafe { sys::rsk_put_page(self.page.as_ptr()) };
    }
}
