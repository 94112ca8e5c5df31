// SPDX-License-Identifier: GPL-2.0

//! A queue of fixed capacity.

use crate::Urgency;
use core::mem::MaybeUninit;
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
///
/// # Invariants
///
/// `len` is no more than the number of slots, and `head` is less or is zero. The `len` slots from
/// `head` on, round the end, are initialised.
pub struct Ring<T> {
    slots: KVVec<MaybeUninit<T>>,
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
        // SAFETY: There is room, and a slot need not be initialised.
        unsafe { slots.inc_len(capacity) };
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
        self.slots.len().wrapping_sub(self.len)
    }

    /// Whether there is no room.
    pub fn is_full(&self) -> bool {
        self.len == self.slots.len()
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
        // SAFETY: By the invariant, a ring that is not full has that slot.
        unsafe { self.slots.get_unchecked_mut(slot) }.write(item);
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Takes the oldest item.
    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let oldest = self.head;
        (self.len, self.head) = (self.len.checked_sub(1)?, self.slot(1));
        // SAFETY: By the invariant that slot was initialised, and it no longer counts as that.
        Some(unsafe { self.slots.get_unchecked(oldest).assume_init_read() })
    }

    /// Drops so many of the oldest items, or all, where they are.
    #[inline]
    pub fn drop_oldest(&mut self, count: usize) {
        let count = count.min(self.len);
        if count == 0 {
            return;
        }
        let (oldest, head) = (self.head, self.slot(count));
        (self.head, self.len) = (head, self.len - count);
        let (wrapped, rest) = self.slots.split_at_mut(oldest);
        let older = rest.len().min(count);
        for part in [&mut rest[..older], &mut wrapped[..count - older]] {
            for slot in part {
                // SAFETY: By the invariant the slot was initialised, and it no longer counts as that.
                unsafe { slot.assume_init_drop() };
            }
        }
    }

    /// Takes the oldest item, if `wanted` says so.
    #[inline]
    pub fn pop_if(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        wanted(self.front()?).then(|| self.pop())?
    }

    /// The oldest item.
    #[inline]
    pub fn front(&self) -> Option<&T> {
        // SAFETY: By the invariant, that slot is initialised.
        (self.len > 0).then(|| unsafe { self.slots.get_unchecked(self.head).assume_init_ref() })
    }

    /// The newest item.
    #[inline]
    pub fn back_mut(&mut self) -> Option<&mut T> {
        let slot = self.slot(self.len.checked_sub(1)?);
        // SAFETY: By the invariant, that slot is initialised.
        Some(unsafe { self.slots.get_unchecked_mut(slot).assume_init_mut() })
    }

    /// The item that has so many before it.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        let slot = (index < self.len).then(|| self.slot(index))?;
        // SAFETY: By the invariant, that slot is initialised.
        Some(unsafe { self.slots.get_unchecked(slot).assume_init_ref() })
    }

    /// How many items `is_before` is true of. They must all come before the others.
    pub(crate) fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let (wrapped, rest) = self.slots.split_at(self.head);
        let older = &rest[..rest.len().min(self.len)];
        // SAFETY: By the invariant, the slots of both parts are initialised.
        let is_before = |slot: &MaybeUninit<T>| is_before(unsafe { slot.assume_init_ref() });
        match older.last().is_none_or(is_before) {
            true => older.len() + wrapped[..self.len - older.len()].partition_point(is_before),
            false => older.partition_point(is_before),
        }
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
        (0..self.len).filter_map(|index| self.get(index))
    }

    fn slot(&self, index: usize) -> usize {
        let slot = self.head.wrapping_add(index);
        slot.checked_sub(self.slots.len()).unwrap_or(slot)
    }
}

impl<T> Drop for Ring<T> {
    fn drop(&mut self) {
        self.drop_oldest(self.len);
    }
}
