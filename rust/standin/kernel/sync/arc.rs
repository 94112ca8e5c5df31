// SPDX-License-Identifier: GPL-2.0

//! A value with several owners.
//!
//! C header: [`include/linux/refcount.h`](srctree/include/linux/refcount.h)

use crate::alloc::{AllocError, Flags, KBox};
use crate::bindings;
use crate::error::{Error, Result};
use crate::init::{self, PinInit};
use crate::types::Opaque;
use core::marker::{PhantomData, Unsize};
use core::mem::{offset_of, ManuallyDrop};
use core::ops::{CoerceUnsized, Deref};
use core::pin::Pin;
use core::ptr::NonNull;

#[repr(C)]
struct Shared<T: ?Sized> {
    /// It saturates where it would overflow, and the value is then leaked.
    owners: Opaque<bindings::refcount_t>,
    value: T,
}

fn one_owner() -> Opaque<bindings::refcount_t> {
    let refs = bindings::atomic_t { counter: 1 };
    Opaque::new(bindings::refcount_t { refs })
}

/// A counted reference. The value never moves, and is dropped with the last one.
///
/// # Invariants
///
/// The pointer is from [`KBox::into_raw`], and this is one of its `owners`.
pub struct Arc<T: ?Sized>(NonNull<Shared<T>>, PhantomData<Shared<T>>);

// SAFETY: Its holder shares the value with other threads, and may be the one to drop it.
unsafe impl<T: ?Sized + Send + Sync> Send for Arc<T> {}
// SAFETY: A shared one can be cloned, so it allows all that an owned one does.
unsafe impl<T: ?Sized + Send + Sync> Sync for Arc<T> {}

/// Moving a reference does not move the value.
impl<T: ?Sized> Unpin for Arc<T> {}

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}

impl<T> Arc<T> {
    /// Moves `value` to the heap. If there is no memory, it is dropped.
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let owners = one_owner();
        KBox::new(Shared { owners, value }, flags).map(Self::first)
    }

    /// Allocates, and runs `recipe` there.
    pub fn pin_init<E>(recipe: impl PinInit<T, E>, flags: Flags) -> Result<Self>
    where
        Error: From<E>,
    {
        // SAFETY: The slot is writable. The count needs no drop, so the recipe's own promise
        // covers a failure. No `Arc` gives a way to move the value.
        let shared = unsafe {
            let shared = init::from_closure(|slot: *mut Shared<T>| {
                (&raw mut (*slot).owners).write(one_owner());
                recipe.write(&raw mut (*slot).value)
            });
            Pin::into_inner_unchecked(KBox::from_recipe(shared, flags)?)
        };
        Ok(Self::first(shared))
    }

    /// `shared` counts one owner.
    fn first(shared: KBox<Shared<T>>) -> Self {
        // SAFETY: A box's pointer is not null. INVARIANT: This is the one owner.
        let shared = unsafe { NonNull::new_unchecked(KBox::into_raw(shared)) };
        Self(shared, PhantomData)
    }

    /// # Safety
    ///
    /// `value` is from [`Self::into_raw`], whose reference this takes back.
    pub unsafe fn from_raw(value: *const T) -> Self {
        // SAFETY: The value is that field of a `Shared`, which is not at address zero.
        let shared = unsafe {
            NonNull::new_unchecked(value.byte_sub(offset_of!(Shared<T>, value)).cast_mut())
        };
        // INVARIANT: `into_raw` left its reference counted.
        Self(shared.cast(), PhantomData)
    }
}

impl<T: ?Sized> Arc<T> {
    /// The address of the value.
    pub fn as_ptr(this: &Self) -> *const T {
        // SAFETY: Our reference keeps the memory.
        unsafe { &raw const (*this.0.as_ptr()).value }
    }

    /// The same, and the reference stays counted until [`Self::from_raw`].
    pub fn into_raw(self) -> *const T {
        Self::as_ptr(&ManuallyDrop::new(self))
    }

    /// Whether both are references to one value.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        core::ptr::addr_eq(this.0.as_ptr(), other.0.as_ptr())
    }

    /// Gives the reference up. If it was the last, the value is returned and not dropped.
    pub fn into_unique_or_drop(this: Self) -> Option<Pin<UniqueArc<T>>> {
        // SAFETY: `this` is not used again, nor dropped. A `UniqueArc` cannot move its value.
        unsafe { (ManuallyDrop::new(this).put()).map(|unique| Pin::new_unchecked(unique)) }
    }

    /// The count alone: other threads may free the rest once we no longer count.
    fn owners(&self) -> *mut bindings::refcount_t {
        // SAFETY: Our reference keeps the memory.
        unsafe { &raw mut (*self.0.as_ptr()).owners }.cast()
    }

    /// # Safety
    ///
    /// `self` is not used again, nor dropped.
    unsafe fn put(&mut self) -> Option<UniqueArc<T>> {
        // SAFETY: We are one of the owners. The last sees all that the others did, since the
        // decrement releases and reaching zero acquires, and it alone takes the box back.
        unsafe {
            bindings::standin_refcount_dec_and_test(self.owners())
                .then(|| UniqueArc(KBox::from_raw(self.0.as_ptr())))
        }
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: Our reference keeps the value, and no one has it exclusively.
        unsafe { &*Self::as_ptr(self) }
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        // SAFETY: Our reference keeps the count above zero.
        unsafe { bindings::standin_refcount_inc(self.owners()) };
        // INVARIANT: It has just been counted.
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        // SAFETY: This is the last use.
        if let Some(last) = unsafe { self.put() } {
            drop(last);
        }
    }
}

/// A value that has had its last [`Arc`]. It is dropped with this.
pub struct UniqueArc<T: ?Sized>(KBox<Shared<T>>);

impl<T: ?Sized> Deref for UniqueArc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> From<Pin<UniqueArc<T>>> for Arc<T> {
    fn from(unique: Pin<UniqueArc<T>>) -> Self {
        // SAFETY: The value stays where it is, and no `Arc` gives a way to move it.
        let UniqueArc(mut shared) = unsafe { Pin::into_inner_unchecked(unique) };
        shared.owners = one_owner();
        Self::first(shared)
    }
}
