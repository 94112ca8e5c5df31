// SPDX-License-Identifier: GPL-2.0

//! Who pays for pinned memory, and how much they may have.
//!
//! It is charged to the memory cgroup of the process that made the socket. An
//! unprivileged user is also held to a limit, and all such users to a common one.

use crate::settings;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::context::{self, Process};
use rdma::Urgency;

/// A buffer that has been paid for.
pub(crate) type Buffer = rdma::Buffer<Charge>;

/// Users share an account if their ids are equal modulo this. In exchange an
/// account needs no allocation and no lock.
const ACCOUNTS: usize = 4093;

static USERS: [Atomic<usize>; ACCOUNTS] = [const { Atomic::new(0) }; ACCOUNTS];
static ALL_USERS: Atomic<usize> = Atomic::new(0);

/// Whoever made a socket. An accepted socket has its listener's.
pub(crate) struct Owner {
    pub(crate) process: Process,
    pub(crate) kernel: bool,
    account: Option<&'static Atomic<usize>>,
}

impl Owner {
    pub(crate) fn current(kernel: bool) -> Result<Arc<Self>> {
        let process = Process::current();
        let limited = !kernel && !context::may_pin_memory();
        let owner = Self {
            account: limited.then(|| &USERS[process.kernel_uid() as usize % ACCOUNTS]),
            process,
            kernel,
        };
        Ok(Arc::new(owner, GFP_KERNEL_ACCOUNT)?)
    }

    /// Runs `f` on this owner's account. It may be needed to write pages back,
    /// so none of its allocations waits for that.
    pub(crate) fn act<R>(&self, f: impl FnOnce() -> R) -> R {
        context::without_io(|| match self.kernel {
            true => f(),
            false => self.process.charge(f),
        })
    }
}

/// One socket's memory.
pub(crate) struct Meter {
    pub(crate) owner: Arc<Owner>,
    used: Atomic<usize>,
}

impl Meter {
    pub(crate) fn new(owner: Arc<Owner>) -> Result<Arc<Self>> {
        let used = Atomic::new(0);
        Ok(Arc::new(Self { owner, used }, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Pays for `bytes`, or gives `ENOBUFS`. Optional memory stops at half of
    /// each limit, so that busy links leave room for new ones.
    pub(crate) fn charge(self: &Arc<Self>, bytes: usize, urgency: Urgency) -> Result<Charge> {
        self.used.add(bytes, Relaxed);
        let charge = Charge {
            meter: self.clone(),
            bytes,
        };
        let Some(account) = self.owner.account else {
            return Ok(charge);
        };
        let share = match urgency {
            Urgency::Needed => 1,
            Urgency::Optional => 2,
        };
        let common_limit = context::total_memory() / 4 / share;
        let user_limit = (settings::user_memory() / share).min(common_limit / 2);
        let user = account.fetch_add(bytes, Relaxed) + bytes;
        let common = ALL_USERS.fetch_add(bytes, Relaxed) + bytes;
        (user <= user_limit && common <= common_limit)
            .then_some(charge)
            .ok_or(ENOBUFS)
    }

    /// Allocates `1 << order` bytes on NUMA node `node`.
    pub(crate) fn buffer(
        self: &Arc<Self>,
        order: u8,
        node: i32,
        urgency: Urgency,
    ) -> Result<Buffer> {
        let charge = self.charge(1 << order, urgency)?;
        self.owner.act(|| Buffer::new(order, node, urgency, charge))
    }
}

/// Memory that counts against its owner until this is dropped.
pub(crate) struct Charge {
    meter: Arc<Meter>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.used.fetch_sub(self.bytes, Relaxed);
        if let Some(account) = self.meter.owner.account {
            account.fetch_sub(self.bytes, Relaxed);
            ALL_USERS.fetch_sub(self.bytes, Relaxed);
        }
    }
}
