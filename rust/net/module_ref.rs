// SPDX-License-Identifier: GPL-2.0

//! Keeping this module loaded.

/// While one exists, the module cannot be unloaded. Any context may make and drop one.
///
/// Dropping the last lets the unload begin, so the module's exit must wait for whatever does that.
///
/// # Invariants
///
/// This value holds a reference to the module.
pub struct ModuleRef(());

impl ModuleRef {
    /// There is none once the unload has begun.
    pub fn try_get() -> Option<Self> {
        // SAFETY: This code is running, so the module's memory is valid.
        unsafe { sys::rsk_try_get_this_module() }.then(|| Self(()))
    }
}

impl Drop for ModuleRef {
    fn drop(&mut self) {
        // SAFETY: This is the reference of the invariant.
        unsafe { sys::rsk_put_this_module() };
    }
}
