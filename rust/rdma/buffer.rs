// SPDX-License-Identifier: GPL-2.0

//! Memory that a device can be given.

use core::ptr::NonNull;
use kernel::alloc::{flags::GFP_NOWAIT, Flags};
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;

/// Whether an allocation may wait for memory to be reclaimed.
#[derive(Clone, Copy)]
pub enum Urgency {
    /// The caller cannot do without it.
    Needed,
    /// The caller would sooner go on without it than wait.
    Optional,
}

impl Urgency {
    /// The flags for a small allocation that is charged to the active memory cgroup.
    pub(crate) fn flags(self) -> Flags {
        match self {
            Self::Needed => GFP_KERNEL_ACCOUNT,
            Self::Optional => GFP_NOWAIT | (GFP_KERNEL_ACCOUNT & !GFP_KERNEL),
        }
    }
}

/// Physically contiguous bytes, filled from the front. `T` is dropped with them,
/// which lets the owner account for them.
///
/// # Examples
///
/// ```ignore
/// qp.post_receive(Buffer::new(12, device.numa_node(), Urgency::Needed, ())?)?;
/// ```
///
/// # Invariants
///
/// This value owns `1 << order` initialised bytes at `start`, and `len` is no more than
/// that. They are whole pages, or from `kmalloc` if they are less than one.
pub struct Buffer<T> {
    start: NonNull<u8>,
    order: u8,
    len: usize,
    _tag: T,
}

// SAFETY: It is owned memory.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: A shared reference only reads the filled bytes, which nothing writes meanwhile.
unsafe impl<T: Sync> Sync for Buffer<T> {}

impl<T> Buffer<T> {
    /// Allocates `1 << order` bytes on NUMA node `node`, if there is one, charged
    /// to the active memory cgroup.
    pub fn new(order: u8, node: i32, urgency: Urgency, tag: T) -> Result<Self> {
        let gfp = match urgency {
            Urgency::Needed => sys::RSK_GFP_BUFFER | sys::RSK_GFP_MAY_SLEEP,
            Urgency::Optional => sys::RSK_GFP_BUFFER | sys::RSK_GFP_NOWAIT,
        };
        // SAFETY: The node exists or is -1, and too large an order only fails.
        // These flags give pages that are always mapped.
        let start = unsafe {
            let node = if sys::rsk_node_online(node as u32) {
                node
            } else {
                -1
            };
            match page_order(order) {
                Some(order) => NonNull::new(sys::rsk_alloc_pages_node(node, gfp, order))
                    .and_then(|page| NonNull::new(sys::rsk_page_address(page.as_ptr()))),
                None => NonNull::new(sys::rsk_kmalloc_node(1 << order, gfp, node)),
            }
        };
        // INVARIANT: The bytes are new and zeroed.
        Ok(Self {
            start: start.ok_or(ENOMEM)?.cast(),
            order,
            len: 0,
            _tag: tag,
        })
    }

    /// The buffer holds `1 << order` bytes.
    pub fn order(&self) -> u8 {
        self.order
    }

    /// The bytes that have been filled.
    pub fn filled(&self) -> &[u8] {
        // SAFETY: By the invariant we own the bytes, they are initialised, and `len` is within
        // them.
        unsafe { core::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// How many bytes are left to fill.
    pub fn room(&self) -> usize {
        (1 << self.order) - self.len
    }

    /// Has `fill` write the next `len` bytes. They count if it returns true.
    pub fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> bool) -> bool {
        if len > self.room() {
            return false;
        }
        // SAFETY: These bytes are ours, and no slice or device has them.
        let room =
            unsafe { core::slice::from_raw_parts_mut(self.start.as_ptr().add(self.len), len) };
        let filled = fill(room);
        self.len += if filled { len } else { 0 };
        filled
    }

    pub(crate) fn set_len(&mut self, len: usize) {
        self.len = len.min(1 << self.order);
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: We own the bytes, which were allocated this way.
        unsafe {
            match page_order(self.order) {
                Some(order) => sys::free_pages(self.start.as_ptr() as c_ulong, order),
                None => sys::kfree(self.start.as_ptr().cast()),
            }
        }
    }
}

fn page_order(order: u8) -> Option<u32> {
    u32::from(order).checked_sub(PAGE_SHIFT as u32)
}
