// SPDX-License-Identifier: GPL-2.0

//! The node's limits, which start as module parameters, and how often each has been hit.

use crate::params::parameters;
use kernel::sync::atomic::{Atomic, Relaxed};

pub(crate) struct Limit {
    /// That of its module parameter.
    pub(crate) name: &'static str,
    value: Atomic<u32>,
    hits: Atomic<u64>,
}

pub(crate) static USER_MEMORY: Limit = Limit::new("user_memory_mb");
pub(crate) static LISTENER_MEMORY: Limit = Limit::new("listener_memory_mb");
pub(crate) static IMPLICIT_PEERS: Limit = Limit::new("max_implicit_peers");

/// How many requests a full backlog has turned away. Each listener sets that limit itself.
pub(crate) static BACKLOG_HITS: Atomic<u64> = Atomic::new(0);

pub(crate) fn load() {
    USER_MEMORY.set(parameters::user_memory_mb.value());
    LISTENER_MEMORY.set(parameters::listener_memory_mb.value());
    IMPLICIT_PEERS.set(parameters::max_implicit_peers.value().max(1));
}

impl Limit {
    const fn new(name: &'static str) -> Self {
        Self {
            name,
            value: Atomic::new(0),
            hits: Atomic::new(0),
        }
    }

    pub(crate) fn get(&self) -> u32 {
        self.value.load(Relaxed)
    }

    /// What is in use already stays, even beyond the new value.
    pub(crate) fn set(&self, value: u32) {
        self.value.store(value, Relaxed);
    }

    /// The value in bytes, for a limit in MiB.
    pub(crate) fn bytes(&self) -> usize {
        (self.get() as usize).saturating_mul(1 << 20)
    }

    pub(crate) fn hit(&self) {
        self.hits.add(1, Relaxed);
    }

    pub(crate) fn hits(&self) -> u64 {
        self.hits.load(Relaxed)
    }
}
