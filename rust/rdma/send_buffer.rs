// SPDX-License-Identifier: GPL-2.0

//! The bytes that wait to be sent, or to be acknowledged, by their offset in the stream.
//!
//! They are copied into chunks, or stay in pages that a caller spliced. Messages are cut from
//! them later, at whatever size suits then. Small writes that have to wait thus travel together,
//! and no byte is copied twice. The buffer belongs to no device: a send maps the bytes that it
//! takes, and holds a reference to them.

use crate::chunk::Segment;
use crate::{Chunk, Ring, Urgency};
use core::mem::swap;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use knet::socket::Fragment;

const MAX_CHUNKS: usize = 48;
/// One more, so that the last chunk can go on being filled.
const COPIED_SEGMENTS: usize = MAX_CHUNKS + 1;

/// Lets a [`SendBuffer`] hold so many bytes of callers' pages. Dropping it may sleep.
///
/// # Examples
///
/// ```ignore
/// let unused = send_buffer.allow_splicing(SpliceAllowance::new(1 << 20, charge)?);
/// ```
pub struct SpliceAllowance<T> {
    bytes: usize,
    /// The larger ring, or while that is in use the buffer's own.
    ring: Ring<Segment<T>>,
    _tag: T,
}

impl<T> SpliceAllowance<T> {
    /// `tag` is dropped with it. This does not wait for memory.
    pub fn new(bytes: usize, tag: T) -> Result<Self> {
        Ok(Self {
            bytes,
            ring: Ring::allocate(COPIED_SEGMENTS + most_fragments(bytes), Urgency::Optional)?,
            _tag: tag,
        })
    }
}

/// Some fragments are less than a page.
fn most_fragments(bytes: usize) -> usize {
    bytes.div_ceil(PAGE_SIZE) * 3 / 2
}

/// The queue of bytes. None of its methods but [`Self::new`] allocates, copies bytes or sleeps:
/// a writer takes a chunk out with [`Self::reserve`], fills it, and brings it back with
/// [`Self::commit`]. Only one may be out at a time.
///
/// # Examples
///
/// ```ignore
/// let mut send_buffer = SendBuffer::new()?;
/// send_buffer.supply(chunk);
/// // Once the sends of its first 4096 bytes have completed:
/// send_buffer.release(4096);
/// ```
pub struct SendBuffer<T> {
    segments: Ring<Segment<T>>,
    /// The offset of the first segment.
    start: u64,
    /// The chunk that has the newest copied bytes, while it has room.
    open: Option<Chunk<T>>,
    /// Empty chunks, the largest last.
    spare: KVec<Chunk<T>>,
    spliced_bytes: usize,
    fragments: usize,
    allowance: Option<SpliceAllowance<T>>,
}

impl<T> SendBuffer<T> {
    /// A buffer that takes nothing, and needs no memory.
    pub const NONE: Self = Self {
        segments: Ring::EMPTY,
        start: 0,
        open: None,
        spare: KVec::new(),
        spliced_bytes: 0,
        fragments: 0,
        allowance: None,
    };

    /// A buffer that has no chunk yet.
    pub fn new() -> Result<Self> {
        Ok(Self {
            segments: Ring::new(COPIED_SEGMENTS)?,
            spare: KVec::with_capacity(MAX_CHUNKS, GFP_KERNEL_ACCOUNT)?,
            ..Self::NONE
        })
    }

    /// Whether it has a place for another chunk, or a spare one to give up, and the next write would
    /// otherwise start one that is smaller than `1 << order` bytes.
    pub fn wants_chunk(&self, order: u8) -> bool {
        let lacks = self
            .spare
            .last()
            .is_none_or(|spare| spare.room() < 1 << order);
        self.open.is_none()
            && lacks
            && !self.is_none()
            && (!self.spare.is_empty() || self.chunks() < MAX_CHUNKS)
    }

    /// How many chunks it has, the open one apart. They are counted afresh, since one that a send
    /// still has when its bytes are released goes with that send.
    fn chunks(&self) -> usize {
        let mut last = None;
        let in_use = (self.segments.iter().filter_map(Segment::chunk))
            .filter(|chunk| last.replace(*chunk) != Some(*chunk));
        self.spare.len() + in_use.count()
    }

    /// Whether it is [`Self::NONE`].
    pub fn is_none(&self) -> bool {
        self.spare.capacity() == 0
    }

    /// Takes a new chunk. If there is no place, the smallest of it and the spare ones is freed.
    pub fn supply(&mut self, chunk: Chunk<T>) {
        if self.chunks() >= MAX_CHUNKS {
            match self.spare.first() {
                Some(smallest) if smallest.room() < chunk.room() => drop(self.spare.remove(0)),
                _ => return,
            }
        }
        self.keep_spare(chunk.recycle());
    }

    fn keep_spare(&mut self, chunk: Option<Chunk<T>>) {
        if let Some(chunk) = chunk {
            let at = (self.spare).partition_point(|spare| spare.room() <= chunk.room());
            // With no room, the chunk is freed.
            let _ = self.spare.insert_within_capacity(at, chunk);
        }
    }

    /// Frees the spare chunks but the smallest. It never loses its last chunk, so it can always
    /// make progress without an allocation. If it is empty, its allowance ends and is returned.
    pub fn trim(&mut self) -> Option<SpliceAllowance<T>> {
        self.spare.truncate(1);
        let mut allowance = self.allowance.take_if(|_| self.segments.is_empty())?;
        swap(&mut self.segments, &mut allowance.ring);
        Some(allowance)
    }

    /// How many bytes the chunk that [`Self::reserve`] would give can take.
    pub fn room(&self) -> usize {
        let chunk = self.open.as_ref().or(self.spare.last());
        chunk
            .filter(|_| !self.segments.is_full())
            .map_or(0, Chunk::room)
    }

    /// The chunk in which the next bytes go.
    pub fn reserve(&mut self) -> Option<Chunk<T>> {
        (self.room() > 0).then(|| self.open.take().or_else(|| self.spare.pop()))?
    }

    /// Takes back the reserved chunk. What was appended to it is now the end of the stream.
    pub fn commit(&mut self, mut chunk: Chunk<T>) -> Result {
        if let Some(segment) = chunk.commit() {
            if !(self.segments.back_mut()).is_some_and(|last| last.extend(&segment)) {
                self.segments.push(segment)?;
            }
        }
        if chunk.room() == 0 || chunk.is_empty() || self.segments.is_empty() {
            self.keep_spare(chunk.recycle());
        } else {
            self.open = Some(chunk);
        }
        Ok(())
    }

    /// How many bytes of callers' pages it may hold.
    pub fn allowance(&self) -> usize {
        self.allowance
            .as_ref()
            .map_or(0, |allowance| allowance.bytes)
    }

    /// Raises the allowance, until a trim ends it. Returns the one that is not in use.
    pub fn allow_splicing(&mut self, mut new: SpliceAllowance<T>) -> Option<SpliceAllowance<T>> {
        if new.bytes <= self.allowance() || self.is_none() {
            return Some(new);
        }
        while let Some(segment) = self.segments.pop() {
            // The new ring is no smaller.
            let _ = new.ring.push(segment);
        }
        swap(&mut self.segments, &mut new.ring);
        if let Some(old) = &mut self.allowance {
            swap(&mut old.ring, &mut new.ring);
        }
        self.allowance.replace(new)
    }

    /// Makes `fragment` the end of the stream.
    pub fn splice(&mut self, fragment: Fragment) -> Result {
        let (bytes, allowance) = (self.spliced_bytes + fragment.size(), self.allowance());
        if bytes > allowance || self.fragments == most_fragments(allowance) {
            return Err(ENOBUFS);
        }
        self.segments.push(Segment::Spliced(fragment))?;
        (self.spliced_bytes, self.fragments) = (bytes, self.fragments + 1);
        Ok(())
    }

    /// Lets go of the pages, and frees for reuse the chunks, that end by `offset`.
    pub fn release(&mut self, offset: u64) {
        while let Some(segment) =
            (self.segments).pop_if(|first| self.start + first.len() as u64 <= offset)
        {
            self.start += segment.len() as u64;
            if let Segment::Spliced(fragment) = &segment {
                self.spliced_bytes -= fragment.size();
                self.fragments -= 1;
            }
            self.keep_spare(segment.recycle());
        }
        if self.segments.is_empty() {
            let open = self.open.take();
            self.keep_spare(open.and_then(Chunk::recycle));
        }
    }

    /// The segments from `offset` on, each with how many of its bytes come before that. There
    /// are none if the bytes at `offset` have been released.
    pub(crate) fn segments_from(&self, offset: u64) -> impl Iterator<Item = (&Segment<T>, usize)> {
        let mut skip = offset.wrapping_sub(self.start);
        self.segments.iter().filter_map(move |segment| {
            let skipped = skip.min(segment.len() as u64);
            skip -= skipped;
            (skipped < segment.len() as u64).then_some((segment, skipped as usize))
        })
    }
}
