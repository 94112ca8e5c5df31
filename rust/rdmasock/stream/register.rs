// SPDX-License-Identifier: GPL-2.0

//! Finding a resumable stream by its id.

use crate::clock;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::context::random;
use knet::work::DelayedWork;
use proto::time::Time;
use proto::wire::StreamKey;

struct RegisterState<T> {
    by_id: RBTree<u32, T>,
    len: usize,
    last_id: u32,
    emptied: Option<Time>,
}

/// None of its methods but [`Self::new`] sleeps.
#[pin_data]
pub(super) struct Register<T> {
    /// It is woken by the first entry, and by the removal of the last.
    work: Arc<DelayedWork>,
    #[pin]
    state: SpinLock<RegisterState<T>>,
}

impl<T: Clone + Unpin> Register<T> {
    pub(super) fn new(work: Arc<DelayedWork>) -> Result<Arc<Self>> {
        let state = RegisterState {
            by_id: RBTree::new(),
            len: 0,
            last_id: 0,
            emptied: None,
        };
        Arc::pin_init(
            pin_init!(Self { work, state <- new_spinlock!(state) }),
            GFP_KERNEL_ACCOUNT,
        )
    }

    pub(super) fn new_key(&self) -> StreamKey {
        let mut state = self.state.lock();
        loop {
            state.last_id = state.last_id.wrapping_add(1);
            if state.by_id.get(&state.last_id).is_none() {
                return StreamKey {
                    id: state.last_id,
                    secret: [random(), random()],
                };
            }
        }
    }

    pub(super) fn add(&self, node: RBTreeNode<u32, T>) {
        let mut state = self.state.lock();
        state.by_id.insert(node);
        (state.len, state.emptied) = (state.len + 1, None);
        if state.len == 1 {
            self.work.wake();
        }
    }

    /// Dropping the entry must not sleep, so the caller needs a reference of its own.
    pub(super) fn remove(&self, id: u32) {
        let mut state = self.state.lock();
        state.len -= usize::from(state.by_id.remove(&id).is_some());
        if state.len == 0 {
            state.emptied = Some(clock::now());
            self.work.wake();
        }
    }

    pub(super) fn get(&self, id: u32) -> Option<T> {
        self.state.lock().by_id.get(&id).cloned()
    }

    /// When it lost its last entry, unless it has had one since.
    pub(super) fn emptied(&self) -> Option<Time> {
        self.state.lock().emptied
    }
}
