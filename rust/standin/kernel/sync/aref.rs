// SPDX-License-Identifier: GPL-2.0

//! References to C objects that count their own.

use core::marker::PhantomData;
use core::ops::Deref;
use core::ptr::NonNull;

/// An object that always has a reference count.
///
/// # Safety
///
/// An increment keeps the object alive until its decrement, and every instance is counted.
pub unsafe trait AlwaysRefCounted {
    /// Takes a reference.
    fn inc_ref(&self);

    /// Gives one up.
    ///
    /// # Safety
    ///
    /// The caller has a reference, and does not use it again.
    unsafe fn dec_ref(object: NonNull<Self>);
}

/// One reference.
///
/// # Invariants
///
/// This value owns an increment of the object's count.
pub struct ARef<T: AlwaysRefCounted>(NonNull<T>, PhantomData<T>);

// SAFETY: Its holder shares the object with other threads, and may be the one to free it.
unsafe impl<T: AlwaysRefCounted + Send + Sync> Send for ARef<T> {}
// SAFETY: A shared one gives another reference, so it allows all that an owned one does.
unsafe impl<T: AlwaysRefCounted + Send + Sync> Sync for ARef<T> {}

/// Moving a reference does not move the object.
impl<T: AlwaysRefCounted> Unpin for ARef<T> {}

impl<T: AlwaysRefCounted> ARef<T> {
    /// # Safety
    ///
    /// The caller gives up a reference to `object`.
    pub unsafe fn from_raw(object: NonNull<T>) -> Self {
        // INVARIANT: That reference is ours now.
        Self(object, PhantomData)
    }
}

impl<T: AlwaysRefCounted> From<&T> for ARef<T> {
    fn from(object: &T) -> Self {
        object.inc_ref();
        // INVARIANT: It has just been counted.
        Self(object.into(), PhantomData)
    }
}

impl<T: AlwaysRefCounted> Deref for ARef<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: Our reference keeps the object alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: AlwaysRefCounted> Drop for ARef<T> {
    fn drop(&mut self) {
        // SAFETY: This is the last use of the reference that we own.
        unsafe { T::dec_ref(self.0) };
    }
}
