// SPDX-License-Identifier: GPL-2.0

//! How a listener gets the requests for it that have come by another of the node's addresses.

use super::new_socket_id;
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::DelayedWork;
use proto::wire::{Hello, Rejection};
use rdma::CmId;

/// How many may wait for one listener's work item.
const MAX_WAITING: usize = 64;

/// Whether a listener that is bound to `own`, and may take only IPv6, gets the requests for `ip`.
pub(super) fn covers((own, v6_only): (IpAddr, bool), ip: IpAddr) -> bool {
    let has_family = own.is_ipv4() == ip.is_ipv4() || (own.is_ipv6() && !v6_only);
    own == ip || (own.is_unspecified() && has_family)
}

/// A request for the listener at `home`.
pub(crate) struct OpenRequest {
    pub(crate) id: CmId,
    pub(crate) hello: Hello,
    pub(crate) home: SocketAddr,
}

struct DoorState {
    /// The listener's address, and whether it takes only IPv6.
    bound: (IpAddr, bool),
    work: Arc<DelayedWork>,
    waiting: KVec<OpenRequest>,
}

/// Those of one network namespace, by port.
#[pin_data]
pub(crate) struct Doors {
    #[pin]
    by_port: Mutex<RBTree<(u16, u64), DoorState>>,
}

impl PerNet for Doors {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<Doors> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { by_port <- new_mutex!(RBTree::new()) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    fn exit(&self) {}
}

impl Doors {
    /// Hands `request` to its listener, or rejects it.
    pub(crate) fn deliver(&self, mut request: OpenRequest) {
        let (mut doors, home) = (self.by_port.lock(), request.home);
        let at = |id| {
            let cursor = doors.cursor_lower_bound(&(home.port(), id))?;
            let (key, door) = cursor.current();
            (key.0 == home.port()).then_some((*key, covers(door.bound, home.ip())))
        };
        let found =
            core::iter::successors(at(0), |(key, _)| at(key.1 + 1)).find(|(_, serves)| *serves);
        let door = found.and_then(|(key, _)| doors.get_mut(&key));
        let rejection = match door {
            Some(door) if door.waiting.len() < MAX_WAITING => {
                match door.waiting.reserve(1, GFP_KERNEL) {
                    Ok(()) => {
                        door.work.wake();
                        return drop(door.waiting.push_within_capacity(request));
                    }
                    Err(_) => Rejection::Busy,
                }
            }
            Some(_) => Rejection::Busy,
            None => Rejection::Gone,
        };
        drop(doors);
        request.id.reject(&rejection.encode());
    }
}

/// One listener's place in [`Doors`]. Its methods sleep, and so does dropping it.
pub(crate) struct Door {
    doors: Arc<Doors>,
    key: (u16, u64),
}

impl Door {
    /// That of the listener at `port`, whose requests wake `work`.
    pub(super) fn new(
        net: &Net,
        port: u16,
        bound: (IpAddr, bool),
        work: Arc<DelayedWork>,
    ) -> Result<Self> {
        let (doors, key) = (Doors::of(net)?, (port, new_socket_id()));
        let state = DoorState {
            bound,
            work,
            waiting: KVec::new(),
        };
        let node = RBTreeNode::new(key, state, GFP_KERNEL_ACCOUNT)?;
        doors.by_port.lock().insert(node);
        Ok(Self { doors, key })
    }

    /// Takes the oldest request.
    pub(crate) fn request(&self) -> Option<OpenRequest> {
        self.doors
            .by_port
            .lock()
            .get_mut(&self.key)?
            .waiting
            .remove(0)
            .ok()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let state = self.doors.by_port.lock().remove(&self.key);
        drop(state);
    }
}
