// SPDX-License-Identifier: GPL-2.0

//! Sharing between threads.

mod arc;
pub mod aref;
pub mod atomic;
mod condvar;
mod mutex;
pub mod rcu;
mod spinlock;

pub use crate::{new_condvar, new_mutex, new_spinlock, new_spinlock_irq};
pub use arc::{Arc, UniqueArc};
pub use condvar::{CondVar, CondVarTimeoutResult};
pub use mutex::{Mutex, MutexGuard};
pub use spinlock::{Spin, SpinGuard, SpinLock, SpinLockGuard, SpinLockIrq};

use crate::bindings;
use crate::ffi::c_char;
use crate::types::Opaque;
use core::ffi::CStr;

/// What lockdep knows a kind of lock by. Each place in the source that makes locks has one.
#[doc(hidden)]
pub struct LockClass {
    name: &'static CStr,
    key: Opaque<bindings::lock_class_key>,
}

// SAFETY: Only lockdep touches the key, under a lock of its own.
unsafe impl Sync for LockClass {}

impl LockClass {
    /// `name` ends in its only zero.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("not a C string");
        };
        let key = Opaque::zeroed();
        Self { name, key }
    }

    fn name(&'static self) -> *const c_char {
        self.name.as_ptr().cast()
    }

    fn key(&'static self) -> *mut bindings::lock_class_key {
        self.key.get()
    }
}

/// The class of the locks that are made at this place.
#[doc(hidden)]
#[macro_export]
macro_rules! lock_class {
    () => {{
        static CLASS: $crate::sync::LockClass =
            $crate::sync::LockClass::new(concat!(file!(), ":", line!(), "\0"));
        &CLASS
    }};
}
