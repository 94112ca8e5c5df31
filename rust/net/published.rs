// SPDX-License-Identifier: GPL-2.0

//! A static that has a value only while the module is loaded.

use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Full, Release};
use kernel::sync::rcu;

/// A value that any context can reach, without a lock, while it is published.
///
/// # Examples
///
/// ```ignore
/// static TABLE: Published<Table> = Published::empty();
/// let _publication = TABLE.publish(table)?;
/// let len = TABLE.with(Table::len);
/// ```
///
/// # Invariants
///
/// `value` is null, or points to the value of a live [`Publication`], which
/// waits for an RCU grace period between clearing it and freeing the value.
pub struct Published<T: Sync> {
    value: Atomic<*mut T>,
}

// SAFETY: Other threads only ever get `&T`, and `T` is `Sync`.
unsafe impl<T: Sync> Sync for Published<T> {}

impl<T: Sync> Published<T> {
    /// A place with no value.
    pub const fn empty() -> Self {
        Self {
            value: Atomic::new(core::ptr::null_mut()),
        }
    }

    /// Publishes `value` until the result is dropped.
    pub fn publish(&'static self, value: T) -> Result<Publication<T>> {
        let value = KBox::new(value, GFP_KERNEL)?;
        let pointer = core::ptr::from_ref::<T>(&value).cast_mut();
        // INVARIANT: The publication below owns the value.
        match self.value.cmpxchg(core::ptr::null_mut(), pointer, Full) {
            Ok(_) => Ok(Publication { place: self, value }),
            Err(_) => Err(EBUSY),
        }
    }

    /// Calls `f`, which must not sleep, with the value if there is one.
    pub fn with<R>(&self, f: impl FnOnce(&T) -> R) -> Option<R> {
        let _rcu = rcu::read_lock();
        // SAFETY: By the invariant, a value stays until this RCU section ends.
        unsafe { self.value.load(Acquire).as_ref() }.map(f)
    }
}

/// Keeps a value published. Dropping it sleeps.
pub struct Publication<T: Sync + 'static> {
    place: &'static Published<T>,
    value: KBox<T>,
}

impl<T: Sync> core::ops::Deref for Publication<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Sync> Drop for Publication<T> {
    fn drop(&mut self) {
        self.place.value.store(core::ptr::null_mut(), Release);
        rcu::synchronize_rcu();
    }
}
