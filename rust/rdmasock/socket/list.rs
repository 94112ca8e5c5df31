// SPDX-License-Identifier: GPL-2.0

//! The sockets of a network namespace.

use super::ports::PortTable;
use super::Socket;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::{PerNet, Registry, WeakNet};

/// Every socket, from its creation until its last link is destroyed.
#[pin_data]
pub(crate) struct SocketList {
    pub(super) ports: Arc<PortTable>,
    #[pin]
    by_id: Mutex<RBTree<u64, Arc<Socket>>>,
}

impl SocketList {
    pub(super) fn add(&self, socket: Arc<Socket>) -> Result {
        let node = RBTreeNode::new(socket.owner.id, socket, GFP_KERNEL_ACCOUNT)?;
        self.by_id.lock().insert(node);
        Ok(())
    }

    pub(super) fn remove(&self, id: u64) {
        let socket = self.by_id.lock().remove(&id);
        drop(socket);
    }

    /// The sockets whose ids are `first` or more. No lock is held between them.
    pub(crate) fn starting_at(&self, mut first: u64) -> impl Iterator<Item = Arc<Socket>> + '_ {
        core::iter::from_fn(move || {
            let sockets = self.by_id.lock();
            let cursor = sockets.cursor_lower_bound(&first)?;
            let (id, socket) = cursor.current();
            first = id + 1;
            Some(socket.clone())
        })
    }
}

impl PerNet for SocketList {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<SocketList> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let ports = PortTable::new()?;
        let init = pin_init!(Self { ports, by_id <- new_mutex!(RBTree::new()) });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    fn exit(&self) {
        self.starting_at(0)
            .for_each(|socket| socket.stop_lingering());
    }
}
