// SPDX-License-Identifier: GPL-2.0

//! Work requests that go to the device together, for one ring of its doorbell.

use crate::send_queue::MAX_SGES;
use crate::{RemoteRegion, SendBuffer, SendQueue};
use core::ops::Range;
use kernel::error::to_result;
use kernel::prelude::*;

/// These are on the stack.
const REQUESTS: usize = 8;
const SGES: usize = 2 * MAX_SGES;
/// Completions show that the other end lives, so no more bytes than this go without one.
const SIGNAL_BYTES: usize = 64 << 10;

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
/// The first `len` requests are the newest sends of `queue`, and have not been posted.
/// They use the first `used` of `sges`, in order.
pub struct Chain<'a, T> {
    queue: &'a mut SendQueue<T>,
    requests: [sys::ib_send_wr; REQUESTS],
    sges: [sys::ib_sge; SGES],
    len: usize,
    used: usize,
    unsignalled: usize,
}

impl<'a, T> Chain<'a, T> {
    pub(crate) fn new(queue: &'a mut SendQueue<T>) -> Self {
        Self {
            queue,
            requests: Default::default(),
            sges: [sys::ib_sge::default(); SGES],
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
    pub fn send(&mut self, header: &[u8], buffer: &SendBuffer<T>, offsets: Range<u64>) -> Result {
        let len = offsets.end.saturating_sub(offsets.start) as usize;
        if self.len == REQUESTS || self.used + MAX_SGES > SGES {
            self.post()?;
        }
        let room = self.sges[self.used..].first_chunk_mut().ok_or(ENOSPC)?;
        let mut request = self
            .queue
            .prepare_send(header, buffer, offsets.start, len, room)?;
        self.unsignalled += header.len() + len;
        if self.unsignalled >= SIGNAL_BYTES || self.queue.target().quirks.must_signal_every_send {
            (request.send_flags, self.unsignalled) = (sys::IB_SEND_SIGNALED as c_int, 0);
        }
        self.requests[self.len] = request;
        (self.len, self.used) = (self.len + 1, self.used + request.num_sge as usize);
        Ok(())
    }

    /// Posts what has been added, and then a read of the other end's region.
    pub fn read_region(&mut self, remote: RemoteRegion) -> Result {
        self.post()?;
        self.queue.post_read(remote)
    }

    /// Posts what has been added.
    pub fn post(&mut self) -> Result {
        let Some(last) = core::mem::take(&mut self.len).checked_sub(1) else {
            return Ok(());
        };
        (self.used, self.unsignalled) = (0, 0);
        // Its completion stands for those before it.
        self.requests[last].send_flags = sys::IB_SEND_SIGNALED as c_int;
        let (first, mut sges) = (self.requests.as_mut_ptr(), self.sges.as_mut_ptr());
        // SAFETY: By the invariant the pointers stay within the arrays. The queue pair is
        // alive, and the queue keeps what the requests name until they have completed.
        unsafe {
            for index in 0..=last {
                let request = first.add(index);
                (*request).sg_list = sges;
                sges = sges.add((*request).num_sge as usize);
                if index < last {
                    (*request).next = request.add(1);
                }
            }
            to_result(sys::rsk_ib_post_send(self.queue.target().qp, first))
        }
    }
}

impl<T> Drop for Chain<'_, T> {
    fn drop(&mut self) {
        let _ = self.post();
    }
}
