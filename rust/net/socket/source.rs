// SPDX-License-Identifier: GPL-2.0

//! The bytes of a send.

use super::Fragment;
use kernel::iov::IovIterSource;
use kernel::page::PAGE_SIZE;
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
/// `iter` has advanced by at least `last_read` bytes. If it is `spliced`, it is a list of `bio_vec`s.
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
                spliced: flags & sys::RSK_MSG_SPLICE_PAGES != 0 && sys::rsk_iov_iter_is_bvec(iter),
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

    /// Offers `take` the next bytes, a page at a time, until it refuses or has `wanted` or more.
    /// Returns how many it took. It does not sleep.
    #[inline(never)] // By itself its loop has the registers that it needs.
    pub fn splice(&mut self, wanted: usize, mut take: impl FnMut(Fragment) -> Result) -> usize {
        let (iter, all) = (self.iter.as_raw().cast::<sys::iov_iter>(), self.remaining());
        if !self.spliced {
            return 0;
        }
        let (mut left, enough) = (all, all.saturating_sub(wanted));
        // SAFETY: By the invariant it is a list of `bio_vec`s. From its offset on they have `all`
        // bytes or more, in pages that are alive, and neither the walk nor the advance passes those.
        unsafe {
            let (mut entry, mut skip) = (sys::rsk_iov_iter_bvec(iter), (*iter).iov_offset);
            while left > enough {
                let in_entry = (*entry).bv_len as usize;
                if skip >= in_entry {
                    (entry, skip) = (entry.add(1), skip - in_entry);
                    continue;
                }
                let start = (*entry).bv_offset as usize + skip;
                let (page, offset) = ((*entry).bv_page.add(start / PAGE_SIZE), start % PAGE_SIZE);
                let len = left.min(in_entry - skip).min(PAGE_SIZE - offset);
                if Fragment::hold(page, offset, len).is_none_or(|it| take(it).is_err()) {
                    break;
                }
                (left, skip) = (left - len, skip + len);
            }
            sys::iov_iter_advance(iter, all - left);
        }
        all - left
    }
}
