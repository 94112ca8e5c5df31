// SPDX-License-Identifier: GPL-2.0

//! IP packets: those that are taken from the stack, and those that are given to it.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

mod builder;
mod queue;

pub use builder::{Ingress, PacketBuilder};
pub use queue::PacketQueue;

use crate::socket::Fragment;
use core::ops::Range;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

/// A packet, from its IP header on.
///
/// # Invariants
///
/// The `sk_buff` is valid, and nothing changes it or its headers while it is borrowed.
#[repr(transparent)]
pub struct SkBuff(Opaque<sys::sk_buff>);

impl SkBuff {
    /// # Safety
    ///
    /// `skb` meets the invariant for `'a`.
    pub(crate) unsafe fn from_raw<'a>(skb: *mut sys::sk_buff) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees its invariant.
        unsafe { &*skb.cast() }
    }

    /// How many bytes it has.
    pub fn size(&self) -> usize {
        // SAFETY: The packet is valid.
        unsafe { sys::rsk_skb_len(self.as_ptr()) as usize }
    }

    /// Its first bytes, as far as they lie together. For a packet that this node has made, that
    /// includes all of its headers.
    pub fn head(&self) -> &[u8] {
        // SAFETY: The packet is valid, and by the invariant these bytes do not change.
        unsafe {
            let len = sys::rsk_skb_headlen(self.as_ptr()) as usize;
            core::slice::from_raw_parts(sys::rsk_skb_data(self.as_ptr()), len)
        }
    }

    /// Where its transport header starts.
    pub fn transport_offset(&self) -> usize {
        // SAFETY: The packet is valid.
        unsafe { sys::rsk_skb_transport_offset(self.as_ptr()) as usize }
    }

    /// How much payload each packet would get if it were segmented, or zero if it needs no segmenting.
    pub fn segment_size(&self) -> u16 {
        // SAFETY: The packet is valid, and so has its shared part.
        unsafe { (*sys::rsk_skb_shinfo(self.as_ptr())).gso_size }
    }

    /// Fills `out` with the bytes from `offset` on.
    pub fn read(&self, offset: usize, out: &mut [u8]) -> Result {
        let (offset, len) = (offset.try_into()?, out.len().try_into()?);
        // SAFETY: The packet is valid, the call checks the range, and `out` is writable.
        to_result(unsafe {
            sys::skb_copy_bits(self.as_ptr(), offset, out.as_mut_ptr().cast(), len)
        })
    }

    /// Offers `take` these `bytes` as they lie together in pages, for as long as those can be held
    /// and it says to go on.
    pub fn fragments(&self, bytes: Range<usize>, mut take: impl FnMut(Fragment) -> bool) {
        let Some(mut skip) = bytes.start.checked_sub(self.head().len()) else {
            return;
        };
        let mut left = bytes.len();
        // SAFETY: The packet is valid, has so many fragments, and holds the page of each.
        unsafe {
            let shared = sys::rsk_skb_shinfo(self.as_ptr());
            for index in 0..usize::from((*shared).nr_frags) {
                let frag = &raw const (*shared).frags[index];
                let size = sys::rsk_skb_frag_size(frag) as usize;
                if skip >= size {
                    skip -= size;
                    continue;
                }
                let start = sys::rsk_skb_frag_off(frag) as usize + skip;
                let len = left.min(size - skip);
                let page = NonNull::new(sys::rsk_skb_frag_page(frag)).filter(|_| len > 0);
                let fragment = page.and_then(|page| Fragment::hold(page.as_ptr(), start, len));
                if !fragment.is_some_and(&mut take) {
                    return;
                }
                (skip, left) = (0, left - len);
            }
        }
    }

    pub(crate) fn as_ptr(&self) -> *mut sys::sk_buff {
        self.0.get()
    }
}

/// A packet of our own. It must not be dropped with interrupts off.
///
/// # Invariants
///
/// This value owns the packet, which is on no list and has no route.
pub struct OwnedSkBuff(NonNull<sys::sk_buff>);

// SAFETY: A packet that has no route can be read and freed on any thread.
unsafe impl Send for OwnedSkBuff {}

impl OwnedSkBuff {
    /// # Safety
    ///
    /// `skb` meets the invariant.
    pub(crate) unsafe fn from_raw(skb: NonNull<sys::sk_buff>) -> Self {
        Self(skb)
    }

    fn into_raw(self) -> NonNull<sys::sk_buff> {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl core::ops::Deref for OwnedSkBuff {
    type Target = SkBuff;

    fn deref(&self) -> &SkBuff {
        // SAFETY: We own it, and it is borrowed.
        unsafe { SkBuff::from_raw(self.0.as_ptr()) }
    }
}

impl Drop for OwnedSkBuff {
    fn drop(&mut self) {
        // SAFETY: We own it.
        unsafe { sys::rsk_consume_skb(self.0.as_ptr()) };
    }
}
