// SPDX-License-Identifier: GPL-2.0

//! Who pays for pinned memory, and how much they may have.
//!
//! It is charged to the memory cgroup of the process that made the socket. An
//! unprivileged user is also held to a limit, and all such users to a common one.
//! Root and the kernel are trusted with what they ask for themselves. But remote nodes
//! decide how many links a listener has, and how large, so those have a limit too.
//! Within a common limit, each user and each remote node must leave room for the others.

mod accounts;

pub(crate) use accounts::{register_accounts, AccountsRegistration};

use crate::limits::{Limit, LISTENER_MEMORY, USER_MEMORY};
use accounts::{Account, Holder};
use core::net::IpAddr;
use core::ops::RangeInclusive;
use kernel::alloc::Flags;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::context::{self, Process};
use knet::credentials;
use proto::checkup::Shortage;
use proto::peer::Caller;
use proto::share;
use rdma::Urgency;

/// A buffer that has been paid for.
pub(crate) type ChargedBuffer = rdma::Buffer<MemoryCharge>;
pub(crate) type ChargedRegion = rdma::Region<MemoryCharge>;

static ALL_USERS: Atomic<usize> = Atomic::new(0);
/// All the connections that privileged listeners have taken, or that rules carry for such owners.
static LISTENERS: Atomic<usize> = Atomic::new(0);

/// Whoever made a socket. An accepted socket has its listener's.
pub(crate) struct Owner {
    pub(crate) process: Process,
    pub(crate) kernel: bool,
    /// The user whose limits it counts towards.
    pub(crate) uid: u32,
    may_pin_memory: bool,
}

impl Owner {
    pub(crate) fn current(kernel: bool, flags: Flags) -> Result<Arc<Self>> {
        let owner = Self {
            process: Process::current(),
            kernel,
            uid: credentials::accountable_uid(),
            may_pin_memory: kernel || context::may_pin_memory(),
        };
        Ok(Arc::new(owner, flags)?)
    }

    pub(crate) fn caller(&self) -> Caller {
        if self.kernel {
            Caller::Kernel
        } else {
            Caller::User(self.uid)
        }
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
    /// That of its user, unless the owner is privileged.
    user: Option<Account>,
    /// That of the other end, unless the owner asked for the link.
    remote: Option<Account>,
    used: Atomic<usize>,
}

impl SocketMemory {
    /// For a socket that `owner` has made.
    pub(crate) fn new(owner: Arc<Owner>) -> Result<Arc<Self>> {
        Self::with_remote(owner, None)
    }

    /// For a connection with `remote` that a listener of `owner` has taken, or that is carried for it,
    /// in the namespace whose node is `node`.
    pub(crate) fn accepted(owner: Arc<Owner>, node: u64, remote: IpAddr) -> Result<Arc<Self>> {
        Self::with_remote(owner, Some((node, remote)))
    }

    fn with_remote(owner: Arc<Owner>, remote: Option<(u64, IpAddr)>) -> Result<Arc<Self>> {
        let user = (!owner.may_pin_memory).then_some(owner.uid);
        let open = |remote| Account::open(Holder { user, remote });
        let memory = Self {
            user: user.map(|_| open(None)).transpose()?,
            remote: remote.map(|_| open(remote)).transpose()?,
            owner,
            used: Atomic::new(0),
        };
        Ok(Arc::new(memory, GFP_KERNEL_ACCOUNT)?)
    }

    /// The setting that limits this socket.
    pub(crate) fn limit(&self) -> &'static Limit {
        self.user
            .as_ref()
            .map_or(&LISTENER_MEMORY, |_| &USER_MEMORY)
    }

    /// The totals that this socket's memory is part of, each within the one before.
    fn totals(&self) -> impl Iterator<Item = &Atomic<usize>> {
        let common =
            (self.user.as_ref().map(|_| &ALL_USERS)).or(self.remote.as_ref().map(|_| &LISTENERS));
        let [user, remote] =
            [&self.user, &self.remote].map(|own| own.as_ref().map(|account| &*account.used));
        [common, user, remote].into_iter().flatten()
    }

    /// Whether `more` bytes would be within a `share`th of each limit, and be fair to others.
    /// They are a `claim` if a remote node has chosen how many.
    fn fits(&self, more: usize, share: usize, claim: bool) -> bool {
        let quarter = context::total_memory() / 4;
        let used = |total: &Atomic<usize>| total.load(Relaxed) + more;
        let within = |total, limit: usize| {
            // Read once: another CPU may charge between the test and the subtraction.
            let wanted = used(total);
            (wanted <= limit / share).then(|| limit - wanted)
        };
        let Some(remote) = self
            .remote
            .as_ref()
            .map(|account| used(&account.used))
            .or(self.user.as_ref().map(|_| 0))
        else {
            return true;
        };
        let free = match &self.user {
            Some(user) => (within(&ALL_USERS, quarter))
                .filter(|free| share::is_fair(used(&user.used), *free))
                .min(within(&user.used, USER_MEMORY.bytes().min(quarter / 2))),
            None => {
                let limit = Some(LISTENER_MEMORY.bytes())
                    .filter(|limit| *limit != 0)
                    .unwrap_or(quarter);
                within(&LISTENERS, limit)
                    .filter(|free| !claim || share::may_claim(remote, *free, limit))
            }
        };
        free.is_some_and(|free| share::is_fair(remote, free))
    }

    /// Gives `ENOBUFS`, before any of it is allocated, if a connector may not claim `bytes`.
    pub(crate) fn check_claim(&self, bytes: usize) -> Result {
        if self.fits(bytes, 1, bytes > 0) {
            return Ok(());
        }
        self.limit().hit();
        Err(ENOBUFS)
    }

    /// Why an accepted connection could not have `bytes` now, if it could not.
    pub(crate) fn shortage(&self, bytes: usize) -> Option<Shortage> {
        (!self.fits(bytes, 1, false)).then_some(match self.user {
            Some(_) => Shortage::UserMemory,
            None => Shortage::ListenerMemory,
        })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Pays for `bytes`, or gives `ENOBUFS`. Memory that is not needed stops at half of
    /// each limit, so that busy links leave room for new ones.
    pub(crate) fn charge(self: &Arc<Self>, bytes: usize, urgency: Urgency) -> Result<MemoryCharge> {
        self.used.add(bytes, Relaxed);
        let charge = MemoryCharge {
            memory: self.clone(),
            bytes,
        };
        self.totals().for_each(|total| total.add(bytes, Relaxed));
        match urgency {
            Urgency::Needed => self.check_claim(0).map(|()| charge),
            _ => self.fits(0, 2, false).then_some(charge).ok_or(ENOBUFS),
        }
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
        for total in self.memory.totals() {
            total.fetch_sub(self.bytes, Relaxed);
        }
    }
}
