// SPDX-License-Identifier: GPL-2.0

//! The other modules that want a peer's events.

use crate::event::PeerEvent;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use proto::peer::Name;

/// Takes a peer's events.
pub trait Subscriber: Send + Sync {
    /// Called under the peer's spinlock, so it must neither sleep nor call into this module.
    fn notify(&self, event: &PeerEvent);
}

/// A subscriber, and the peer whose events it wants.
type Interest = (Name, Arc<dyn Subscriber>);

#[pin_data]
pub(crate) struct Subscribers {
    /// By their addresses.
    #[pin]
    all: SpinLock<RBTree<usize, Interest>>,
}

impl Subscribers {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { all <- new_spinlock!(RBTree::new()) })
    }

    pub(crate) fn add(&self, name: Name, subscriber: &Arc<dyn Subscriber>) -> Result {
        let node = RBTreeNode::new(address(subscriber), (name, subscriber.clone()), GFP_KERNEL)?;
        let _replaced = self.all.lock().insert(node);
        Ok(())
    }

    /// On return the subscriber is not being called, and will not be.
    pub(crate) fn remove(&self, subscriber: &Arc<dyn Subscriber>) {
        let _removed = self.all.lock().remove(&address(subscriber));
    }

    pub(super) fn notify(&self, event: &PeerEvent) {
        for (name, subscriber) in self.all.lock().values() {
            if *name == event.name {
                subscriber.notify(event);
            }
        }
    }
}

fn address(subscriber: &Arc<dyn Subscriber>) -> usize {
    Arc::as_ptr(subscriber).addr()
}
