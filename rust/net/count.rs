// SPDX-License-Identifier: GPL-2.0

//! A count of things in progress, for whose end a thread can wait.
//!
//! C header: [`include/linux/wait_bit.h`](srctree/include/linux/wait_bit.h)

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};

/// How many [`Counted`] values there are.
///
/// # Examples
///
/// ```ignore
/// static BUSY: Count = Count::zero();
/// let counted = BUSY.add();
/// // Another thread, until `counted` is dropped:
/// BUSY.wait_for_zero(1_000_000_000);
/// ```
pub struct Count(Atomic<i32>);

impl Count {
    /// A count of none.
    pub const fn zero() -> Self {
        Self(Atomic::new(0))
    }

    /// Counts one more, until the result is dropped.
    pub fn add(&'static self) -> Counted {
        self.0.add(1, Relaxed);
        Counted(self)
    }

    /// The count as it is now.
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed).unsigned_abs()
    }

    /// Sleeps until the count is zero, or for about `nanos`.
    pub fn wait_for_zero(&self, nanos: u64) {
        // SAFETY: The conversion touches no memory, and the count is only accessed atomically.
        unsafe {
            let timeout = (sys::nsecs_to_jiffies(nanos) + 1).try_into();
            sys::rsk_wait_for_zero_timeout(self.0.as_ptr(), timeout.unwrap_or(c_long::MAX));
        }
    }
}

/// One of a [`Count`].
pub struct Counted(&'static Count);

impl Drop for Counted {
    fn drop(&mut self) {
        // SAFETY: The count is static, and is only accessed atomically.
        unsafe { sys::rsk_atomic_dec_and_wake_up(self.0 .0.as_ptr()) };
    }
}
