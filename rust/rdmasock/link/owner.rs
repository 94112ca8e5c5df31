// SPDX-License-Identifier: GPL-2.0

//! The socket for which links are made. Its links can outlive the stream that they served.

use crate::memory::SocketMemory;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};
use kernel::sync::Arc;
use knet::work::DelayedWork;

/// An id that is greater than any before it.
pub(crate) fn new_socket_id() -> u64 {
    static LAST_ID: Atomic<u64> = Atomic::new(0);
    LAST_ID.fetch_add(1, Relaxed) + 1
}

pub(crate) struct LinkOwner {
    /// The socket's id, in netlink and in tracepoints.
    pub(crate) id: u64,
    pub(crate) memory: Arc<SocketMemory>,
    /// The socket's work item, which is woken when its last link has been destroyed.
    pub(crate) work: Arc<DelayedWork>,
    links: Atomic<usize>,
    /// How many of those wait for the reply to a request that has been given up.
    abandoned: Atomic<usize>,
    epoch: Atomic<u64>,
}

impl LinkOwner {
    pub(crate) fn new(memory: Arc<SocketMemory>, work: Arc<DelayedWork>) -> Result<Arc<Self>> {
        let owner = Self {
            id: new_socket_id(),
            memory,
            work,
            links: Atomic::new(0),
            abandoned: Atomic::new(0),
            epoch: Atomic::new(0),
        };
        Ok(Arc::new(owner, GFP_KERNEL_ACCOUNT)?)
    }

    /// How many of its links have not been destroyed.
    pub(crate) fn links(&self) -> usize {
        self.links.load(Acquire)
    }

    /// How many of those cannot be destroyed yet.
    pub(crate) fn abandoned(&self) -> usize {
        self.abandoned.load(Relaxed)
    }

    /// How many links it has had. In tracepoints that is the number of the newest.
    pub(crate) fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    /// Counts a new link.
    pub(crate) fn add_link(self: &Arc<Self>) -> CountedLink {
        self.links.add(1, Relaxed);
        self.epoch.add(1, Relaxed);
        CountedLink {
            owner: self.clone(),
            abandoned: false,
        }
    }
}

/// Counts as one of its owner's links until it is dropped.
pub(crate) struct CountedLink {
    pub(super) owner: Arc<LinkOwner>,
    abandoned: bool,
}

impl CountedLink {
    pub(super) fn abandon(&mut self) {
        if !core::mem::replace(&mut self.abandoned, true) {
            self.owner.abandoned.add(1, Relaxed);
        }
    }
}

impl Drop for CountedLink {
    fn drop(&mut self) {
        self.owner
            .abandoned
            .fetch_sub(self.abandoned.into(), Relaxed);
        if self.owner.links.fetch_sub(1, Full) == 1 {
            self.owner.work.wake();
        }
    }
}
