// SPDX-License-Identifier: GPL-2.0

//! An array on the heap that can grow.

use super::{allocate, free, AllocError, Flags};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Range};
use core::ptr::{self, NonNull};

/// An array in memory from `kmalloc`.
pub type KVec<T> = Vec<T, false>;
/// An array that falls back to `vmalloc` when it is large.
pub type KVVec<T> = Vec<T, true>;

/// There was no room for this value.
pub struct PushError<T>(pub T);

/// There was no room for this value, or no such place.
pub struct InsertError<T>(pub T);

/// There was no such place.
pub struct RemoveError;

/// See [`KVec`] and [`KVVec`].
///
/// # Invariants
///
/// This owns the memory that [`allocate`] gave for `capacity` values, and the first `len` of
/// those, which are valid. With no capacity, `start` dangles.
pub struct Vec<T, const VMALLOC: bool> {
    start: NonNull<T>,
    capacity: usize,
    len: usize,
    _values: PhantomData<T>,
}

// SAFETY: It owns its values, and the memory can be freed on any thread.
unsafe impl<T: Send, const VMALLOC: bool> Send for Vec<T, VMALLOC> {}
// SAFETY: A shared array gives only shared values.
unsafe impl<T: Sync, const VMALLOC: bool> Sync for Vec<T, VMALLOC> {}

impl<T, const VMALLOC: bool> Vec<T, VMALLOC> {
    /// An empty array, which needs no memory.
    pub const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            capacity: 0,
            len: 0,
            _values: PhantomData,
        }
    }

    /// An empty array with room for `capacity` values.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self, AllocError> {
        let mut array = Self::new();
        array.reserve(capacity, flags)?;
        Ok(array)
    }

    /// How many values there is room for.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Makes room for `additional` more values. A failure changes nothing.
    pub fn reserve(&mut self, additional: usize, flags: Flags) -> Result<(), AllocError> {
        let needed = self.len.checked_add(additional).ok_or(AllocError)?;
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = needed.max(self.capacity.saturating_mul(2));
        let start = allocate::<T, VMALLOC>(capacity, flags)?;
        // SAFETY: The new memory is larger than the old, whose values move to it.
        unsafe {
            start.copy_from_nonoverlapping(self.start, self.len);
            free(self.start.cast(), self.capacity * size_of::<T>());
        }
        (self.start, self.capacity) = (start, capacity);
        Ok(())
    }

    /// Appends `value`. If there is no memory, it is dropped.
    pub fn push(&mut self, value: T, flags: Flags) -> Result<(), AllocError> {
        self.reserve(1, flags)?;
        self.push_within_capacity(value).map_err(|_| AllocError)
    }

    /// Appends `value`, if that needs no allocation.
    pub fn push_within_capacity(&mut self, value: T) -> Result<(), PushError<T>> {
        (self.insert_within_capacity(self.len, value)).map_err(|refused| PushError(refused.0))
    }

    /// Puts `value` before the one at `index`, if that needs no allocation.
    pub fn insert_within_capacity(&mut self, index: usize, value: T) -> Result<(), InsertError<T>> {
        if index > self.len || self.len == self.capacity {
            return Err(InsertError(value));
        }
        // SAFETY: There is room for one more, so the later values can each move up by one.
        unsafe {
            let slot = self.start.add(index);
            slot.copy_to(slot.add(1), self.len - index);
            slot.write(value);
        }
        self.len += 1;
        Ok(())
    }

    /// Appends clones of `values`.
    pub fn extend_from_slice(&mut self, values: &[T], flags: Flags) -> Result<(), AllocError>
    where
        T: Clone,
    {
        self.reserve(values.len(), flags)?;
        (values.iter()).try_for_each(|value| self.push(value.clone(), flags))
    }

    /// Takes the value at `index`. The others keep their order.
    pub fn remove(&mut self, index: usize) -> Result<T, RemoveError> {
        if index >= self.len {
            return Err(RemoveError);
        }
        self.len -= 1;
        // SAFETY: The slot holds a value, which is read once. The later ones close the gap.
        unsafe {
            let slot = self.start.add(index);
            let value = slot.read();
            slot.copy_from(slot.add(1), self.len - index);
            Ok(value)
        }
    }

    /// Takes the last value.
    pub fn pop(&mut self) -> Option<T> {
        self.remove(self.len.checked_sub(1)?).ok()
    }

    /// Drops all but the first `len` values.
    pub fn truncate(&mut self, len: usize) {
        if let Some(rest) = self.get_mut(len..).map(ptr::from_mut) {
            self.len = len;
            // SAFETY: These values are valid, and are no longer part of the array.
            unsafe { rest.drop_in_place() };
        }
    }

    /// Drops the values for which `keep` is false. The others keep their order.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }

    /// The start of the memory, with access to all its capacity.
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.start.as_ptr()
    }

    /// # Safety
    ///
    /// The next `additional` places are within the capacity, and have been given values.
    pub unsafe fn inc_len(&mut self, additional: usize) {
        self.len += additional;
    }
}

impl<T, const VMALLOC: bool> Default for Vec<T, VMALLOC> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const VMALLOC: bool> Deref for Vec<T, VMALLOC> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: The first `len` values are valid, and `start` is aligned even if it dangles.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_ref() }
    }
}

impl<T, const VMALLOC: bool> DerefMut for Vec<T, VMALLOC> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: The first `len` values are valid, and the array is borrowed exclusively.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_mut() }
    }
}

impl<T, const VMALLOC: bool> Drop for Vec<T, VMALLOC> {
    fn drop(&mut self) {
        self.truncate(0);
        // SAFETY: The array owns this memory, which now holds no value.
        unsafe { free(self.start.cast(), self.capacity * size_of::<T>()) };
    }
}

/// Takes the values of an array, in order.
///
/// # Invariants
///
/// `memory` counts no value as its own. This owns those at the places in `left`.
pub struct IntoIter<T, const VMALLOC: bool> {
    memory: Vec<T, VMALLOC>,
    left: Range<usize>,
}

impl<T, const VMALLOC: bool> IntoIterator for Vec<T, VMALLOC> {
    type Item = T;
    type IntoIter = IntoIter<T, VMALLOC>;

    fn into_iter(mut self) -> Self::IntoIter {
        // INVARIANT: The values change hands here.
        let left = 0..core::mem::take(&mut self.len);
        IntoIter { memory: self, left }
    }
}

impl<T, const VMALLOC: bool> Iterator for IntoIter<T, VMALLOC> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let index = self.left.next()?;
        // SAFETY: The place was in `left`, so its value is ours, and is no longer.
        Some(unsafe { self.memory.start.add(index).read() })
    }
}

impl<T, const VMALLOC: bool> Drop for IntoIter<T, VMALLOC> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
