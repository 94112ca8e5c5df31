// SPDX-License-Identifier: GPL-2.0

//! The buffers of a send or a receive.
//!
//! A page fault can take any time, or need the very socket that is being used,
//! so copies here never take one. They can be made under a lock; when one
//! fails, drop the lock, fault the pages in, and try again.

use core::marker::PhantomData;
use kernel::prelude::*;

/// # Invariants
///
/// The pointer is to an iterator that nothing else uses for `'a`.
struct Iter<'a>(*mut sys::iov_iter, PhantomData<&'a mut sys::iov_iter>);

impl Iter<'_> {
    fn remaining(&self) -> usize {
        // SAFETY: By the invariant.
        unsafe { sys::rsk_iov_iter_count(self.0) }
    }

    fn without_faults(&mut self, copy: impl FnOnce(*mut sys::iov_iter) -> bool) -> bool {
        // SAFETY: The matching call follows.
        unsafe { sys::rsk_pagefault_disable() };
        let copied = copy(self.0);
        // SAFETY: Matches the call above.
        unsafe { sys::rsk_pagefault_enable() };
        copied
    }

    /// A copy to or from kernel memory that failed will fail again.
    fn faulted_in(&self, missing: usize) -> Result {
        // SAFETY: By the invariant.
        let user = unsafe { sys::rsk_user_backed_iter(self.0) };
        (user && missing == 0).then_some(()).ok_or(EFAULT)
    }
}

/// The bytes that a caller sends.
pub struct Source<'a>(Iter<'a>);

impl Source<'_> {
    /// # Safety
    ///
    /// `iter` is valid, and nothing else uses it while the result lives.
    pub(super) unsafe fn new(iter: *mut sys::iov_iter) -> Self {
        Self(Iter(iter, PhantomData))
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> usize {
        self.0.remaining()
    }

    /// Fills all of `buffer`, or takes nothing and returns false.
    pub fn read(&mut self, buffer: &mut [u8]) -> bool {
        let (start, len) = (buffer.as_mut_ptr().cast(), buffer.len());
        // SAFETY: The buffer is writable for `len` bytes.
        (self.0).without_faults(|iter| unsafe { sys::rsk_copy_from_iter_full(start, len, iter) })
    }

    /// Makes the next `len` bytes present.
    pub fn fault_in(&mut self, len: usize) -> Result {
        // SAFETY: By the invariant of `Iter`.
        (self.0).faulted_in(unsafe { sys::fault_in_iov_iter_readable(self.0 .0, len) })
    }
}

/// The room that a caller receives into.
pub struct Sink<'a>(Iter<'a>);

impl Sink<'_> {
    /// # Safety
    ///
    /// `iter` is valid, and nothing else uses it while the result lives.
    pub(super) unsafe fn new(iter: *mut sys::iov_iter) -> Self {
        Self(Iter(iter, PhantomData))
    }

    /// How much room is left.
    pub fn remaining(&self) -> usize {
        self.0.remaining()
    }

    /// Takes all of `bytes`, or none and returns false.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        // SAFETY: The bytes are readable for `len` bytes.
        (self.0).without_faults(|iter| unsafe { sys::rsk_copy_to_iter_full(start, len, iter) })
    }

    /// Makes the next `len` bytes present and writable.
    pub fn fault_in(&mut self, len: usize) -> Result {
        // SAFETY: By the invariant of `Iter`.
        (self.0).faulted_in(unsafe { sys::fault_in_iov_iter_writeable(self.0 .0, len) })
    }
}
