// SPDX-License-Identifier: GPL-2.0

//! Memory that a device can be given.

use core::ptr::NonNull;
use kernel::alloc::flags::{GFP_NOWAIT, __GFP_NOWARN};
use kernel::alloc::Flags;
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};
use kernel::sync::Arc;

/// Whether an allocation may wait for memory to be reclaimed.
#[derive(Clone, Copy)]
pub enum Urgency {
    /// The caller cannot do without it.
    Needed,
    /// The caller can do without it, and has time to wait for the page cache to make room.
    Wanted,
    /// The caller would sooner go on without it than wait.
    Optional,
}

impl Urgency {
    /// The flags for the records that are kept of buffers. They are charged to the active memory
    /// cgroup, unless that could call its OOM killer for what is only wanted.
    pub(crate) fn flags(self) -> Flags {
        match self {
            Self::Needed => GFP_KERNEL_ACCOUNT,
            Self::Wanted => GFP_KERNEL | __GFP_NOWARN,
            Self::Optional => GFP_NOWAIT | (GFP_KERNEL_ACCOUNT & !GFP_KERNEL),
        }
    }

    /// The flags for the few bytes that own one buffer. These never call a cgroup's OOM killer,
    /// because the buffer may just have taken that cgroup's last page.
    pub(crate) fn handle_flags(self) -> Flags {
        match self {
            Self::Needed | Self::Wanted => Self::Wanted.flags(),
            Self::Optional => self.flags(),
        }
    }
}

/// How many buffers have been dropped that a connection may still have mapped.
static ABANDONED: Atomic<usize> = Atomic::new(0);

pub(crate) fn abandoned_count() -> usize {
    ABANDONED.load(Acquire)
}

/// The bytes of a [`Buffer`]. A reference to this keeps them allocated, and gives no access.
///
/// # Invariants
///
/// This value owns `1 << order` initialised bytes at `start`. They are whole pages, or from
/// `kmalloc` if they are less than one.
pub(crate) struct Memory<T> {
    start: NonNull<u8>,
    order: u8,
    /// Where it last was in a connection's table of mappings, or [`NEVER_MAPPED`].
    pub(crate) place: Atomic<usize>,
    abandoned: Atomic<u32>,
    _tag: T,
}

const NEVER_MAPPED: usize = usize::MAX;

// SAFETY: It is owned memory.
unsafe impl<T: Send> Send for Memory<T> {}
// SAFETY: A shared reference reaches only atomics, and no byte of the memory.
unsafe impl<T: Sync> Sync for Memory<T> {}

impl<T> Memory<T> {
    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub(crate) fn size(&self) -> usize {
        1 << self.order
    }

    /// Whether its buffer has been dropped.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.abandoned.load(Relaxed) != 0
    }
}

impl<T> Drop for Memory<T> {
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

/// Physically contiguous bytes, filled from the front. `T` is dropped with them,
/// which lets the owner account for them. If a connection has used them, that is at its next
/// [`crate::QueuePairMut::sweep`] or with it.
///
/// # Examples
///
/// ```ignore
/// qp.post_receive(Buffer::new(12, device.numa_node(), Urgency::Needed, ())?)?;
/// ```
///
/// # Invariants
///
/// No other buffer has `memory`, and `len` is no more than its size.
pub struct Buffer<T> {
    memory: Arc<Memory<T>>,
    len: usize,
}

impl<T> Buffer<T> {
    /// Allocates `1 << order` bytes on NUMA node `node`, if there is one, charged
    /// to the active memory cgroup.
    pub fn new(order: u8, node: i32, urgency: Urgency, tag: T) -> Result<Self> {
        let gfp = match urgency {
            Urgency::Needed | Urgency::Wanted => sys::RSK_GFP_BUFFER | sys::RSK_GFP_MAY_SLEEP,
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
        let memory = Memory {
            start: start.ok_or(ENOMEM)?.cast(),
            order,
            place: Atomic::new(NEVER_MAPPED),
            abandoned: Atomic::new(0),
            _tag: tag,
        };
        let memory = Arc::new(memory, urgency.handle_flags())?;
        Ok(Self { memory, len: 0 })
    }

    /// The buffer holds `1 << order` bytes.
    pub fn order(&self) -> u8 {
        self.memory.order
    }

    /// The bytes that have been filled.
    pub fn filled(&self) -> &[u8] {
        // SAFETY: By the invariant we own the bytes, they are initialised, and `len` is within
        // them.
        unsafe { core::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    /// How many bytes are left to fill.
    pub fn room(&self) -> usize {
        self.memory.size() - self.len
    }

    /// Has `fill` write the next `len` bytes. They count if it returns true.
    pub fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> bool) -> bool {
        if len > self.room() {
            return false;
        }
        // SAFETY: These bytes are ours, and no slice or device has them.
        let room = unsafe { core::slice::from_raw_parts_mut(self.as_ptr().add(self.len), len) };
        let filled = fill(room);
        self.len += if filled { len } else { 0 };
        filled
    }

    pub(crate) fn set_len(&mut self, len: usize) {
        self.len = len.min(self.memory.size());
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.memory.as_ptr()
    }

    pub(crate) fn memory(&self) -> &Arc<Memory<T>> {
        &self.memory
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if self.memory.place.load(Relaxed) != NEVER_MAPPED {
            self.memory.abandoned.store(1, Relaxed);
            ABANDONED.fetch_add(1, Full);
        }
    }
}

fn page_order(order: u8) -> Option<u32> {
    u32::from(order).checked_sub(PAGE_SHIFT as u32)
}
