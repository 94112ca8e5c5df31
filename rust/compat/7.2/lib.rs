// SPDX-License-Identifier: GPL-2.0

//! The `kernel` crate of Linux 7.2, with what the module uses of 7.3's.
//!
//! `Kbuild` gives this to the other crates under that name, so none of them
//! asks which kernel it is built for. An item here hides the one of the glob.

mod errno;
mod spinlock_irq;

pub use ::kernel::*;

/// Adds the errors of sockets.
pub mod prelude {
    pub use crate::errno::*;
    pub use ::kernel::prelude::*;
}

/// Adds `SpinLockIrq`.
pub mod sync {
    pub use crate::new_spinlock_irq;
    pub use crate::spinlock_irq::SpinLockIrq;
    pub use ::kernel::sync::*;

    /// Adds `synchronize_rcu`.
    pub mod rcu {
        pub use ::kernel::sync::rcu::*;

        /// Waits for a grace period.
        pub fn synchronize_rcu() {
            // SAFETY: It touches no memory of ours.
            unsafe { ::kernel::bindings::synchronize_rcu() };
        }
    }
}

/// Has `value` return a copy, not a reference.
pub mod module_param {
    pub use ::kernel::module_param::*;

    /// What `module!` makes for each parameter.
    pub struct ModuleParamAccess<T>(::kernel::module_param::ModuleParamAccess<T>);

    impl<T: Copy> ModuleParamAccess<T> {
        /// For `module!`.
        pub const fn new(default: T) -> Self {
            Self(::kernel::module_param::ModuleParamAccess::new(default))
        }

        /// For `module!`.
        pub const fn as_void_ptr(&self) -> *mut core::ffi::c_void {
            self.0.as_void_ptr()
        }

        /// The value given at load, or the default.
        pub fn value(&self) -> T {
            *self.0.value()
        }
    }
}
