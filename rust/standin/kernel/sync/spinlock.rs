// SPDX-License-Identifier: GPL-2.0

//! Locks that do not sleep, and whose holders must not.
//!
//! C header: [`include/linux/spinlock.h`](srctree/include/linux/spinlock.h)

use super::LockClass;
use crate::bindings;
use crate::ffi::c_ulong;
use crate::init::{self, PinInit};
use crate::types::{NotThreadSafe, Opaque};
use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};

/// A spinlock that no interrupt takes.
pub type SpinLock<T> = Spin<T, false>;
/// A held [`SpinLock`].
pub type SpinLockGuard<'a, T> = SpinGuard<'a, T, false>;
/// A spinlock that keeps interrupts off. Each guard restores the state that it found, so
/// nested ones must be dropped in reverse order.
pub type SpinLockIrq<T> = Spin<T, true>;

/// The recipe for a [`SpinLock`] around a value, with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock {
    ($value:expr $(,)?) => {
        $crate::sync::SpinLock::new($value, $crate::lock_class!())
    };
}

/// The same for a [`SpinLockIrq`].
#[macro_export]
macro_rules! new_spinlock_irq {
    ($value:expr $(,)?) => {
        $crate::sync::SpinLockIrq::new($value, $crate::lock_class!())
    };
}

/// A value behind a `spinlock_t`.
///
/// # Invariants
///
/// `raw` is initialised, and only its holder touches `value`.
pub struct Spin<T, const IRQ: bool> {
    raw: Opaque<bindings::spinlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: A lock that no one holds belongs to no thread.
unsafe impl<T: Send, const IRQ: bool> Send for Spin<T, IRQ> {}
// SAFETY: One thread at a time gets the value, as if it had been sent there.
unsafe impl<T: Send, const IRQ: bool> Sync for Spin<T, IRQ> {}

impl<T, const IRQ: bool> Spin<T, IRQ> {
    #[doc(hidden)]
    pub fn new(value: T, class: &'static LockClass) -> impl PinInit<Self> {
        // SAFETY: The slot is writable and pinned, the class is static, and both fields are
        // written. INVARIANT: That initialises `raw`.
        unsafe {
            init::from_closure(move |slot: *mut Self| {
                (&raw mut (*slot).value).write(UnsafeCell::new(value));
                let raw = (&raw mut (*slot).raw).cast();
                bindings::standin_spin_lock_init(raw, class.name(), class.key());
                Ok(())
            })
        }
    }

    /// Spins until it has the lock.
    pub fn lock(&self) -> SpinGuard<'_, T, IRQ> {
        let mut flags = 0;
        // SAFETY: The lock is initialised, and `flags` is writable.
        unsafe {
            match IRQ {
                true => bindings::standin_spin_lock_irqsave(self.raw.get(), &raw mut flags),
                false => bindings::standin_spin_lock(self.raw.get()),
            }
        }
        // INVARIANT: We have just taken it.
        SpinGuard {
            lock: self,
            flags,
            _thread: NotThreadSafe,
        }
    }
}

/// A held [`Spin`].
///
/// # Invariants
///
/// This thread holds the lock. With `IRQ`, taking it gave `flags`.
#[must_use = "the lock is released as soon as this is dropped"]
pub struct SpinGuard<'a, T, const IRQ: bool> {
    lock: &'a Spin<T, IRQ>,
    flags: c_ulong,
    _thread: NotThreadSafe,
}

impl<T, const IRQ: bool> Deref for SpinGuard<'_, T, IRQ> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: This thread holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T, const IRQ: bool> DerefMut for SpinGuard<'_, T, IRQ> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: This thread holds the lock, and its only guard is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T, const IRQ: bool> Drop for SpinGuard<'_, T, IRQ> {
    fn drop(&mut self) {
        let raw = self.lock.raw.get();
        // SAFETY: This thread holds the lock, and took it in the matching way.
        unsafe {
            match IRQ {
                true => bindings::standin_spin_unlock_irqrestore(raw, self.flags),
                false => bindings::standin_spin_unlock(raw),
            }
        }
    }
}
