// SPDX-License-Identifier: GPL-2.0

//! What a namespace has learnt about its servers, by where each listens for links.

use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use proto::carry::ServerRecord;

/// Past this, each new server takes the place of another, which is then probed again.
const MAX_SERVERS: usize = 4096;

pub(super) struct Servers {
    by_address: RBTree<SocketAddr, ServerRecord>,
    len: usize,
}

/// These are called under a spinlock.
impl Servers {
    pub(super) fn new() -> Self {
        Self {
            by_address: RBTree::new(),
            len: 0,
        }
    }

    pub(super) fn get(&mut self, service: SocketAddr) -> Option<&mut ServerRecord> {
        self.by_address.get_mut(&service)
    }

    /// There is none if there is no memory for it.
    pub(super) fn get_or_add(&mut self, service: SocketAddr) -> Option<&mut ServerRecord> {
        if self.by_address.get(&service).is_none() {
            let node = RBTreeNode::new(service, ServerRecord::default(), GFP_NOWAIT).ok()?;
            if self.len == MAX_SERVERS {
                let after = |service| {
                    self.by_address
                        .cursor_lower_bound(&service)
                        .map(|next| *next.current().0)
                };
                let next = after(service).or(after(([0; 4], 0).into()))?;
                self.by_address.remove(&next);
            } else {
                self.len += 1;
            }
            self.by_address.insert(node);
        }
        self.get(service)
    }
}
