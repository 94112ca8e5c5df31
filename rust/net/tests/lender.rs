// SPDX-License-Identifier: GPL-2.0

//! A caller that splices its page.

use crate::socket::Fragment;
use core::ops::Range;
use kernel::page::{Page, PAGE_SIZE};
use kernel::prelude::*;

/// The owner of one page.
pub struct Lender(Page);

impl Lender {
    /// The page starts with `text`.
    pub fn new(text: &[u8]) -> Result<Self> {
        let page = Page::alloc_page(GFP_KERNEL)?;
        // SAFETY: The text is readable, and nothing else has the page.
        unsafe { page.write_raw(text.as_ptr(), 0, text.len()) }?;
        Ok(Self(page))
    }

    /// These bytes of the page.
    pub fn fragment(&self, bytes: Range<usize>) -> Result<Fragment> {
        if bytes.is_empty() || bytes.end > PAGE_SIZE {
            return Err(EINVAL);
        }
        // SAFETY: The page is alive, and has these bytes.
        unsafe { Fragment::hold(self.0.as_ptr().cast(), bytes.start, bytes.len()) }.ok_or(EPERM)
    }

    /// How many references others have to the page.
    pub fn loans(&self) -> i32 {
        // SAFETY: The page is alive, and only this thread changes its count.
        unsafe { (*self.0.as_ptr())._refcount.counter - 1 }
    }
}
