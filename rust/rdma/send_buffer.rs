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

/// How many chunks a buffer may have without an [`Allowance`].
const FIRST_CHUNKS: usize = 48;

/// A segment, with the offset of the byte after it.
type Entry<T> = (u64, Segment<T>);

/// Lets a [`SendBuffer`] hold so many bytes of callers' pages, and more chunks than it can by itself.
/// Dropping it may sleep.
///
/// # Examples
///
/// ```ignore
/// let unused = send_buffer.allow(Allowance::new(1 << 20, 0, Urgency::Optional, charge)?);
/// ```
pub struct Allowance<T> {
    spliced_bytes: usize,
    /// The larger lists, or while those are in use the buffer's own.
    segments: Ring<Entry<T>>,
    spare: KVVec<Chunk<T>>,
    _tag: T,
}

impl<T> Allowance<T> {
    /// For `spliced_bytes`, and at least so many `chunks`. `tag` is dropped with it.
    pub fn new(spliced_bytes: usize, chunks: usize, urgency: Urgency, tag: T) -> Result<Self> {
        let chunks = chunks.max(FIRST_CHUNKS);
        // One more, so that the last chunk can go on being filled.
        let segments = chunks + 1 + most_fragments(spliced_bytes);
        Ok(Self {
            spliced_bytes,
            segments: Ring::allocate(segments, urgency)?,
            spare: KVVec::with_capacity(chunks, urgency.flags())?,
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
    segments: Ring<Entry<T>>,
    /// The offset of the byte after the last segment.
    end: u64,
    /// The chunk that has the newest copied bytes, while it has room.
    open: Option<Chunk<T>>,
    /// Empty chunks, the largest last.
    spare: KVVec<Chunk<T>>,
    /// What is left of the allowance.
    room_for_bytes: usize,
    room_for_fragments: usize,
    allowance: Option<Allowance<T>>,
}

impl<T> SendBuffer<T> {
    /// A buffer that takes nothing, and needs no memory.
    pub const NONE: Self = Self {
        segments: Ring::EMPTY,
        end: 0,
        open: None,
        spare: KVVec::new(),
        room_for_bytes: 0,
        room_for_fragments: 0,
        allowance: None,
    };

    /// A buffer that has no chunk yet.
    pub fn new() -> Result<Self> {
        Ok(Self {
            segments: Ring::new(FIRST_CHUNKS + 1)?,
            spare: KVVec::with_capacity(FIRST_CHUNKS, GFP_KERNEL_ACCOUNT)?,
            ..Self::NONE
        })
    }

    /// Whether it has a place for another chunk, or a spare one to give up, and the next write would
    /// otherwise start one that is smaller than `1 << order` bytes.
    #[inline(always)]
    pub fn wants_chunk(&self, order: u8) -> bool {
        self.open.is_none()
            && (self.spare.last()).is_none_or(|spare| spare.room() < 1 << order)
            && !self.is_none()
            && (!self.spare.is_empty() || self.chunks() < self.most_chunks())
    }

    /// How many chunks it has, the open one apart. They are counted afresh, since one that a send
    /// still has when its bytes are released goes with that send.
    pub fn chunks(&self) -> usize {
        let mut last = None;
        let in_use = (self
            .segments
            .iter()
            .filter_map(|(_, segment)| segment.chunk()))
        .filter(|chunk| last.replace(*chunk) != Some(*chunk));
        self.spare.len() + in_use.count()
    }

    /// How many it may have.
    pub fn most_chunks(&self) -> usize {
        self.spare.capacity()
    }

    /// How many bytes its empty chunks can take.
    pub fn spare_bytes(&self) -> usize {
        self.spare.iter().map(Chunk::room).sum()
    }

    /// Whether it is [`Self::NONE`].
    pub fn is_none(&self) -> bool {
        self.spare.capacity() == 0
    }

    /// Takes a new chunk. If there is no place, the smallest of it and the spare ones is freed.
    pub fn supply(&mut self, chunk: Chunk<T>) {
        if self.chunks() >= self.most_chunks() {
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
    pub fn trim(&mut self) -> Option<Allowance<T>> {
        self.spare.truncate(1);
        let mut allowance = self.allowance.take_if(|_| self.segments.is_empty())?;
        self.change_lists(&mut allowance);
        (self.room_for_bytes, self.room_for_fragments) = (0, 0);
        Some(allowance)
    }

    /// Moves all that it has to the lists of `allowance`, which have room, and leaves that its own.
    fn change_lists(&mut self, allowance: &mut Allowance<T>) {
        self.segments.move_to(&mut allowance.segments);
        self.spare.reverse();
        while let Some(chunk) = self.spare.pop() {
            let _ = allowance.spare.push_within_capacity(chunk);
        }
        swap(&mut self.spare, &mut allowance.spare);
    }

    /// How many bytes the chunk that [`Self::reserve`] would give can take.
    pub fn room(&self) -> usize {
        let chunk = self.open.as_ref().or(self.spare.last());
        chunk
            .filter(|_| !self.segments.is_full())
            .map_or(0, Chunk::room)
    }

    /// The chunk in which the next bytes go.
    #[inline(always)]
    pub fn reserve(&mut self) -> Option<Chunk<T>> {
        (self.room() > 0).then(|| self.open.take().or_else(|| self.spare.pop()))?
    }

    /// Takes back the reserved chunk. What was appended to it is now the end of the stream.
    #[inline(always)]
    pub fn commit(&mut self, mut chunk: Chunk<T>) -> Result {
        let bytes = chunk.commit();
        if !bytes.is_empty() {
            let end = self.end + bytes.len() as u64;
            let last = self.segments.back_mut();
            match last.and_then(|(end, last)| last.extend(&chunk, &bytes).then_some(end)) {
                Some(last_end) => *last_end = end,
                None => self.segments.push((end, chunk.segment(bytes)))?,
            }
            self.end = end;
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
        (self.allowance.as_ref()).map_or(0, |allowance| allowance.spliced_bytes)
    }

    /// Raises the allowance, until a trim ends it. Returns the one that is not in use, which is the
    /// new one if that would lower it in any way.
    pub fn allow(&mut self, mut new: Allowance<T>) -> Option<Allowance<T>> {
        let lowers = new.spliced_bytes < self.allowance()
            || new.spare.capacity() < self.most_chunks()
            || new.segments.room() < self.segments.len() + self.segments.room();
        if lowers || self.is_none() {
            return Some(new);
        }
        self.change_lists(&mut new);
        self.room_for_bytes += new.spliced_bytes - self.allowance();
        self.room_for_fragments +=
            most_fragments(new.spliced_bytes) - most_fragments(self.allowance());
        if let Some(old) = &mut self.allowance {
            swap(&mut old.segments, &mut new.segments);
            swap(&mut old.spare, &mut new.spare);
        }
        self.allowance.replace(new)
    }

    /// Makes `fragment` the end of the stream.
    #[inline(never)]
    pub fn splice(&mut self, fragment: Fragment) -> Result {
        if fragment.size() > self.room_for_bytes || self.room_for_fragments == 0 {
            return Err(ENOBUFS);
        }
        let (size, end) = (fragment.size(), self.end + fragment.size() as u64);
        self.segments.push((end, Segment::Spliced(fragment)))?;
        self.end = end;
        self.room_for_bytes -= size;
        self.room_for_fragments -= 1;
        Ok(())
    }

    /// Lets go of the pages, and frees for reuse the chunks, that end by `offset`.
    pub fn release(&mut self, offset: u64) {
        while let Some((_, segment)) = self.segments.pop_if(|(end, _)| *end <= offset) {
            if let Segment::Spliced(fragment) = segment {
                self.room_for_bytes += fragment.size();
                self.room_for_fragments += 1;
            } else {
                self.keep_spare(segment.recycle());
            }
        }
        if let Some(open) = self.open.take_if(|_| self.segments.is_empty()) {
            self.keep_spare(open.recycle());
        }
    }

    /// The segments from `offset` on. There are none if the bytes at `offset` have been released.
    #[inline(always)]
    pub(crate) fn segments_from(&self, offset: u64) -> Segments<'_, T> {
        // Most often it is the last one.
        let last = self.segments.len().wrapping_sub(1);
        let index = match self.holds(last, offset) {
            true => last,
            false => self.search(offset),
        };
        Segments {
            buffer: self,
            index,
            offset,
        }
    }

    #[inline(always)]
    fn holds(&self, index: usize, offset: u64) -> bool {
        let entry = self.segments.get(index);
        entry.is_some_and(|(end, it)| offset < *end && end - offset <= it.len() as u64)
    }

    /// The index of the segment that has the byte at `offset`, or else that after the last.
    fn search(&self, offset: u64) -> usize {
        // This is right if all that follow it are whole pages.
        let following = self.end.wrapping_sub(offset).wrapping_sub(1) as usize / PAGE_SIZE;
        let guess = self.segments.len().wrapping_sub(following + 1);
        if self.holds(guess, offset) {
            return guess;
        }
        let index = self.segments.partition_point(|(end, _)| *end <= offset);
        match self.holds(index, offset) {
            true => index,
            false => self.segments.len(),
        }
    }
}

/// The segments from that which has the byte at `offset` on.
pub(crate) struct Segments<'a, T> {
    buffer: &'a SendBuffer<T>,
    index: usize,
    offset: u64,
}

impl<T> Segments<'_, T> {
    /// How many bytes of the first come before `offset`.
    #[inline]
    pub(crate) fn skipped(&self) -> usize {
        let first = self.buffer.segments.get(self.index);
        first.map_or(0, |(end, it)| it.len() - (end - self.offset) as usize)
    }

    /// How many bytes the next `count` have.
    #[inline]
    pub(crate) fn span(&self, count: usize) -> usize {
        let entries = &self.buffer.segments;
        let after = (self.index + count).min(entries.len());
        let last = (after > self.index)
            .then(|| entries.get(after - 1))
            .flatten();
        last.map_or(0, |(end, _)| (end - self.offset) as usize)
    }
}

impl<'a, T> Iterator for Segments<'a, T> {
    type Item = &'a Segment<T>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (_, segment) = self.buffer.segments.get(self.index)?;
        self.index = self.index.wrapping_add(1);
        Some(segment)
    }
}
