// SPDX-License-Identifier: GPL-2.0

//! A wait queue that an interrupt can wake without the sleeper's lock.
//!
//! C header: [`include/linux/wait.h`](srctree/include/linux/wait.h)

use core::mem::MaybeUninit;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full};
use kernel::sync::CondVarTimeoutResult;
use kernel::time::Jiffies;
use kernel::types::Opaque;

/// Counts its wake-ups, so that one between a caller's check and its sleep is not lost.
///
/// # Examples
///
/// ```ignore
/// let wakeups = queue.wakeups();
/// if !is_ready() {
///     queue.wait_killable(wakeups)?;
/// }
/// ```
///
/// # Invariants
///
/// `sleepers` is initialised.
#[pin_data]
pub struct WaitQueue {
    wakeups: Atomic<u32>,
    #[pin]
    sleepers: Opaque<sys::wait_queue_head>,
}

// SAFETY: A wait queue can be used from any thread, and concurrently.
unsafe impl Send for WaitQueue {}
// SAFETY: The wait queue has its own lock, and the count is atomic.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    /// A queue with no sleepers.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            wakeups: Atomic::new(0),
            // SAFETY: The slot is valid and pinned.
            sleepers <- Opaque::ffi_init(|slot| unsafe { sys::rsk_init_waitqueue_head(slot) }),
        })
    }

    /// How often it has been woken. Read this before checking the condition to wait for.
    pub fn wakeups(&self) -> u32 {
        self.wakeups.load(Acquire)
    }

    /// Wakes every sleeper. Any context may call this.
    pub fn wake_all(&self) {
        self.wakeups.fetch_add(1, Full);
        // SAFETY: By the invariant, the wait queue is initialised.
        unsafe { sys::rsk_wake_up(self.sleepers.get()) };
    }

    /// Sleeps until it has been woken more than `wakeups` times. It may return sooner.
    pub fn wait(&self, wakeups: u32, timeout: Jiffies) -> CondVarTimeoutResult {
        let (sleepers, mut entry) = (self.sleepers.get(), MaybeUninit::uninit());
        let mut left = timeout.try_into().unwrap_or(c_long::MAX);
        // SAFETY: The wait queue is initialised, and the entry stays where it is while it is queued.
        unsafe {
            sys::rsk_prepare_to_wait(sleepers, entry.as_mut_ptr());
            if self.wakeups() == wakeups {
                left = sys::schedule_timeout(left);
            }
            sys::finish_wait(sleepers, entry.as_mut_ptr());
        }
        let jiffies = left.unsigned_abs();
        match left {
            0 => CondVarTimeoutResult::Timeout,
            // SAFETY: It only reads the flags of the current task.
            _ if self.wakeups() == wakeups && unsafe { sys::rsk_signal_pending() } => {
                CondVarTimeoutResult::Signal { jiffies }
            }
            _ => CondVarTimeoutResult::Woken { jiffies },
        }
    }

    /// The same with no timeout. Only a fatal signal ends it early.
    pub fn wait_killable(&self, wakeups: u32) -> Result {
        let (sleepers, count) = (self.sleepers.get(), self.wakeups.as_ptr());
        // SAFETY: The wait queue is initialised, and the count is only accessed atomically.
        to_result(unsafe { sys::rsk_wait_for_change_killable(sleepers, count, wakeups) })
    }
}
