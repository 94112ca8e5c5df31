// SPDX-License-Identifier: GPL-2.0

//! Work requests that go to the device together, for one ring of its doorbell.

use crate::mappings::Mappings;
use crate::send_queue::{SendOutcome, MAX_SGES};
use crate::{RegionTable, RemoteRegion, SendBuffer, SendQueue, REGION_ADDRESS};
use core::mem::MaybeUninit;
use core::ops::Range;
use kernel::error::to_result;
use kernel::prelude::*;

/// These are on the stack.
const REQUESTS: usize = 6;
const SGES: usize = 3 * MAX_SGES;
/// Completions show that the other end lives, so no more bytes than this go without one, but for
/// those of one message.
const SIGNAL_BYTES: usize = 64 << 10;

/// Each starts with an `ib_send_wr`.
#[repr(C)]
union Request {
    send: sys::ib_send_wr,
    rdma: sys::ib_rdma_wr,
    registration: sys::ib_reg_wr,
}

/// Sends that are being gathered. Dropping it posts them too, but loses the error.
///
/// After an error the queue pair is of no more use.
///
/// # Examples
///
/// ```ignore
/// let mut chain = qp.begin_chain();
/// chain.send(&header, &send_buffer, 0..4096)?;
/// chain.send(&header, &send_buffer, 4096..5000)?;
/// chain.post()?;
/// ```
///
/// # Invariants
///
/// The first `len` requests are initialised, are the newest of `queue`, and have not been posted.
/// They use the first `used` of `sges`, in order. Those that are inline name bytes that `queue` or
/// a send buffer keeps for `'a`.
pub struct Chain<'a, T> {
    queue: &'a mut SendQueue<T>,
    mappings: &'a mut Mappings<T>,
    regions: &'a mut RegionTable<T>,
    requests: [MaybeUninit<Request>; REQUESTS],
    sges: [MaybeUninit<sys::ib_sge>; SGES],
    len: usize,
    used: usize,
    unsignalled: usize,
}

impl<'a, T> Chain<'a, T> {
    #[inline(always)]
    pub(crate) fn new(
        queue: &'a mut SendQueue<T>,
        mappings: &'a mut Mappings<T>,
        regions: &'a mut RegionTable<T>,
    ) -> Self {
        Self {
            queue,
            mappings,
            regions,
            requests: [const { MaybeUninit::uninit() }; REQUESTS],
            sges: [const { MaybeUninit::uninit() }; SGES],
            len: 0,
            used: 0,
            unsignalled: 0,
        }
    }

    /// The send queue, in which the gathered sends count as posted.
    pub fn queue(&self) -> &SendQueue<T> {
        self.queue
    }

    /// Adds a message of `header`, which may be empty, and the bytes of `buffer` at `offsets`.
    pub fn send(
        &mut self,
        header: &[u8],
        buffer: &'a SendBuffer<T>,
        offsets: Range<u64>,
    ) -> Result {
        let len = offsets.end.saturating_sub(offsets.start) as usize;
        self.gather(header, buffer, offsets, SendOutcome::Sent(len))?;
        self.count_message(header.len() + len);
        Ok(())
    }

    /// Adds WRITEs of the bytes at `offsets` to the other end's region of `key`, and then a message
    /// of `header` that invalidates that key. They have one completion, as if it had the bytes.
    #[inline(never)]
    pub fn place(
        &mut self,
        header: &[u8],
        buffer: &'a SendBuffer<T>,
        offsets: Range<u64>,
        key: u32,
    ) -> Result {
        let len = offsets.end.saturating_sub(offsets.start) as usize;
        let (_, placeable) = self.queue.reach(buffer, offsets.start);
        if len > placeable {
            return Err(EINVAL);
        }
        let mut next = offsets.start;
        while next < offsets.end {
            let end = self.queue.end_of_write(buffer, next..offsets.end);
            let request = self.gather(&[], buffer, next..end, SendOutcome::Silent)?;
            request.rdma.wr.opcode = sys::IB_WR_RDMA_WRITE;
            request.rdma.remote_addr = REGION_ADDRESS + (next - offsets.start);
            request.rdma.rkey = key;
            next = end;
        }
        let request = self.gather(header, buffer, next..next, SendOutcome::Sent(len))?;
        request.send.opcode = sys::IB_WR_SEND_WITH_INV;
        request.send.ex.invalidate_rkey = key;
        self.count_message(len);
        Ok(())
    }

    /// Opens a spare region of this order to the other end, if there is one and the queue has room.
    /// Returns its key, which is valid by the time that any later message arrives.
    pub fn open_region(&mut self, order: u8) -> Result<Option<u32>> {
        let must_fence = self.queue.target().quirks.repeats_registrations;
        let has_room = self.queue.room() > 1 + usize::from(must_fence);
        let Some((old_key, registration)) = has_room.then(|| self.regions.open(order)).flatten()
        else {
            return Ok(None);
        };
        if must_fence && self.queue.in_flight() > 0 {
            // This waits until all before it have completed.
            let mut send = sys::ib_send_wr::default();
            (send.opcode, send.ex.invalidate_rkey) = (sys::IB_WR_LOCAL_INV, old_key);
            self.make_room()?;
            self.add(Request { send }, SendOutcome::Silent)?;
        }
        self.make_room()?;
        self.add(Request { registration }, SendOutcome::Silent)?;
        Ok(Some(registration.key))
    }

    /// Posts what has been added, and then a read of the other end's region.
    #[cold]
    pub fn read_region(&mut self, remote: RemoteRegion) -> Result {
        self.post()?;
        self.queue.post_read(remote)
    }

    /// Posts what has been added.
    pub fn post(&mut self) -> Result {
        self.signal_last();
        self.post_unsignalled()
    }

    /// The same, but the last requests may not complete until a later one does.
    pub fn post_unsignalled(&mut self) -> Result {
        let Some(last) = core::mem::take(&mut self.len).checked_sub(1) else {
            return Ok(());
        };
        self.used = 0;
        let (first, mut sges) = (self.requests.as_mut_ptr(), self.sges.as_mut_ptr());
        // SAFETY: By the invariant the pointers stay within what is initialised. The queue pair is
        // alive, and the queue keeps what the requests name until they have completed.
        unsafe {
            for index in 0..=last {
                let request = first.add(index).cast::<sys::ib_send_wr>();
                (*request).sg_list = sges.cast();
                sges = sges.add((*request).num_sge as usize);
                if index < last {
                    (*request).next = first.add(index + 1).cast();
                }
            }
            to_result(sys::rsk_ib_post_send(self.queue.target().qp, first.cast()))
        }
    }

    fn make_room(&mut self) -> Result {
        match self.len == REQUESTS || self.used + MAX_SGES > SGES {
            true => self.post_unsignalled(),
            false => Ok(()),
        }
    }

    /// Adds a send of these bytes.
    fn gather(
        &mut self,
        header: &[u8],
        buffer: &SendBuffer<T>,
        offsets: Range<u64>,
        outcome: SendOutcome,
    ) -> Result<&mut Request> {
        self.make_room()?;
        let room = self.sges[self.used..].first_chunk_mut().ok_or(ENOSPC)?;
        let (count, is_inline) =
            (self.queue).prepare_send(header, buffer, offsets, self.mappings, room)?;
        let send = sys::ib_send_wr {
            opcode: sys::IB_WR_SEND,
            num_sge: count as c_int,
            send_flags: c_int::from(is_inline) * sys::IB_SEND_INLINE as c_int,
            ..Default::default()
        };
        self.add(Request { send }, outcome)
    }

    /// Follows the adding of a message of so many `bytes`.
    fn count_message(&mut self, bytes: usize) {
        self.unsignalled += bytes;
        if self.unsignalled >= SIGNAL_BYTES {
            self.signal_last();
        }
    }

    #[inline(always)]
    fn add(&mut self, request: Request, outcome: SendOutcome) -> Result<&mut Request> {
        let slot = self
            .requests
            .get_mut(self.len)
            .ok_or(ENOSPC)?
            .write(request);
        // SAFETY: Every kind of request starts with this one.
        let request = unsafe { &mut slot.send };
        self.queue.record(request, outcome)?;
        (self.len, self.used) = (self.len + 1, self.used + request.num_sge as usize);
        if self.queue.target().quirks.must_signal_every_send {
            request.send_flags |= sys::IB_SEND_SIGNALED as c_int;
        }
        Ok(slot)
    }

    /// Its completion stands for those before it.
    fn signal_last(&mut self) {
        if let Some(last) = self.requests[..self.len].last_mut() {
            // SAFETY: By the invariant it is initialised, and every kind starts with this one.
            unsafe { last.assume_init_mut().send.send_flags |= sys::IB_SEND_SIGNALED as c_int };
            self.unsignalled = 0;
        }
    }
}

impl<T> Drop for Chain<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.len > 0 {
            let _ = self.post();
        }
    }
}
