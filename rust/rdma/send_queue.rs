// SPDX-License-Identifier: GPL-2.0

//! The sends of a queue pair, fed from a queue of bytes.
//!
//! Bytes are appended to chunks, and messages are cut from them later, at
//! whatever size suits then. Small writes that have to wait thus travel
//! together, and no byte is copied twice.

use crate::dma::{Mapping, Target};
use crate::{beacon, Buffer, Completion, Remote, Ring};
use kernel::error::to_result;
use kernel::prelude::*;

pub(crate) const SEND_ID: u64 = 1;
/// A header, and a payload from up to three chunks.
pub(crate) const MAX_SGES: usize = 4;
/// Each header has a cache line to itself.
const HEADER_SLOT: usize = 64;
const MAX_CHUNKS: usize = 64;

struct Send {
    _mappings: [Option<Mapping>; MAX_SGES],
    opcode: sys::ib_wr_opcode,
    /// How many bytes of the chunks it carries.
    len: usize,
}

/// Bytes on their way out. Sends complete in order.
///
/// # Invariants
///
/// `chunks` holds `done` bytes that are finished with, then `posted` bytes that
/// `sends` has mapped, then `unsent` bytes. The send in slot `n` of `sends` has
/// slot `n` of `headers` to itself.
pub struct SendQueue<T> {
    target: Target,
    // Dropped before the memory that it maps.
    sends: Ring<Send>,
    headers: Buffer<T>,
    chunks: Ring<Buffer<T>>,
    /// Empty chunks, the largest last.
    spare: KVec<Buffer<T>>,
    fragments: usize,
    done: usize,
    posted: usize,
    unsent: usize,
}

impl<T> SendQueue<T> {
    pub(crate) fn new(
        target: Target,
        depth: usize,
        sges: usize,
        mut headers: Buffer<T>,
    ) -> Result<Self> {
        headers.set_len(0);
        if depth.saturating_mul(HEADER_SLOT) > headers.room() || sges < 2 {
            return Err(EINVAL);
        }
        Ok(Self {
            target,
            sends: Ring::new(depth)?,
            headers,
            chunks: Ring::new(MAX_CHUNKS)?,
            spare: KVec::with_capacity(MAX_CHUNKS, GFP_KERNEL_ACCOUNT)?,
            fragments: sges.min(MAX_SGES) - 1,
            done: 0,
            posted: 0,
            unsent: 0,
        })
    }

    pub(crate) fn supply(&mut self, mut chunk: Buffer<T>) {
        if self.wants_chunk() {
            chunk.set_len(0);
            let at = self.spare.partition_point(|it| it.order() <= chunk.order());
            // There is room, and otherwise the chunk is merely freed.
            let _ = self.spare.insert_within_capacity(at, chunk);
        }
    }

    /// Whether there is a place for another chunk.
    pub fn wants_chunk(&self) -> bool {
        self.chunks.len() + self.spare.len() < MAX_CHUNKS
    }

    pub(crate) fn trim(&mut self) {
        self.spare.truncate(1);
    }

    /// How many bytes one append can take.
    pub fn room(&self) -> usize {
        let tail = self.chunks.iter().next_back().filter(|it| it.room() > 0);
        tail.or(self.spare.last()).map_or(0, Buffer::room)
    }

    /// Whether the next append would start a chunk smaller than `order`.
    pub fn lacks(&self, order: u8) -> bool {
        self.chunks
            .iter()
            .next_back()
            .is_none_or(|it| it.room() == 0)
            && self.spare.last().is_none_or(|it| it.order() < order)
    }

    pub(crate) fn append(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) -> bool) -> bool {
        let appended = match self.chunks.back_mut().filter(|tail| tail.room() > 0) {
            Some(tail) => tail.append(len, fill),
            None => {
                self.spare.last_mut().is_some_and(|it| it.append(len, fill))
                    && (self.spare.pop()).is_some_and(|it| self.chunks.push(it).is_ok())
            }
        };
        self.unsent += if appended { len } else { 0 };
        appended
    }

    /// The bytes that have not been posted.
    pub fn unsent(&self) -> usize {
        self.unsent
    }

    /// The bytes that have been posted and not acknowledged.
    pub fn posted(&self) -> usize {
        self.posted
    }

    /// The bytes that have not been acknowledged, posted or not.
    pub fn unacknowledged(&self) -> usize {
        self.posted + self.unsent
    }

    /// How many of the unsent bytes one message can take.
    pub fn gatherable(&self) -> usize {
        self.unsent_fragments().map(<[u8]>::len).sum()
    }

    /// Whether another message can be posted.
    pub fn can_post(&self) -> bool {
        !self.sends.is_full()
    }

    /// How many requests have not completed.
    pub fn in_flight(&self) -> usize {
        self.sends.len()
    }

    pub(crate) fn post(&mut self, header: &[u8], len: usize) -> Result {
        if !self.can_post() || header.len() > HEADER_SLOT || len > self.gatherable() {
            return Err(EINVAL);
        }
        let mut mappings = [const { None }; MAX_SGES];
        let map = |start: *const u8, len| {
            // SAFETY: By the invariant these bytes stay as they are until the
            // send completes, and then their mapping is dropped first.
            unsafe { Mapping::new(self.target, start.cast_mut(), len, sys::DMA_TO_DEVICE) }
        };
        let slot = self.next_header();
        // SAFETY: `new` checked that the slot is in the buffer, and no send has it.
        unsafe { slot.copy_from_nonoverlapping(header.as_ptr(), header.len()) };
        let first = usize::from(!header.is_empty());
        if first > 0 {
            mappings[0] = Some(map(slot, header.len())?);
        }
        let mut left = len;
        for (mapping, fragment) in mappings[first..].iter_mut().zip(self.unsent_fragments()) {
            let take = fragment.len().min(left);
            if take > 0 {
                *mapping = Some(map(fragment.as_ptr(), take)?);
            }
            left -= take;
        }

        let mut request = sys::ib_send_wr {
            opcode: sys::IB_WR_SEND,
            ..Default::default()
        };
        // SAFETY: A send is no more than this.
        unsafe { self.submit(&raw mut request, mappings, len) }
    }

    pub(crate) fn post_read(&mut self, remote: Remote) -> Result {
        if !self.can_post() {
            return Err(ENOSPC);
        }
        let (slot, mut mappings) = (self.next_header(), [const { None }; MAX_SGES]);
        // SAFETY: By the invariant the slot is this request's until it completes.
        let sink = unsafe { Mapping::new(self.target, slot, beacon::LEN, sys::DMA_FROM_DEVICE) };
        mappings[0] = Some(sink?);
        let mut request = sys::ib_rdma_wr {
            remote_addr: remote.address,
            rkey: remote.key,
            ..Default::default()
        };
        request.wr.opcode = sys::IB_WR_RDMA_READ;
        // SAFETY: The request is of the type that its opcode names.
        unsafe { self.submit((&raw mut request).cast(), mappings, 0) }
    }

    /// # Safety
    ///
    /// The request's region outlives the queue pair.
    pub(crate) unsafe fn post_registration(&mut self, request: &mut sys::ib_reg_wr) -> Result {
        let mappings = [const { None }; MAX_SGES];
        // SAFETY: The request is of the type that its opcode names.
        unsafe { self.submit(core::ptr::from_mut(request).cast(), mappings, 0) }
    }

    fn next_header(&self) -> *mut u8 {
        (self.headers.as_ptr()).wrapping_add(self.sends.next_slot() * HEADER_SLOT)
    }

    /// Posts a request that carries `len` of the unsent bytes.
    ///
    /// # Safety
    ///
    /// `request` is the start of a whole request of the type that its opcode names.
    unsafe fn submit(
        &mut self,
        request: *mut sys::ib_send_wr,
        mappings: [Option<Mapping>; MAX_SGES],
        len: usize,
    ) -> Result {
        if !self.can_post() {
            return Err(ENOSPC);
        }
        let mut sges = mappings
            .each_ref()
            .map(|it| it.as_ref().map(Mapping::sge).unwrap_or_default());
        // SAFETY: The caller's promise, and the queue pair is alive. The mappings are
        // kept until the request completes or the queue pair is destroyed.
        let opcode = unsafe {
            (*request).sg_list = sges.as_mut_ptr();
            (*request).num_sge = mappings.iter().flatten().count() as c_int;
            (*request).send_flags = sys::IB_SEND_SIGNALED as c_int;
            (*request).__bindgen_anon_1.wr_id = SEND_ID;
            to_result(sys::rsk_ib_post_send(self.target.qp, request))?;
            (*request).opcode
        };
        (self.posted, self.unsent) = (self.posted + len, self.unsent - len);
        self.sends.push(Send {
            _mappings: mappings,
            opcode,
            len,
        })
    }

    /// # Safety
    ///
    /// The oldest request has completed.
    pub(crate) unsafe fn complete(&mut self) -> Option<Completion<T>> {
        let (opcode, len) = self.sends.pop().map(|send| (send.opcode, send.len))?;
        (self.done, self.posted) = (self.done + len, self.posted - len);
        while let Some(used) = self.front_len().filter(|used| *used <= self.done) {
            self.done -= used;
            let chunk = self.chunks.pop()?;
            self.supply(chunk);
        }
        Some(match opcode {
            sys::IB_WR_RDMA_READ => Completion::Read,
            sys::IB_WR_REG_MR => Completion::Lit,
            _ => Completion::Sent(len),
        })
    }

    fn front_len(&self) -> Option<usize> {
        self.chunks.iter().next().map(|chunk| chunk.filled().len())
    }

    fn unsent_fragments(&self) -> impl Iterator<Item = &[u8]> {
        let mut skip = self.done + self.posted;
        let rest = self.chunks.iter().filter_map(move |chunk| {
            let skipped = skip.min(chunk.filled().len());
            skip -= skipped;
            chunk.filled().get(skipped..).filter(|it| !it.is_empty())
        });
        rest.take(self.fragments)
    }
}
