// SPDX-License-Identifier: GPL-2.0

//! How much memory each user, and each remote node, has made this one pin.

use core::net::IpAddr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::atomic::Atomic;
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::published::{Publication, Published};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Holder {
    /// The unprivileged user whose sockets they are, if any.
    pub(super) user: Option<u32>,
    /// The node of a namespace, and the address that the links are from. With none, this is the
    /// account of all that user's sockets.
    pub(super) remote: Option<(u64, IpAddr)>,
}

pub(crate) struct OpenAccount {
    sockets: usize,
    used: Arc<Atomic<usize>>,
}

/// A socket's last buffer can be freed in an interrupt.
type Accounts = Arc<SpinLockIrq<AccountMap>>;

pub(crate) struct AccountMap(RBTree<Holder, OpenAccount>);

static ACCOUNTS: Published<Accounts> = Published::empty();

pub(crate) type AccountsRegistration = Publication<Accounts>;

pub(crate) fn register_accounts() -> Result<AccountsRegistration> {
    ACCOUNTS.publish(Arc::pin_init(
        new_spinlock_irq!(AccountMap(RBTree::new())),
        GFP_KERNEL,
    )?)
}

/// One socket's use of an account, which is closed with its last.
pub(super) struct Account {
    holder: Holder,
    pub(super) used: Arc<Atomic<usize>>,
}

impl Account {
    pub(super) fn open(holder: Holder) -> Result<Self> {
        let used = Arc::new(Atomic::new(0), GFP_KERNEL_ACCOUNT)?;
        let first = RBTreeNode::new(holder, OpenAccount { sockets: 0, used }, GFP_KERNEL_ACCOUNT)?;
        let used = ACCOUNTS.with(|accounts| {
            let AccountMap(accounts) = &mut *accounts.lock();
            if accounts.get(&holder).is_none() {
                accounts.insert(first);
            }
            let account = accounts.get_mut(&holder)?;
            account.sockets += 1;
            Some(account.used.clone())
        });
        Ok(Self {
            holder,
            used: used.flatten().ok_or(ENODEV)?,
        })
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        ACCOUNTS.with(|accounts| {
            let AccountMap(accounts) = &mut *accounts.lock();
            match accounts.get_mut(&self.holder) {
                Some(OpenAccount {
                    sockets: sockets @ 2..,
                    ..
                }) => *sockets -= 1,
                _ => drop(accounts.remove(&self.holder)),
            }
        });
    }
}
