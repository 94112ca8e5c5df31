// SPDX-License-Identifier: GPL-2.0

//! A spinlock that disables interrupts.

use kernel::bindings::{lock_class_key, spinlock_t};
use kernel::ffi::{c_char, c_ulong};
use kernel::sync::lock::{spinlock::SpinLockBackend, Backend, Lock};

// These match `helpers.c`. The lock is opaque, whatever the lint finds in it.
#[allow(improper_ctypes)]
unsafe extern "C" {
    fn rsk_spin_lock_irqsave(lock: *mut spinlock_t, flags: &mut c_ulong);
    fn rsk_spin_trylock_irqsave(lock: *mut spinlock_t, flags: &mut c_ulong) -> bool;
    fn rsk_spin_unlock_irqrestore(lock: *mut spinlock_t, flags: c_ulong);
}

/// Each guard restores the state that it found, so drop nested ones in reverse order.
pub type SpinLockIrq<T> = Lock<T, IrqSave>;

/// Makes the initialiser of a [`SpinLockIrq`], with a lock class of its own.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($inner:expr) => {
        $crate::sync::SpinLockIrq::new(
            $inner,
            $crate::optional_name!(),
            $crate::static_lock_class!(),
        )
    };
}

/// The backend of [`SpinLockIrq`].
pub struct IrqSave;

// SAFETY: The kernel's spinlock excludes all other holders.
unsafe impl Backend for IrqSave {
    type State = spinlock_t;
    type GuardState = c_ulong;

    unsafe fn init(lock: *mut spinlock_t, name: *const c_char, key: *mut lock_class_key) {
        // SAFETY: The caller's promise.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    unsafe fn lock(lock: *mut spinlock_t) -> c_ulong {
        let mut flags = 0;
        // SAFETY: The caller's promise.
        unsafe { rsk_spin_lock_irqsave(lock, &mut flags) };
        flags
    }

    unsafe fn try_lock(lock: *mut spinlock_t) -> Option<c_ulong> {
        let mut flags = 0;
        // SAFETY: The caller's promise.
        unsafe { rsk_spin_trylock_irqsave(lock, &mut flags) }.then_some(flags)
    }

    unsafe fn unlock(lock: *mut spinlock_t, flags: &c_ulong) {
        // SAFETY: The caller holds the lock, and taking it gave these flags.
        unsafe { rsk_spin_unlock_irqrestore(lock, *flags) }
    }

    unsafe fn assert_is_held(lock: *mut spinlock_t) {
        // SAFETY: The caller's promise.
        unsafe { SpinLockBackend::assert_is_held(lock) }
    }
}
