// SPDX-License-Identifier: GPL-2.0

//! KUnit suites, and what those of the crates above need too.
//!
//! A failed assertion ends the test's thread and runs no destructor. So whatever
//! another thread can reach is on the heap, and tests share no queue. Outside a
//! `#[test]` function `assert!` is a `BUG()`, so helpers return errors.

mod address;
mod iter;
mod mock;
mod page_owner;
mod published;
mod socket;
mod thread;
mod wait_queue;
mod work;
mod worker;

pub use page_owner::PageOwner;
pub use worker::{idle_work, Worker};

use crate::thread::{Call, Thread};
use crate::time::now;
use core::panic::Location;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full};
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};

/// Only a hang takes this long.
const PATIENCE_NANOS: u64 = 30_000_000_000;

/// Waits until `look` finds something.
#[track_caller]
pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let deadline = now() + PATIENCE_NANOS;
    while now() < deadline {
        if let Some(found) = look() {
            return Ok(found);
        }
        fsleep(Delta::from_millis(2));
    }
    let (file, line) = (Location::caller().file(), Location::caller().line());
    kernel::kunit::err(fmt!("    # gave up waiting at {file}:{line}\n"));
    Err(ETIMEDOUT)
}

/// Gives what must not happen the time to happen.
pub fn settle() {
    fsleep(Delta::from_millis(100));
}

/// How often something has happened, in any context.
pub struct Counter(Atomic<usize>);

impl Counter {
    /// A count of none.
    pub const fn zero() -> Self {
        Self(Atomic::new(0))
    }

    /// The same, for several threads.
    pub fn shared() -> Result<Arc<Self>> {
        Ok(Arc::new(Self::zero(), GFP_KERNEL)?)
    }

    /// Counts one more.
    pub fn bump(&self) {
        self.0.fetch_add(1, Full);
    }

    /// The count so far.
    pub fn get(&self) -> usize {
        self.0.load(Acquire)
    }

    /// Waits until the count is at least `count`.
    #[track_caller]
    pub fn reaches(&self, count: usize) -> Result {
        wait_for(|| (self.get() >= count).then_some(()))
    }
}

/// Counts its own drop.
pub struct Witness(pub Arc<Counter>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.bump();
    }
}

/// What [`spawn`] runs.
pub struct Closure<F>(F);

impl<F: FnOnce() + Send + 'static> Call for Closure<F> {
    fn call(self) {
        self.0();
    }
}

/// Runs `f` in a thread of its own.
pub fn spawn<F: FnOnce() + Send + 'static>(f: F) -> Result<Thread<Closure<F>>> {
    Thread::spawn(c"knet_test", Closure(f))
}

/// Whether nothing else holds a reference.
fn is_last<T>(reference: Arc<T>) -> bool {
    Arc::into_unique_or_drop(reference).is_some()
}
