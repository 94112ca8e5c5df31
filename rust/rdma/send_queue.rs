// SPDX-License-Identifier: GPL-2.0

//! The sends of a queue pair, and what each holds until it completes.

use crate::chunk::Segment;
use crate::dma::{DmaRange, Mapping, Target};
use crate::mappings::Mappings;
use crate::send_buffer::Segments;
use crate::{readable_region, Buffer, Completion, RemoteRegion, Ring, SendBuffer, Urgency};
use core::mem::MaybeUninit;
use core::ops::Range;
use kernel::error::to_result;
use kernel::prelude::*;

/// A header, and 64 KiB in the smallest pages.
pub(crate) const MAX_SGES: usize = 17;
/// How many pieces the sends in flight can have without a [`PieceRing`]. Few sends are ever as
/// long as they can be, so most of the memory for that would lie idle.
const FIRST_PIECES: usize = 4 * MAX_SGES;
/// A cache line on most machines. To share one is harmless: a header is given to the device as soon
/// as it is written, and nothing looks at what a read has fetched.
const HEADER_SLOT: usize = 64;
/// A longer message costs more to copy into the queue than for the device to fetch.
const MOST_INLINE: usize = 256;

/// How long a WRITE should be, where a longer one would suffer from lost packets.
const SHORT_WRITE: u64 = 128 << 10;

/// What the completion of a request means.
#[derive(Clone, Copy)]
pub(crate) enum SendOutcome {
    /// Nothing, by itself.
    Silent,
    /// With so many bytes of the stream.
    Sent(usize),
    /// Into the slot at this offset of the headers.
    Read(usize),
    Registered,
}

struct PostedSend {
    outcome: SendOutcome,
    /// How many pieces had ever been posted, with its own.
    pieces_end: usize,
}

/// A reference to bytes that the device may read. A tuple drops its mapping first.
type HeldPiece<T> = (Option<Mapping>, Segment<T>);

/// Lets every send in flight gather as many pieces as the device can. Dropping it may sleep.
///
/// # Examples
///
/// ```ignore
/// let unused = qp.widen(PieceRing::new(depths)?);
/// ```
pub struct PieceRing<T>(Ring<HeldPiece<T>>);

impl<T> PieceRing<T> {
    /// For a send queue of this `depth`. This may sleep.
    pub fn new(depth: usize) -> Result<Self> {
        Ring::allocate(depth.saturating_mul(MAX_SGES), Urgency::Wanted).map(Self)
    }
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
    sends: Ring<PostedSend>,
    // Dropped before the memory that it maps.
    headers_mapping: Mapping,
    headers: Buffer<T>,
    pieces: Ring<HeldPiece<T>>,
    /// The first ring, while a wider one is in its place.
    narrow: Option<Ring<HeldPiece<T>>>,
    pieces_released: usize,
    /// How many pieces the device can gather after a header.
    most_pieces: usize,
    most_inline: usize,
    /// The last `wr_id` that [`Self::complete`] has given, and that the device has.
    completed: u64,
    signalled: u64,
}

impl<T> SendQueue<T> {
    pub(crate) fn new(
        target: Target,
        cap: &sys::ib_qp_cap,
        mut headers: Buffer<T>,
    ) -> Result<Self> {
        let (depth, sges) = (cap.max_send_wr as usize, cap.max_send_sge as usize);
        headers.set_len(0);
        if depth.saturating_mul(HEADER_SLOT) > headers.room() || sges < 2 {
            return Err(EINVAL);
        }
        let (start, len) = (headers.as_ptr(), headers.room());
        // SAFETY: The mapping is dropped before the buffer, and the target's device outlives both.
        let mapping = unsafe { Mapping::new(target.device, start, len, sys::DMA_BIDIRECTIONAL) }?;
        Ok(Self {
            target,
            sends: Ring::new(depth)?,
            headers_mapping: mapping,
            headers,
            pieces: Ring::new(FIRST_PIECES.min(depth * MAX_SGES))?,
            narrow: None,
            pieces_released: 0,
            most_pieces: sges.min(MAX_SGES) - 1,
            most_inline: MOST_INLINE.min(cap.max_inline_data as usize),
            completed: 0,
            signalled: 0,
        })
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// How many bytes of `buffer`, from `offset` on, the next message can take.
    #[inline(always)]
    pub fn gatherable(&self, buffer: &SendBuffer<T>, offset: u64) -> usize {
        buffer.segments_from(offset).span(self.most_pieces())
    }

    fn most_pieces(&self) -> usize {
        self.most_pieces.min(self.pieces.room())
    }

    /// The same, and how many can be written to a region with a message to follow.
    #[inline]
    pub fn reach(&self, buffer: &SendBuffer<T>, offset: u64) -> (usize, usize) {
        let (segments, pieces) = (
            buffer.segments_from(offset),
            self.room().saturating_sub(1) * self.most_pieces,
        );
        (
            segments.span(self.most_pieces()),
            segments.span(pieces.min(self.pieces.room())),
        )
    }

    /// Where the next WRITE of these bytes, which are placeable, should end.
    pub(crate) fn end_of_write(&self, buffer: &SendBuffer<T>, offsets: Range<u64>) -> u64 {
        let longest =
            (offsets.start + self.gatherable(buffer, offsets.start) as u64).min(offsets.end);
        let short = offsets.start + SHORT_WRITE;
        let rest_fits = || {
            let pieces = self.room().saturating_sub(2) * self.most_pieces;
            let pieces = pieces.min(self.pieces.room().saturating_sub(self.most_pieces));
            short + buffer.segments_from(short).span(pieces) as u64 >= offsets.end
        };
        match self.target.quirks.repairs_slowly && short < longest && rest_fits() {
            true => short,
            false => longest,
        }
    }

    /// Whether another message can be posted.
    pub fn can_post(&self) -> bool {
        !self.sends.is_full()
    }

    /// How many more requests can be.
    pub fn room(&self) -> usize {
        self.sends.room()
    }

    /// How many requests have not completed.
    pub fn in_flight(&self) -> usize {
        self.sends.len()
    }

    /// Whether a [`PieceRing`] would let it take more.
    pub fn is_cramped(&self) -> bool {
        self.narrow.is_none() && self.pieces.room() < self.most_pieces
    }

    /// Returns the ring if it has no use for it.
    pub(crate) fn widen(&mut self, mut wide: PieceRing<T>) -> Option<PieceRing<T>> {
        if self.narrow.is_some() || !self.pieces.move_to(&mut wide.0) {
            return Some(wide);
        }
        self.narrow = Some(wide.0);
        None
    }

    /// Gives the wide ring up, if the first has room for what it holds.
    pub(crate) fn narrow(&mut self) -> Option<PieceRing<T>> {
        (self.narrow.take_if(|narrow| self.pieces.move_to(narrow))).map(PieceRing)
    }

    /// Lists `header` and the bytes at `offsets` in `sges`, for the request that is recorded next. Returns
    /// how many entries that takes, and whether they are inline. They must then be posted while `buffer` is
    /// still borrowed.
    #[inline]
    pub(crate) fn prepare_send(
        &mut self,
        header: &[u8],
        buffer: &SendBuffer<T>,
        offsets: Range<u64>,
        mappings: &mut Mappings<T>,
        sges: &mut [MaybeUninit<sys::ib_sge>; MAX_SGES],
    ) -> Result<(usize, bool)> {
        let mut left = offsets.end.saturating_sub(offsets.start) as usize;
        let segments = buffer.segments_from(offsets.start);
        if !self.can_post()
            || header.len() > HEADER_SLOT
            || left > segments.span(self.most_pieces())
        {
            return Err(EINVAL);
        }
        let (lkey, is_inline) = (self.target.lkey, header.len() + left <= self.most_inline);
        // The driver copies an inline send's bytes, and takes the processor's addresses for that.
        let inline = |start: *const u8, len| sys::ib_sge {
            addr: start as u64,
            length: len as u32,
            lkey,
        };
        let mut count = 0;
        if !header.is_empty() {
            let (slot, range) = self.next_header(header.len());
            // SAFETY: `new` checked that the slot is in the buffer, and no send has it.
            unsafe {
                slot.copy_from_nonoverlapping(header.as_ptr(), header.len());
                sges[0].write(match is_inline {
                    true => inline(slot, header.len()),
                    false => {
                        range.give_to_device();
                        range.sge(lkey)
                    }
                });
            }
            count = 1;
        }
        if left > 0 && !is_inline {
            count += self.hold(segments, left, mappings, &mut sges[count..])?;
        } else if left > 0 {
            let mut skipped = segments.skipped();
            for segment in segments {
                let skipped = core::mem::take(&mut skipped);
                let len = left.min(segment.len() - skipped);
                let sge = inline(segment.as_ptr().wrapping_add(skipped), len);
                sges.get_mut(count).ok_or(EINVAL)?.write(sge);
                (count, left) = (count + 1, left - len);
                if left == 0 {
                    break;
                }
            }
        }
        Ok((count, is_inline && count > 0))
    }

    /// Gives the first `left` bytes of `segments` to the device, and keeps them until the next request
    /// to be recorded has completed. Returns how many of `sges` list them.
    #[inline(never)]
    fn hold(
        &mut self,
        segments: Segments<'_, T>,
        mut left: usize,
        mappings: &mut Mappings<T>,
        sges: &mut [MaybeUninit<sys::ib_sge>],
    ) -> Result<usize> {
        let (mut skipped, mut count) = (segments.skipped(), 0);
        for segment in segments {
            let sge = sges.get_mut(count).ok_or(EINVAL)?;
            let range = match segment {
                Segment::Copied(buffer, bytes) => {
                    let piece = bytes.start as usize + skipped;
                    let end = (bytes.end as usize).min(piece + left);
                    self.hold_copied(segment, buffer, piece..end, mappings)?
                }
                Segment::Spliced(fragment) => {
                    let len = left.min(fragment.size() - skipped);
                    let start = fragment.as_ptr().wrapping_add(skipped).cast_mut();
                    let device = self.target.device;
                    // SAFETY: The piece keeps the bytes. Their owner can write to them meanwhile, which
                    // changes what is sent, as it does on TCP.
                    let mapping = unsafe { Mapping::new(device, start, len, sys::DMA_TO_DEVICE) }?;
                    let range = mapping.range();
                    self.pieces
                        .push((Some(mapping), Segment::Spliced(fragment.clone())))?;
                    range
                }
            };
            sge.write(range.sge(self.target.lkey));
            (left, skipped, count) = (left - range.len as usize, 0, count + 1);
            if left == 0 {
                return Ok(count);
            }
        }
        Err(EINVAL)
    }

    /// Does that for the `bytes` of `buffer`, which are in `segment`.
    #[inline(never)]
    fn hold_copied(
        &mut self,
        segment: &Segment<T>,
        buffer: &Buffer<T>,
        bytes: Range<usize>,
        mappings: &mut Mappings<T>,
    ) -> Result<DmaRange> {
        let (whole, mapping) = mappings.map(buffer.memory(), sys::DMA_TO_DEVICE)?;
        let range = whole.part(bytes.start, bytes.len());
        // SAFETY: The piece keeps the bytes, and their buffer keeps them mapped unless the piece does.
        // Queued bytes never change.
        unsafe { range.give_to_device() };
        self.pieces.push((mapping, segment.clone())).map(|()| range)
    }

    pub(crate) fn post_read(&mut self, remote: RemoteRegion) -> Result {
        if !self.can_post() {
            return Err(ENOSPC);
        }
        let (_, sink) = self.next_header(readable_region::LEN);
        let mut sge = sink.sge(self.target.lkey);
        let mut request = sys::ib_rdma_wr {
            remote_addr: remote.address,
            rkey: remote.key,
            ..Default::default()
        };
        (request.wr.opcode, request.wr.num_sge) = (sys::IB_WR_RDMA_READ, 1);
        request.wr.sg_list = &raw mut sge;
        // SAFETY: The request is of the type that its opcode names. By the invariant the slot is
        // its own until it completes.
        unsafe {
            sink.give_to_device();
            let outcome = SendOutcome::Read(self.sends.next_slot() * HEADER_SLOT);
            self.post_alone((&raw mut request).cast(), outcome)
        }
    }

    /// # Safety
    ///
    /// The request's region outlives the queue pair.
    pub(crate) unsafe fn post_registration(&mut self, request: &mut sys::ib_reg_wr) -> Result {
        // SAFETY: The request is of the type that its opcode names.
        unsafe { self.post_alone(core::ptr::from_mut(request).cast(), SendOutcome::Registered) }
    }

    /// # Safety
    ///
    /// `request` is the start of a whole request of the type that its opcode names, and the device
    /// may use what it names until it completes.
    unsafe fn post_alone(&mut self, request: *mut sys::ib_send_wr, outcome: SendOutcome) -> Result {
        // SAFETY: The caller guarantees that the request is whole, and the queue pair is alive.
        unsafe {
            (*request).send_flags = sys::IB_SEND_SIGNALED as c_int;
            self.record(&mut *request, outcome)?;
            to_result(sys::rsk_ib_post_send(self.target.qp, request))
        }
    }

    /// The first `len` bytes of the next request's slot.
    fn next_header(&self, len: usize) -> (*mut u8, DmaRange) {
        let offset = self.sends.next_slot() * HEADER_SLOT;
        let range = self.headers_mapping.range().part(offset, len);
        (self.headers.as_ptr().wrapping_add(offset), range)
    }

    /// Numbers a request. That comes before the post, since a device that refuses a chain may have
    /// taken the start of it.
    #[inline]
    pub(crate) fn record(&mut self, request: &mut sys::ib_send_wr, outcome: SendOutcome) -> Result {
        let pieces_end = self.pieces_released.wrapping_add(self.pieces.len());
        self.sends.push(PostedSend {
            outcome,
            pieces_end,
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

    /// Ends the oldest requests that have been signalled, or come before one that has, as far as
    /// the first whose completion means something.
    #[inline]
    pub(crate) fn complete(&mut self) -> Option<Completion<T>> {
        while self.completed < self.signalled {
            let send = self.sends.pop()?;
            self.completed += 1;
            let before = core::mem::replace(&mut self.pieces_released, send.pieces_end);
            self.pieces
                .drop_oldest(send.pieces_end.wrapping_sub(before));
            match send.outcome {
                SendOutcome::Silent => {}
                SendOutcome::Sent(len) => return Some(Completion::Sent(len)),
                SendOutcome::Read(offset) => {
                    let sink = (self.headers_mapping.range()).part(offset, readable_region::LEN);
                    // SAFETY: The slot was this request's, and the headers give no slice.
                    unsafe { sink.take_from_device() };
                    return Some(Completion::Read);
                }
                SendOutcome::Registered => return Some(Completion::Registered),
            }
        }
        None
    }
}
