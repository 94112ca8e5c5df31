// SPDX-License-Identifier: GPL-2.0

//! The bytes of a send.

use super::Fragment;
use core::ptr::null_mut;
use kernel::iov::IovIterSource;
use kernel::prelude::*;

/// The bytes that a caller sends. To [`IovIterSource`] it adds `MSG_SPLICE_PAGES`, and a safe
/// way to go back.
///
/// # Examples
///
/// ```ignore
/// source.read(room)?;
/// if is_closed() {
///     source.unread();
/// }
/// ```
///
/// # Invariants
///
/// `iter` has advanced by at least `last_read` bytes.
pub struct Source<'a> {
    iter: &'a mut IovIterSource<'a>,
    spliced: bool,
    last_read: usize,
}

impl Source<'_> {
    /// # Safety
    ///
    /// `iter` is a valid source, and nothing else uses it while the result lives. If `flags` has
    /// `MSG_SPLICE_PAGES`, its pages stay in use for as long as they have references.
    pub(super) unsafe fn new(iter: *mut sys::iov_iter, flags: u32) -> Self {
        // SAFETY: The caller guarantees that `iter` is a valid source, and ours alone.
        unsafe {
            Self {
                spliced: flags & sys::RSK_MSG_SPLICE_PAGES != 0 && !sys::rsk_user_backed_iter(iter),
                iter: IovIterSource::from_raw(iter.cast()),
                last_read: 0,
            }
        }
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> usize {
        self.iter.len()
    }

    /// Fills all of `buffer`, or takes nothing and gives `EFAULT`. It sleeps for a page fault.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result {
        // INVARIANT: The copy advances by what it returns.
        self.last_read = self.iter.copy_from_iter(buffer);
        if self.last_read < buffer.len() {
            self.unread();
            return Err(EFAULT);
        }
        Ok(())
    }

    /// Puts back the bytes of the last [`Self::read`].
    pub fn unread(&mut self) {
        // SAFETY: By the invariant, it has advanced by as much.
        unsafe { self.iter.revert(core::mem::take(&mut self.last_read)) };
    }

    /// Whether the caller offers its pages in place of a copy.
    pub fn is_spliced(&self) -> bool {
        self.spliced
    }

    /// Offers `take` the next bytes, as far as their page goes. Returns how many it took. It
    /// does not sleep.
    pub fn splice(&mut self, take: impl FnOnce(Fragment) -> Result) -> Option<usize> {
        let iter = self.spliced.then(|| self.iter.as_raw().cast())?;
        let (mut page, mut offset) = (null_mut(), 0);
        // SAFETY: The iterator is valid, and there is room for one page. The kernel's own
        // memory is not pinned by this.
        let len = unsafe { sys::rsk_iov_iter_extract_page(iter, &raw mut page, &raw mut offset) };
        let len = usize::try_from(len).ok().filter(|len| *len > 0)?;
        // SAFETY: The iterator has just given these bytes of this page.
        let fragment = unsafe { Fragment::hold(page, offset, len) };
        if fragment.is_some_and(|fragment| take(fragment).is_ok()) {
            return Some(len);
        }
        // SAFETY: It has just advanced by as much.
        unsafe { self.iter.revert(len) };
        None
    }
}
