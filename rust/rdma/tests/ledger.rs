// SPDX-License-Identifier: GPL-2.0

//! A record of when each buffer was freed.

use crate::{Buffer, CmId, Urgency};
use core::ptr::null_mut;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;

const MAX_BUFFERS: usize = 80;

pub(super) struct Ledger {
    made: Atomic<usize>,
    frees: [Atomic<u32>; MAX_BUFFERS],
    /// Null, or an id that must outlive the buffers.
    watched: Atomic<*mut sys::rdma_cm_id>,
    /// How many were freed while that id had a queue pair.
    early: Atomic<usize>,
}

// SAFETY: A ledger is only used by its test's thread.
unsafe impl Send for Ledger {}
// SAFETY: No second thread ever has a reference to it.
unsafe impl Sync for Ledger {}

impl Ledger {
    pub(super) fn new() -> Result<Arc<Self>> {
        let ledger = Self {
            made: Atomic::new(0),
            frees: [const { Atomic::new(0) }; MAX_BUFFERS],
            watched: Atomic::new(null_mut()),
            early: Atomic::new(0),
        };
        Ok(Arc::new(ledger, GFP_KERNEL)?)
    }

    pub(super) fn tag(self: &Arc<Self>) -> Result<Tag> {
        let (ledger, number) = (self.clone(), self.made.fetch_add(1, Relaxed));
        self.frees.get(number).ok_or(ENOSPC)?;
        Ok(Tag { ledger, number })
    }

    pub(super) fn buffer(self: &Arc<Self>, order: u8) -> Result<Buffer<Tag>> {
        Buffer::new(order, -1, Urgency::Needed, self.tag()?)
    }

    /// # Safety
    ///
    /// `id` outlives every tag that is dropped before [`Self::stop_watching`].
    pub(super) unsafe fn watch(&self, id: &CmId) {
        self.watched.store(id.as_ptr(), Relaxed);
    }

    pub(super) fn stop_watching(&self) {
        self.watched.store(null_mut(), Relaxed);
    }

    /// How many tags have not been dropped.
    pub(super) fn live(&self) -> usize {
        self.frees().filter(|count| *count == 0).count()
    }

    /// Whether each tag has been dropped once, and none beside a watched queue pair.
    pub(super) fn is_settled(&self) -> bool {
        self.frees().all(|count| count == 1) && self.early.load(Relaxed) == 0
    }

    fn frees(&self) -> impl Iterator<Item = u32> + '_ {
        let made = self.frees.iter().take(self.made.load(Relaxed));
        made.map(|count| count.load(Relaxed))
    }
}

pub(super) struct Tag {
    ledger: Arc<Ledger>,
    number: usize,
}

impl Drop for Tag {
    fn drop(&mut self) {
        self.ledger.frees[self.number].add(1, Relaxed);
        let id = self.ledger.watched.load(Relaxed);
        // SAFETY: A watched id outlives this tag.
        if !id.is_null() && !unsafe { (*id).qp }.is_null() {
            self.ledger.early.add(1, Relaxed);
        }
    }
}

/// What a buffer's memory holds now, whoever has the buffer.
///
/// # Safety
///
/// `start` is that of a buffer of at least `N` bytes, which has not been freed.
pub(super) unsafe fn peek<const N: usize>(start: *const u8) -> [u8; N] {
    // SAFETY: The caller guarantees that `N` bytes at `start` are still allocated.
    unsafe { start.cast::<[u8; N]>().read_volatile() }
}

/// For an `append` of `bytes`.
pub(super) fn copy(bytes: &[u8]) -> impl FnOnce(&mut [u8]) -> bool + '_ {
    |room| {
        room.copy_from_slice(bytes);
        true
    }
}
