// SPDX-License-Identifier: GPL-2.0

//! Telling links and listeners when their local address is added, removed or drained, or may be cut off.

use super::new_socket_id;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::DelayedWork;

struct Watcher {
    work: Arc<DelayedWork>,
    notified: Atomic<u32>,
}

/// Those of one network namespace.
#[pin_data]
pub(crate) struct AddressWatchers {
    #[pin]
    by_address: SpinLockIrq<RBTree<(IpAddr, u64), Arc<Watcher>>>,
}

impl PerNet for AddressWatchers {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<AddressWatchers> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let init = pin_init!(Self { by_address <- new_spinlock_irq!(RBTree::new()) });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    fn exit(&self) {}
}

impl AddressWatchers {
    /// Wakes those of `ip`, or all. Any context may call this.
    pub(crate) fn notify(net: &Net, ip: Option<IpAddr>) {
        let Some(watchers) = Registry::<Self>::get(net) else {
            return;
        };
        let mut from = (ip.unwrap_or([0; 4].into()), 0);
        loop {
            let by_address = watchers.by_address.lock();
            let cursor = by_address.cursor_lower_bound(&from);
            let next = cursor.as_ref().map(|cursor| cursor.current());
            let Some((key, watcher)) = next.filter(|(key, _)| ip.is_none_or(|ip| key.0 == ip))
            else {
                return;
            };
            watcher.notified.store(1, Release);
            watcher.work.wake();
            from = (key.0, key.1 + 1);
        }
    }
}

/// Has a work item woken for an address, until this is dropped. That may sleep.
pub(super) struct AddressWatch {
    watchers: Arc<AddressWatchers>,
    key: (IpAddr, u64),
    watcher: Arc<Watcher>,
}

impl AddressWatch {
    /// It starts as notified, since the address may have changed just before.
    pub(super) fn new(net: &Net, ip: IpAddr, work: Arc<DelayedWork>) -> Result<Self> {
        let (watchers, key) = (AddressWatchers::of(net)?, (ip, new_socket_id()));
        let watcher = Arc::new(
            Watcher {
                work,
                notified: Atomic::new(1),
            },
            GFP_KERNEL_ACCOUNT,
        )?;
        let node = RBTreeNode::new(key, watcher.clone(), GFP_KERNEL_ACCOUNT)?;
        watchers.by_address.lock().insert(node);
        Ok(Self {
            watchers,
            key,
            watcher,
        })
    }

    /// Whether the address may have come or gone since the last call.
    pub(super) fn take_notice(&self) -> bool {
        self.watcher.notified.load(Relaxed) != 0 && self.watcher.notified.xchg(0, Full) != 0
    }
}

impl Drop for AddressWatch {
    fn drop(&mut self) {
        self.watchers.by_address.lock().remove(&self.key);
    }
}
