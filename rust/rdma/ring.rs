// SPDX-License-Identifier: GPL-2.0

//! A queue of fixed capacity.

use crate::Urgency;
use kernel::prelude::*;

/// A first-in, first-out queue that never allocates once it is made.
///
/// # Examples
///
/// ```ignore
/// let mut ring = Ring::new(1)?;
/// ring.push(7)?;
/// assert_eq!((ring.push(8), ring.pop()), (Err(ENOSPC), Some(7)));
/// ```
pub struct Ring<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Ring<T> {
    /// A ring with no room, which needs no memory.
    pub const EMPTY: Self = Self {
        slots: KVVec::new(),
        head: 0,
        len: 0,
    };

    /// A ring with room for `capacity` items.
    pub fn new(capacity: usize) -> Result<Self> {
        Self::allocate(capacity, Urgency::Needed)
    }

    pub(crate) fn allocate(capacity: usize, urgency: Urgency) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity, urgency.flags())?;
        for _ in 0..capacity {
            slots.push_within_capacity(None)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is no item.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many more items there is room for.
    pub fn room(&self) -> usize {
        self.slots.len() - self.len
    }

    /// Whether there is no room.
    pub fn is_full(&self) -> bool {
        self.room() == 0
    }

    /// The slot that the next item will have. No two items share a slot.
    pub(crate) fn next_slot(&self) -> usize {
        self.slot(self.len)
    }

    /// Appends `item`, or drops it if there is no room.
    #[inline]
    pub fn push(&mut self, item: T) -> Result {
        if self.is_full() {
            return Err(ENOSPC);
        }
        let slot = self.next_slot();
        // The slot is empty, so there is nothing to drop.
        core::mem::forget(self.slots[slot].replace(item));
        self.len += 1;
        Ok(())
    }

    /// Takes the oldest item.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let item = self.slots.get_mut(self.head)?.take()?;
        (self.head, self.len) = (self.slot(1), self.len - 1);
        Some(item)
    }

    /// Takes the oldest item, if `wanted` says so.
    #[inline]
    pub fn pop_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        wanted(self.slots.get(self.head)?.as_ref()?).then(|| self.pop())?
    }

    /// The newest item.
    pub fn back_mut(&mut self) -> Option<&mut T> {
        let slot = self.slot(self.len.checked_sub(1)?);
        self.slots[slot].as_mut()
    }

    /// The item that has so many before it.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.len).then(|| self.slots.get(self.slot(index))?.as_ref())?
    }

    /// Moves its items to the empty ring `other` and changes places with that, if they fit.
    pub(crate) fn move_to(&mut self, other: &mut Self) -> bool {
        let fits = other.is_empty() && self.len <= other.room();
        while let Some(item) = fits.then(|| self.pop()).flatten() {
            // There is room.
            let _ = other.push(item);
        }
        fits.then(|| core::mem::swap(self, other)).is_some()
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        (0..self.len).filter_map(|index| self.slots[self.slot(index)].as_ref())
    }

    fn slot(&self, index: usize) -> usize {
        let slot = self.head.wrapping_add(index);
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }
}
