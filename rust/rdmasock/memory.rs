// SPDX-License-Identifier: GPL-2.0

//! Who pays for pinned memory, and how much they may have.
//!
//! It is charged to the memory cgroup of the process that made the socket. An
//! unprivileged user is also held to a limit, and all such users to a common one.
//! Root and the kernel are trusted with what they ask for themselves. But remote nodes
//! decide how many links a listener has, and how large, so those have a limit too.

use crate::params;
use core::ops::RangeInclusive;
use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::context::{self, Process};
use rdma::Urgency;

/// A buffer that has been paid for.
pub(crate) type ChargedBuffer = rdma::Buffer<MemoryCharge>;

/// Users share an account if their ids are equal modulo this. In exchange an
/// account needs no allocation and no lock.
const ACCOUNTS: usize = 4093;

static USERS: [Atomic<usize>; ACCOUNTS] = [const { Atomic::new(0) }; ACCOUNTS];
static ALL_USERS: Atomic<usize> = Atomic::new(0);
static LISTENERS: Atomic<usize> = Atomic::new(0);

/// What a socket's memory counts against.
#[derive(Clone, Copy)]
enum Account {
    /// That of one unprivileged user.
    User(&'static Atomic<usize>),
    /// That of all the connections which privileged listeners have taken, or rules carry.
    Listeners,
    Unlimited,
}

impl Account {
    /// Each total that the memory is part of, with its limit.
    fn totals(self) -> impl Iterator<Item = (&'static Atomic<usize>, usize)> {
        let quarter = || context::total_memory() / 4;
        let totals = match self {
            Self::User(user) => [
                Some((user, params::user_memory().min(quarter() / 2))),
                Some((&ALL_USERS, quarter())),
            ],
            Self::Listeners => {
                let limit = params::listener_memory().unwrap_or_else(quarter);
                [Some((&LISTENERS, limit)), None]
            }
            Self::Unlimited => [None, None],
        };
        totals.into_iter().flatten()
    }
}

/// Whoever made a socket. An accepted socket has its listener's.
pub(crate) struct Owner {
    pub(crate) process: Process,
    pub(crate) kernel: bool,
    account: Account,
}

impl Owner {
    pub(crate) fn current(kernel: bool, flags: Flags) -> Result<Arc<Self>> {
        let process = Process::current();
        let limited = !kernel && !context::may_pin_memory();
        let owner = Self {
            account: match limited {
                true => Account::User(&USERS[process.kernel_uid() as usize % ACCOUNTS]),
                false => Account::Unlimited,
            },
            process,
            kernel,
        };
        Ok(Arc::new(owner, flags)?)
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
pub(crate) struct SocketMemory {
    pub(crate) owner: Arc<Owner>,
    account: Account,
    used: Atomic<usize>,
}

impl SocketMemory {
    /// For a socket that `owner` has made.
    pub(crate) fn new(owner: Arc<Owner>) -> Result<Arc<Self>> {
        Self::with_account(owner.account, owner)
    }

    /// For a connection that a listener of `owner` has taken, or that is carried for it.
    pub(crate) fn accepted(owner: Arc<Owner>) -> Result<Arc<Self>> {
        match owner.account {
            Account::Unlimited => Self::with_account(Account::Listeners, owner),
            account => Self::with_account(account, owner),
        }
    }

    fn with_account(account: Account, owner: Arc<Owner>) -> Result<Arc<Self>> {
        let memory = Self {
            owner,
            account,
            used: Atomic::new(0),
        };
        Ok(Arc::new(memory, GFP_KERNEL_ACCOUNT)?)
    }

    /// The module parameter that limits this socket.
    pub(crate) fn limit_name(&self) -> &'static str {
        match self.account {
            Account::User(_) => "user_memory_mb",
            Account::Listeners | Account::Unlimited => "listener_memory_mb",
        }
    }

    /// Gives `ENOBUFS`, before any of it is allocated, if a connector may not claim `bytes`.
    /// Claims leave a quarter of the listeners' limit for links that make none.
    pub(crate) fn check_claim(&self, bytes: usize) -> Result {
        let fits = |(total, limit): (&Atomic<usize>, usize)| {
            let reserve = match self.account {
                Account::Listeners if bytes > 0 => limit / 4,
                _ => 0,
            };
            total.load(Relaxed) + bytes <= limit - reserve
        };
        self.account.totals().all(fits).then_some(()).ok_or(ENOBUFS)
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Pays for `bytes`, or gives `ENOBUFS`. Optional memory stops at half of
    /// each limit, so that busy links leave room for new ones.
    pub(crate) fn charge(self: &Arc<Self>, bytes: usize, urgency: Urgency) -> Result<MemoryCharge> {
        self.used.add(bytes, Relaxed);
        let charge = MemoryCharge {
            memory: self.clone(),
            bytes,
        };
        let share = match urgency {
            Urgency::Needed => 1,
            Urgency::Optional => 2,
        };
        let mut fits = true;
        for (total, limit) in self.account.totals() {
            fits &= total.fetch_add(bytes, Relaxed) + bytes <= limit / share;
        }
        fits.then_some(charge).ok_or(ENOBUFS)
    }

    /// Allocates `1 << order` bytes on NUMA node `node`.
    pub(crate) fn buffer(
        self: &Arc<Self>,
        order: u8,
        node: i32,
        urgency: Urgency,
    ) -> Result<ChargedBuffer> {
        let charge = self.charge(1 << order, urgency)?;
        self.owner
            .act(|| ChargedBuffer::new(order, node, urgency, charge))
    }

    /// The largest buffer that can be had without waiting.
    pub(crate) fn largest(
        self: &Arc<Self>,
        orders: RangeInclusive<u8>,
        node: i32,
    ) -> Option<ChargedBuffer> {
        (orders.rev()).find_map(|order| self.buffer(order, node, Urgency::Optional).ok())
    }

    /// `buffer`, or one nearer to the `wanted` order if that can be had.
    pub(crate) fn resize(
        self: &Arc<Self>,
        buffer: ChargedBuffer,
        wanted: u8,
        node: i32,
    ) -> ChargedBuffer {
        let least = wanted.min(buffer.order() + 1);
        let nearer = (wanted != buffer.order()).then(|| self.largest(least..=wanted, node));
        nearer.flatten().unwrap_or(buffer)
    }
}

/// Memory that counts against its owner until this is dropped.
pub(crate) struct MemoryCharge {
    memory: Arc<SocketMemory>,
    bytes: usize,
}

impl Drop for MemoryCharge {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.bytes, Relaxed);
        for (total, _) in self.memory.account.totals() {
            total.fetch_sub(self.bytes, Relaxed);
        }
    }
}
