// SPDX-License-Identifier: GPL-2.0

//! The sends of a queue pair, and what each holds until it completes.

use crate::chunk::Segment;
use crate::dma::{Mapping, Target};
use crate::{readable_region, Buffer, Completion, RemoteRegion, Ring, SendBuffer};
use kernel::error::to_result;
use kernel::prelude::*;

/// A header, and 64 KiB in the smallest pages.
pub(crate) const MAX_SGES: usize = 17;
/// How many pieces the sends in flight can have, for each place in the queue. Few are ever as
/// long as they can be, so most of the memory for that would lie idle.
const PIECES_PER_SEND: usize = 5;
/// A cache line on most machines. To share one is harmless: a header is mapped as soon as it
/// is written, and nothing looks at what a read has fetched.
const HEADER_SLOT: usize = 64;

struct PostedSend {
    /// That of its slot among the headers.
    _header: Option<Mapping>,
    opcode: sys::ib_wr_opcode,
    /// How many bytes of the stream it carries, and in how many pieces.
    len: usize,
    pieces: usize,
}

/// The requests that the device has. They complete in order.
///
/// # Examples
///
/// ```ignore
/// let len = qp.send().gatherable(&send_buffer, offset);
/// ```
///
/// # Invariants
///
/// `sends` holds every request that the device may still read, and `pieces` their bytes, in the
/// same order. Their `wr_id`s follow `completed`. The send in slot `n` has slot `n` of `headers`
/// to itself.
pub struct SendQueue<T> {
    target: Target,
    // Dropped before the memory that it maps.
    sends: Ring<PostedSend>,
    headers: Buffer<T>,
    // A tuple drops its mapping before its bytes.
    pieces: Ring<(Mapping, Segment<T>)>,
    /// How many pieces the device can gather after a header.
    most_pieces: usize,
    /// The last `wr_id` that [`Self::complete`] has given, and that the device has.
    completed: u64,
    signalled: u64,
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
            pieces: Ring::new(depth * PIECES_PER_SEND + MAX_SGES)?,
            most_pieces: sges.min(MAX_SGES) - 1,
            completed: 0,
            signalled: 0,
        })
    }

    pub(crate) fn target(&self) -> Target {
        self.target
    }

    /// How many bytes of `buffer`, from `offset` on, the next message can take.
    pub fn gatherable(&self, buffer: &SendBuffer<T>, offset: u64) -> usize {
        (buffer.segments_from(offset))
            .take(self.most_pieces.min(self.pieces.room()))
            .map(|(segment, skipped)| segment.len() - skipped)
            .sum()
    }

    /// Whether another message can be posted.
    pub fn can_post(&self) -> bool {
        !self.sends.is_full()
    }

    /// How many requests have not completed.
    pub fn in_flight(&self) -> usize {
        self.sends.len()
    }

    /// Records a send of `header` and of `len` bytes from `offset` on. Its list is put in `sges`.
    pub(crate) fn prepare_send(
        &mut self,
        header: &[u8],
        buffer: &SendBuffer<T>,
        offset: u64,
        len: usize,
        sges: &mut [sys::ib_sge; MAX_SGES],
    ) -> Result<sys::ib_send_wr> {
        let too_long = len > 0 && len > self.gatherable(buffer, offset);
        if !self.can_post() || header.len() > HEADER_SLOT || too_long {
            return Err(EINVAL);
        }
        let target = self.target;
        // SAFETY: By the invariant the bytes are kept until the send completes, and then their
        // mapping is dropped first. Only the owner of a spliced page can write to them meanwhile,
        // which changes what is sent, as it does on TCP.
        let map = |start: *const u8, len| unsafe {
            Mapping::new(target, start.cast_mut(), len, sys::DMA_TO_DEVICE)
        };
        let mut own = None;
        if !header.is_empty() {
            let slot = self.next_header();
            // SAFETY: `new` checked that the slot is in the buffer, and no send has it.
            unsafe { slot.copy_from_nonoverlapping(header.as_ptr(), header.len()) };
            sges[0] = own.insert(map(slot, header.len())?).sge();
        }
        let (first, mut pieces, mut left) = (usize::from(own.is_some()), 0, len);
        let mut segments = buffer.segments_from(offset);
        while left > 0 {
            let (segment, skipped) = segments.next().ok_or(EINVAL)?;
            let piece = left.min(segment.len() - skipped);
            let mapping = map(segment.as_ptr().wrapping_add(skipped), piece)?;
            *sges.get_mut(first + pieces).ok_or(EINVAL)? = mapping.sge();
            // If a later piece fails, this one stays longer than it needs to, which is harmless.
            self.pieces.push((mapping, segment.clone()))?;
            (pieces, left) = (pieces + 1, left - piece);
        }
        let mut request = sys::ib_send_wr {
            opcode: sys::IB_WR_SEND,
            num_sge: (first + pieces) as c_int,
            ..Default::default()
        };
        self.record(&mut request, own, len, pieces)?;
        Ok(request)
    }

    pub(crate) fn post_read(&mut self, remote: RemoteRegion) -> Result {
        if !self.can_post() {
            return Err(ENOSPC);
        }
        let slot = self.next_header();
        // SAFETY: By the invariant the slot is this request's until it completes.
        let sink = unsafe {
            Mapping::new(
                self.target,
                slot,
                readable_region::LEN,
                sys::DMA_FROM_DEVICE,
            )
        }?;
        let mut sge = sink.sge();
        let mut request = sys::ib_rdma_wr {
            remote_addr: remote.address,
            rkey: remote.key,
            ..Default::default()
        };
        (request.wr.opcode, request.wr.num_sge) = (sys::IB_WR_RDMA_READ, 1);
        request.wr.sg_list = &raw mut sge;
        // SAFETY: The request is of the type that its opcode names.
        unsafe { self.post_alone((&raw mut request).cast(), Some(sink)) }
    }

    /// # Safety
    ///
    /// The request's region outlives the queue pair.
    pub(crate) unsafe fn post_registration(&mut self, request: &mut sys::ib_reg_wr) -> Result {
        // SAFETY: The request is of the type that its opcode names.
        unsafe { self.post_alone(core::ptr::from_mut(request).cast(), None) }
    }

    /// # Safety
    ///
    /// `request` is the start of a whole request of the type that its opcode names,
    /// whose list is of `mapping`.
    unsafe fn post_alone(
        &mut self,
        request: *mut sys::ib_send_wr,
        mapping: Option<Mapping>,
    ) -> Result {
        // SAFETY: The caller guarantees that the request is whole, and the queue pair is alive.
        unsafe {
            (*request).send_flags = sys::IB_SEND_SIGNALED as c_int;
            self.record(&mut *request, mapping, 0, 0)?;
            to_result(sys::rsk_ib_post_send(self.target.qp, request))
        }
    }

    fn next_header(&self) -> *mut u8 {
        (self.headers.as_ptr()).wrapping_add(self.sends.next_slot() * HEADER_SLOT)
    }

    /// Numbers a request, and keeps its mapping. That comes before the post, since a
    /// device that refuses a chain may have taken the start of it.
    fn record(
        &mut self,
        request: &mut sys::ib_send_wr,
        header: Option<Mapping>,
        len: usize,
        pieces: usize,
    ) -> Result {
        self.sends.push(PostedSend {
            _header: header,
            opcode: request.opcode,
            len,
            pieces,
        })?;
        request.__bindgen_anon_1.wr_id = self.completed + self.sends.len() as u64;
        Ok(())
    }

    /// # Safety
    ///
    /// The request with this `wr_id` has completed.
    pub(crate) unsafe fn signal(&mut self, id: u64) {
        self.signalled = id;
    }

    /// Ends the oldest request, if it or a later one has been signalled.
    pub(crate) fn complete(&mut self) -> Option<Completion<T>> {
        if self.completed >= self.signalled {
            return None;
        }
        let send = self.sends.pop()?;
        self.completed += 1;
        (0..send.pieces).for_each(|_| drop(self.pieces.pop()));
        Some(match send.opcode {
            sys::IB_WR_RDMA_READ => Completion::Read,
            sys::IB_WR_REG_MR => Completion::Registered,
            _ => Completion::Sent(send.len),
        })
    }
}
