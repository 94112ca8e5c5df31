// SPDX-License-Identifier: GPL-2.0

//! Memory that is filled with bytes to send, while the device reads those before them.

use crate::{Buffer, Urgency};
use core::ops::Range;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::socket::Fragment;

/// The right to append to a counted buffer. Bytes that have been appended never change while
/// anything else has a reference to it.
///
/// # Examples
///
/// ```ignore
/// let mut chunk = send_buffer.reserve().ok_or(ENOBUFS)?;
/// chunk.append(5, |room| source.read(room))?;
/// send_buffer.commit(chunk);
/// ```
///
/// # Invariants
///
/// `memory` counts as empty, so it gives no slice. No other `Chunk` has it, and no [`Segment`]
/// has any of its bytes from `committed` on. `committed <= len`, and both are within it.
pub struct Chunk<T> {
    memory: Arc<Buffer<T>>,
    committed: usize,
    len: usize,
}

impl<T> Chunk<T> {
    /// An empty chunk of `buffer`'s size.
    pub fn new(mut buffer: Buffer<T>, urgency: Urgency) -> Result<Self> {
        buffer.set_len(0);
        Ok(Self::empty(Arc::new(buffer, urgency.handle_flags())?))
    }

    /// `memory` has no other reference.
    fn empty(memory: Arc<Buffer<T>>) -> Self {
        Self {
            memory,
            committed: 0,
            len: 0,
        }
    }

    /// How many bytes are left to fill.
    pub fn room(&self) -> usize {
        self.memory.room() - self.len
    }

    /// Has `fill` write the next `len` bytes. They count if it succeeds.
    pub fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> Result) -> Result {
        if len > self.room() {
            return Err(ENOSPC);
        }
        // SAFETY: The bytes are initialised and within the buffer. By the invariant no slice
        // and no device has them.
        fill(unsafe { core::slice::from_raw_parts_mut(self.memory.as_ptr().add(self.len), len) })?;
        self.len += len;
        Ok(())
    }

    /// Takes back what was appended since the last commit.
    pub fn revert(&mut self) {
        self.len = self.committed;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the bytes lie that were appended since the last call.
    pub(crate) fn commit(&mut self) -> Range<u32> {
        core::mem::replace(&mut self.committed, self.len) as u32..self.len as u32
    }

    /// These of its committed bytes.
    pub(crate) fn segment(&self, bytes: Range<u32>) -> Segment<T> {
        Segment::Copied(self.memory.clone(), bytes)
    }

    /// Empties the chunk, or drops it if a segment still has some of its bytes.
    pub(crate) fn recycle(self) -> Option<Self> {
        Self::if_last(self.memory)
    }

    fn if_last(memory: Arc<Buffer<T>>) -> Option<Self> {
        Arc::into_unique_or_drop(memory).map(|unique| Self::empty(unique.into()))
    }
}

/// A counted reference to bytes of the stream that lie together in memory.
pub(crate) enum Segment<T> {
    Copied(Arc<Buffer<T>>, Range<u32>),
    Spliced(Fragment),
}

impl<T> Segment<T> {
    pub(crate) fn as_ptr(&self) -> *const u8 {
        match self {
            Self::Copied(memory, bytes) => memory.as_ptr().wrapping_add(bytes.start as usize),
            Self::Spliced(fragment) => fragment.as_ptr(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Copied(_, bytes) => bytes.end.wrapping_sub(bytes.start) as usize,
            Self::Spliced(fragment) => fragment.size(),
        }
    }

    /// What tells its chunk from the others, if it is in one.
    pub(crate) fn chunk(&self) -> Option<*const Buffer<T>> {
        match self {
            Self::Copied(memory, _) => Some(Arc::as_ptr(memory)),
            Self::Spliced(_) => None,
        }
    }

    /// Grows by `more` committed bytes of `chunk`, if they follow its own.
    pub(crate) fn extend(&mut self, chunk: &Chunk<T>, more: &Range<u32>) -> bool {
        match self {
            Self::Copied(memory, bytes)
                if Arc::ptr_eq(memory, &chunk.memory) && bytes.end == more.start =>
            {
                bytes.end = more.end;
                true
            }
            _ => false,
        }
    }

    /// Gives the reference up. If it was a chunk's last, that chunk is empty again.
    pub(crate) fn recycle(self) -> Option<Chunk<T>> {
        match self {
            Self::Copied(memory, _) => Chunk::if_last(memory),
            Self::Spliced(_) => None,
        }
    }
}

impl<T> Clone for Segment<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Copied(memory, bytes) => Self::Copied(memory.clone(), bytes.clone()),
            Self::Spliced(fragment) => Self::Spliced(fragment.clone()),
        }
    }
}
