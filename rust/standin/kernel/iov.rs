// SPDX-License-Identifier: GPL-2.0

//! The buffers of a read or a write, in a user's memory or the kernel's.
//!
//! C header: [`include/linux/uio.h`](srctree/include/linux/uio.h)

use crate::bindings;
use crate::types::Opaque;
use core::marker::PhantomData;

/// Bytes to copy from.
pub type IovIterSource<'data> = IovIter<'data, true>;
/// Room to copy to.
pub type IovIterDest<'data> = IovIter<'data, false>;

/// # Invariants
///
/// The iterator is valid and has this direction, and its memory lasts for `'data`.
#[repr(transparent)]
pub struct IovIter<'data, const SOURCE: bool>(Opaque<bindings::iov_iter>, PhantomData<&'data ()>);

impl<const SOURCE: bool> IovIter<'_, SOURCE> {
    /// # Safety
    ///
    /// `raw` meets the invariants, and nothing else uses it for `'iov`.
    pub unsafe fn from_raw<'iov>(raw: *mut bindings::iov_iter) -> &'iov mut Self {
        // SAFETY: The type is transparent, and the caller guarantees the rest.
        unsafe { &mut *raw.cast() }
    }

    /// The iterator.
    pub fn as_raw(&mut self) -> *mut bindings::iov_iter {
        self.0.get()
    }

    /// How many bytes are left.
    pub fn len(&self) -> usize {
        // SAFETY: The iterator is valid, and nothing changes it while it is borrowed.
        unsafe { bindings::standin_iov_iter_count(self.0.get()) }
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Goes back by `len` bytes.
    ///
    /// # Safety
    ///
    /// It has advanced by at least as many.
    pub unsafe fn revert(&mut self, len: usize) {
        // SAFETY: The iterator is valid, and the caller guarantees that it stays in its memory.
        unsafe { bindings::iov_iter_revert(self.as_raw(), len) };
    }
}

impl IovIterSource<'_> {
    /// Fills `out`. Returns how far, which is less at a bad address or at the end.
    pub fn copy_from_iter(&mut self, out: &mut [u8]) -> usize {
        // SAFETY: The iterator is a valid source, and `out` is writable for its length.
        unsafe { bindings::_copy_from_iter(out.as_mut_ptr().cast(), out.len(), self.as_raw()) }
    }
}

impl IovIterDest<'_> {
    /// Takes `input`. Returns how much, which is less at a bad address or at the end.
    pub fn copy_to_iter(&mut self, input: &[u8]) -> usize {
        // SAFETY: The iterator is a valid destination, and `input` is readable for its length.
        unsafe { bindings::_copy_to_iter(input.as_ptr().cast(), input.len(), self.as_raw()) }
    }
}
