// SPDX-License-Identifier: GPL-2.0

//! What the kernel cannot tell about a descriptor.
//!
//! Descriptors close unseen, so any entry may be stale. Each use checks it against the kernel.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::sys::{self, Fd, Identity, Undisturbed};

#[derive(Default)]
pub struct Entry {
    pub watches: Vec<Watch>,
    /// A socket that the program made as TCP, whatever it is now.
    pub socket: Option<(Identity, Binding)>,
}

/// A registration with epoll.
#[derive(Clone, Copy)]
pub struct Watch {
    pub epoll: Fd,
    pub event: libc::epoll_event,
}

/// What the program asked of bind(2).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    None,
    AnyPort,
    ThisPort,
}

type Shard = BTreeMap<Fd, Entry>;

/// Every `epoll_ctl` takes a lock, so threads get many. A thread holds one at a time, except in
/// `fork`, which takes them all in order.
static SHARDS: [Mutex<Shard>; 64] = [const { Mutex::new(BTreeMap::new()) }; 64];

fn lock(shard: &'static Mutex<Shard>) -> MutexGuard<'static, Shard> {
    shard.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` while no other thread can replace `fd`, register it with epoll, or fork.
pub fn with<T>(fd: Fd, work: impl FnOnce(&mut Entry) -> T) -> T {
    let _undisturbed = Undisturbed::begin();
    let mut shard = lock(&SHARDS[fd.0 as usize % SHARDS.len()]);
    work(shard.entry(fd).or_default())
}

/// Keeps a child from inheriting a lock whose holder it does not inherit.
pub fn guard_forks() {
    type Held = ([MutexGuard<'static, Shard>; 64], Undisturbed);
    thread_local! {
        // With no destructor, this stays usable while the thread exits.
        static HELD: Cell<Option<ManuallyDrop<Held>>> = const { Cell::new(None) };
    }

    extern "C" fn before() {
        let undisturbed = Undisturbed::begin();
        HELD.set(Some(ManuallyDrop::new((
            SHARDS.each_ref().map(lock),
            undisturbed,
        ))));
    }

    extern "C" fn after() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }

    sys::at_fork(before, after);
}
